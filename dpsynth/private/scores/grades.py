"""Sorts rows into cells and grades."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from dpsynth.arrays import Floats, Ints


class Score(Protocol):
    @property
    def size(self) -> int:
        """How many grades there are, or how many numbers a row gets."""
        ...

    def __call__(self, rows: Floats) -> Any: ...


@dataclass(frozen=True, eq=False)
class Grid:
    """Each column's cells: those between its cuts, and a last one for gaps."""

    cuts: Sequence[Floats]

    @property
    def widths(self) -> list[int]:
        return [len(cuts) + 2 for cuts in self.cuts]

    def __call__(self, rows: Floats) -> list[Ints]:
        return [
            np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values, side="right"))
            for cuts, values in zip(self.cuts, rows.T, strict=True)
        ]


class Flagged:
    """0 for a row that is in any cell of its one column but the first, and 1 for any other."""

    size = 2

    def __call__(self, rows: Floats) -> Ints:
        return np.isnan(rows[:, 0]).astype(np.intp)
