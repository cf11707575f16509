"""Turns the columns that a criterion needs into floats."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.private.columns import Columns, Quantity
from dpsynth.private.order import NO_ROW
from dpsynth.private.partitions import MISSING, Partition


@dataclass(frozen=True, eq=False)
class Earlier:
    """What `part` reads from the owner's row before this. The table must follow a time."""

    part: Quantity | Partition


@dataclass(frozen=True)
class Length:
    """How many rows the owner has. The table must follow a time."""


Reading = Sequence[Quantity | Partition | Earlier | Length]
"""How to turn some columns into floats: a value, or a label's cell. NaN is missing."""


def read(columns: Columns, reading: Reading, rows: Ints | slice = slice(None)) -> Floats:
    looks_back = any(isinstance(part, Earlier) for part in reading)
    previous = columns.order.previous[rows] if looks_back else rows
    parts = []
    for part in reading:
        if isinstance(part, Earlier):
            parts.append(np.where(previous == NO_ROW, np.nan, _read(columns, part.part, previous)))
        else:
            parts.append(_read(columns, part, rows))
    return np.column_stack(parts)


def _read(columns: Columns, part: Quantity | Partition | Length, rows: Ints | slice) -> Floats:
    if isinstance(part, Quantity):
        values, index = columns.values(part)
    elif isinstance(part, Length):
        index = columns.order.nth(0)
        values = np.bincount(index).astype(np.float64)
    else:
        cells, index = part.assign(columns)
        values = np.where(cells == MISSING, np.nan, cells)
    return values[index[rows]] + 0.0  # never -0.0, whose bits differ
