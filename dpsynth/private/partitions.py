"""Public ways to sort rows into a fixed set of cells, each row on its own.

A partition is plain data: outside code builds one and hands it to the private table, which
alone calls `assign`.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.arrays import Ints
from dpsynth.private.cells import Cells
from dpsynth.private.columns import Columns, Quantity
from dpsynth.private.numbers import read_numbers
from dpsynth.tables.notation import Notation

MISSING = 0
OTHER = 1
FIRST_LABEL = 2
MAX_TICK = 2**61


class Partition(Protocol):
    @property
    def size(self) -> int: ...

    def assign(self, columns: Columns) -> Ints:
        """Each row's cell, below `size`."""
        ...


@dataclass(frozen=True)
class Whole:
    """One cell for every row."""

    size = 1

    def assign(self, columns: Columns) -> Ints:
        return np.zeros(columns.rows, dtype=np.int8)


@dataclass(frozen=True)
class Labels:
    """Missing, any other text, then one cell for each label.

    A text that is no label takes one that differs only in case, or that is the same number.
    """

    column: str
    labels: tuple[str, ...]

    @property
    def size(self) -> int:
        return FIRST_LABEL + len(self.labels)

    def assign(self, columns: Columns) -> Ints:
        cells = columns[self.column]
        labels = Cells(pa.array(self.labels, pa.string()).dictionary_encode(), (), None)
        texts = labels.texts.take(labels.index)
        exact = pc.index_in(cells.texts, texts)
        alike = pc.index_in(pc.utf8_lower(cells.texts), pc.utf8_lower(texts))
        numbers = read_numbers(labels, ".")[labels.index]
        if not np.isnan(numbers).all():
            values, _ = columns.values(Quantity(self.column, Notation("number")))
            equal = pc.index_in(pa.array(values, mask=np.isnan(values)), pa.array(numbers))
            alike = pc.coalesce(alike, equal)
        otherwise = pc.if_else(cells.missing, MISSING, pc.add(alike, FIRST_LABEL).fill_null(OTHER))
        return np.asarray(pc.coalesce(pc.add(exact, FIRST_LABEL), otherwise))[cells.index]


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

    def assign(self, columns: Columns) -> Ints:
        values, index = columns.values(self.quantity)
        missing = np.isnan(values)
        ticks = np.rint(np.where(missing, 0, values) / self.step).clip(-MAX_TICK, MAX_TICK)
        ranges = np.searchsorted(self.cuts, ticks.astype(np.int64), side="right")
        return np.where(missing, MISSING, 1 + ranges)[index]


@dataclass(frozen=True, eq=False)
class Bins:
    """A finer partition's cells, merged."""

    fine: Partition
    bin_of_cell: Ints

    @property
    def size(self) -> int:
        return int(self.bin_of_cell.max()) + 1

    def assign(self, columns: Columns) -> Ints:
        return self.bin_of_cell[self.fine.assign(columns)]
