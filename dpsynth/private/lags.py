"""Partitions that sort a row by its owner's other rows. They need the table to follow a time."""

from dataclasses import dataclass

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.private.columns import Columns, Quantity
from dpsynth.private.order import NO_ROW
from dpsynth.private.partitions import Assignment, Partition
from dpsynth.support import Support


@dataclass(frozen=True, eq=False)
class Lagged:
    """The cell of the owner's row at `position`, or by default of the one before this.

    The last cell is for when there is no such row.
    """

    inner: Partition
    position: int | None = None

    @property
    def size(self) -> int:
        return self.inner.size + 1

    def assign(self, columns: Columns) -> Assignment:
        cells, index = self.inner.assign(columns)
        order = columns.order
        rows = order.previous if self.position is None else order.nth(self.position)
        cells = np.append(cells, self.inner.size).astype(np.min_scalar_type(-self.size))
        return Assignment(cells, np.where(rows == NO_ROW, len(cells) - 1, index[rows]))


@dataclass(frozen=True)
class Differs:
    """1 for a row whose text in a column is not that of the row before."""

    column: str
    size = 2

    def assign(self, columns: Columns) -> Assignment:
        cells, previous = columns[self.column], columns.order.previous
        same_texts = cells.texts.dictionary_encode().indices.to_numpy()
        texts = np.where(cells.missing, -1, same_texts)[cells.index]
        differs = (previous != NO_ROW) & (texts != texts[previous])
        return Assignment(np.arange(2), differs.astype(np.intp))


@dataclass(frozen=True, eq=False)
class Gaps:
    """No gap, and then the ranges from each of `starts`: how many possible times since the last."""

    time: Quantity
    support: Support
    starts: Ints

    @property
    def size(self) -> int:
        return len(self.starts) + 1

    def assign(self, columns: Columns) -> Assignment:
        values, index = columns.values(self.time)
        places: Floats = np.where(np.isnan(values), np.nan, self.support.places(values))[index]
        previous = columns.order.previous
        gaps = np.where(previous == NO_ROW, np.nan, places - places[previous])
        ranges = np.searchsorted(self.starts, gaps, side="right").clip(min=1)
        return Assignment(np.arange(self.size), np.where(np.isnan(gaps), 0, ranges))
