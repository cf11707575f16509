"""Public ways to sort rows into a fixed set of cells, each row on its own.

A partition is plain data: outside code builds one and hands it to the private table, which
alone calls `assign`.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.arrays import Ints
from dpsynth.private.columns import Columns, Quantity
from dpsynth.tables.notation import Notation

MISSING = 0
OTHER = 1
FIRST_LABEL = 2
MAX_TICK = 2**61
_NUMBER = Notation("number")


class Assignment(NamedTuple):
    """A cell for each of a column's distinct values, and which of those each row holds."""

    cells: Ints
    held: Ints

    def by_row(self) -> Ints:
        return self.cells.take(self.held)


class Partition(Hashable, Protocol):
    @property
    def size(self) -> int: ...

    def assign(self, columns: Columns) -> Assignment:
        """Each row's cell, below `size`."""
        ...


@dataclass(frozen=True)
class Whole:
    """One cell for every row."""

    size = 1

    def assign(self, columns: Columns) -> Assignment:
        return Assignment(np.zeros(1, dtype=np.intp), np.zeros(columns.rows, dtype=np.intp))


@dataclass(frozen=True)
class Labels:
    """Missing, any other text, then one cell for each label.

    A text that is no label takes one that differs only in case, or that has the same value.
    """

    column: str
    labels: tuple[str, ...]
    notation: Notation = _NUMBER
    """How to read a value from a text."""
    unlisted: int = OTHER
    """The cell of any other text."""

    @property
    def size(self) -> int:
        return FIRST_LABEL + len(self.labels)

    def assign(self, columns: Columns) -> Assignment:
        cells = columns[self.column]
        labels = pa.array(self.labels, pa.string())
        exact = pc.index_in(cells.texts, labels)
        alike = pc.index_in(pc.utf8_lower(cells.texts), pc.utf8_lower(labels))
        wanted = pa.array(map(self.notation.read, self.labels), pa.float64())
        if wanted.null_count < len(wanted):
            values, _ = columns.values(Quantity(self.column, self.notation))
            alike = pc.coalesce(alike, pc.index_in(pa.array(values), wanted))
        inexact = pc.add(alike, FIRST_LABEL).fill_null(self.unlisted)
        found = pc.coalesce(pc.add(exact, FIRST_LABEL), pc.if_else(cells.missing, MISSING, inexact))
        return Assignment(np.asarray(found), cells.index)


@dataclass(frozen=True, eq=False)
class Ranges:
    """Missing, then the ranges between `cuts`, which count whole steps ("ticks") from zero.

    The first and last ranges have no outer end, which clamps values to the schema's bounds.
    """

    quantity: Quantity
    step: float
    cuts: Ints

    @property
    def size(self) -> int:
        return len(self.cuts) + 2

    def assign(self, columns: Columns) -> Assignment:
        values, index = columns.values(self.quantity)
        missing = np.isnan(values)
        ticks = np.rint(np.where(missing, 0, values) / self.step).clip(-MAX_TICK, MAX_TICK)
        ranges = np.searchsorted(self.cuts, ticks.astype(np.int64), side="right")
        return Assignment(np.where(missing, MISSING, 1 + ranges), index)


@dataclass(frozen=True, eq=False)
class Crossed:
    """One cell for each pair of two partitions' cells."""

    first: Partition
    second: Partition

    @property
    def size(self) -> int:
        return self.first.size * self.second.size

    def assign(self, columns: Columns) -> Assignment:
        first, second = (part.assign(columns).by_row() for part in (self.first, self.second))
        return Assignment(np.arange(self.size), first.astype(np.intp) * self.second.size + second)


@dataclass(frozen=True, eq=False)
class Bins:
    """A finer partition's cells, merged."""

    fine: Partition
    bin_of_cell: Ints

    def __post_init__(self) -> None:
        # Failing later, on the first row in a bad cell, would betray that row.
        if len(self.bin_of_cell) != self.fine.size or self.bin_of_cell.min() < 0:
            raise ValueError("Every fine cell needs a bin.")

    @property
    def size(self) -> int:
        return int(self.bin_of_cell.max()) + 1

    def assign(self, columns: Columns) -> Assignment:
        cells, index = self.fine.assign(columns)
        return Assignment(self.bin_of_cell[cells].astype(np.min_scalar_type(-self.size)), index)
