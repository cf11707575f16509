"""What every trainer is given."""

from collections.abc import Sequence
from dataclasses import dataclass

from dpsynth.encoding.binning import BinnedColumn
from dpsynth.private.table import PrivateTable
from dpsynth.progress import Progress


@dataclass(frozen=True)
class Task:
    table: PrivateTable
    columns: Sequence[BinnedColumn]
    rows: float
    """The noisy count of the rows that queries see."""
    people: float
    target: int | None
    """The place among `columns` of the one that users will predict."""
    progress: Progress

    @property
    def widths(self) -> list[int]:
        return [column.size for column in self.columns]
