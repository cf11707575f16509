"""What every trainer is given."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from dpsynth.encoding.binning import BinnedColumn
from dpsynth.encoding.codebook import Codebook
from dpsynth.encoding.links import Link
from dpsynth.models.mixture import Stored
from dpsynth.private.table import PrivateTable
from dpsynth.progress import Progress

_MOST_CLARITY = 50_000  # past this, noise is no longer what limits a model


@dataclass(frozen=True)
class Course:
    """What a trainer of histories is given besides."""

    person: str
    time: str
    codebook: Codebook
    """The time's."""
    columns: Sequence[str]
    longest: int | None
    """The most rows of a history, if the user said."""


class Histories(NamedTuple):
    """What a trainer of histories learnt."""

    network: Stored
    links: list[Link]
    fixed: list[str]
    """The columns that never change within a person."""
    notes: list[str]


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

    def thinned(self, share: float) -> "Task":
        """The same task on a secret sample of the people, with every count scaled to suit."""
        if share == 1:
            return self
        self.table.thin(share)
        columns = [
            replace(column, cells=column.cells * share, variance=column.variance * share**2)
            for column in self.columns
        ]
        return replace(self, columns=columns, rows=self.rows * share, people=self.people * share)

    def clarity(self, budget: float) -> float:
        """The rows, in units of the noise on each count if `budget` bought a histogram a column."""
        sigma = self.table.max_rows * math.sqrt(len(self.columns) / budget)
        return min(max(self.rows / sigma, 1), _MOST_CLARITY)

    @property
    def effort(self) -> int:
        """A factor on batch sizes: clearer answers are worth following with less batch noise."""
        clarity = self.clarity(self.table.remaining.mu_squared)
        return 1 if clarity < 3000 else 2 if clarity < 9000 else 4
