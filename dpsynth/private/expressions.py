"""What a query may ask of a row: a closed set of expressions, each of them plain data.

Outside code builds an expression, and only a private table evaluates it on real rows. A row's value
depends on public constants and on its owner's rows alone, and NaN is missing. `Apply` gives
differences, logarithms and the arithmetic of calendars. `Previous` and `Lagged` read another of the
owner's rows through an index of rows, as a parent's column would be read.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.arrays import Floats, Ints
from dpsynth.private.rows import NO_ROW, Rows
from dpsynth.schema.notation import LARGEST_NUMBER, Notation

MISSING, OTHER, FIRST_LABEL = 0, 1, 2
"""The cells of `Labels`. The first is also that of `Ranges`."""
MAX_TICK = 2**61
NO_START = -LARGEST_NUMBER
"""The gap of a row that has a value, but nothing to measure it from."""
_NUMBER = Notation("number")
_OPERANDS = {
    **dict.fromkeys(("floor", "log", "absolute", "square", "isnan"), 1),
    **dict.fromkeys(("add", "subtract", "multiply", "divide", "remainder", "less_equal"), 2),
    **dict.fromkeys(("clip", "where"), 3),
}
"""The NumPy functions that `Apply` takes, each of which works on every element alone."""
_CONSTANTS = {type(None), bool, int, float, str, Notation, *np.sctypeDict.values()} - {np.object_}


def rebuilt(query: Any, may_be_text: bool = False) -> Any:
    """A fresh copy of a query, with its floats in float64 and each of its parts checked.

    It may hold only this package's expressions and constants, so that no caller's code runs.
    A malformed one must fail here: failing later, on some row, would betray that row.
    """
    kind = type(query)
    if kind in _CONSTANTS:
        return query
    if kind in (tuple, list):
        return tuple(map(rebuilt, query))
    if kind is np.ndarray and query.dtype.kind in "biuf":
        return query.astype(np.float64, copy=False) if query.dtype.kind == "f" else query
    is_ours = dataclasses.is_dataclass(kind) and kind.__module__.startswith(f"{__package__}.")
    if not is_ours or (getattr(query, "is_text", False) and not may_be_text):
        raise TypeError(f"A query is plain data, and cannot hold a {kind.__name__} here.")
    copy = object.__new__(kind)
    for part in dataclasses.fields(kind):
        value = getattr(query, part.name)
        vars(copy)[part.name] = value if part.metadata.get("opaque") else rebuilt(value)
    getattr(copy, "__post_init__", lambda: None)()
    return copy


class Column(NamedTuple):
    """A result for each of some distinct values, and which of those each row holds."""

    values: Any
    held: Ints

    @classmethod
    def of(cls, values: Any) -> "Column":
        """From a result for each row."""
        return cls(values, np.arange(len(values)))


class Expression:
    """A value for each row."""

    is_text: ClassVar[bool] = False
    """Text can serve only as a key, and never inside another expression."""

    def evaluate(self, rows: Rows) -> Column:
        """The values, worked out once for each distinct cell where that can be done."""
        raise NotImplementedError

    def by_row(self, rows: Rows) -> Any:
        """Each row's value."""
        values, held = self.evaluate(rows)
        return values.take(held)


class Partition(Expression):
    """An expression whose value is one of a fixed number of cells, and never missing."""

    @property
    def size(self) -> int:
        """The number of cells."""
        raise NotImplementedError

    def by_row(self, rows: Rows) -> Ints:
        """Each row's cell, in the narrowest type."""
        cells, held = self.evaluate(rows)
        return np.asarray(cells.astype(np.min_scalar_type(-self.size - 1)).take(held))


@dataclass(frozen=True)
class Text(Expression):
    """A cell's text, which is empty if the cell is missing and is not the text to `keep`."""

    column: str
    keep: str = ""
    is_text = True

    def evaluate(self, rows: Rows) -> Column:
        cells = rows[self.column]
        # Whether a frame holds `NA` or a null can turn on one stray cell, which must not show.
        keep = "" if cells.by_value else self.keep
        blank = pc.and_(cells.missing, pc.not_equal(cells.texts, keep))
        return Column(pc.if_else(blank, "", cells.texts), cells.index)


@dataclass(frozen=True)
class Quantity(Expression):
    """A cell's number or time, or how far (0 or more) that is past another's."""

    column: str
    notation: Notation
    since: "Quantity | None" = None

    def evaluate(self, rows: Rows) -> Column:
        values, held = rows.numbers(self.column, self.notation), rows[self.column].index
        if self.since is None:
            return Column(values, held)
        starts = Quantity(self.since.column, self.since.notation).by_row(rows)
        gaps = np.maximum(values[held] - starts, 0)
        return Column.of(np.where(np.isnan(starts) & ~np.isnan(values[held]), NO_START, gaps))


@dataclass(frozen=True)
class GroupSize(Expression):
    """How many rows the owner has, capped or not."""

    def evaluate(self, rows: Rows) -> Column:
        return Column(rows.sizes.astype(np.float64), rows.owners)


@dataclass(frozen=True, eq=False, init=False)
class Apply(Expression):
    """A NumPy function of expressions and numbers, such as `Apply("subtract", end, start)`."""

    operation: str
    operands: tuple[Expression | float, ...]

    def __init__(self, operation: str, *operands: Expression | float) -> None:
        vars(self).update(operation=operation, operands=operands)

    def __post_init__(self) -> None:
        are_numbers = all(isinstance(one, Expression | Real) for one in self.operands)
        if not are_numbers or _OPERANDS.get(self.operation) != len(self.operands):
            raise ValueError(f"There is no operation {self.operation!r} on such operands.")

    def evaluate(self, rows: Rows) -> Column:
        values = (o.by_row(rows) * 1.0 if isinstance(o, Expression) else o for o in self.operands)
        with np.errstate(all="ignore"):
            return Column.of(getattr(np, self.operation)(*values) + np.zeros(len(rows)))


@dataclass(frozen=True, eq=False)
class Lookup(Expression):
    """A number for each cell of a partition."""

    partition: Partition
    values: Floats

    def __post_init__(self) -> None:
        if self.values.shape != (self.partition.size,):
            raise ValueError("Every cell needs a value.")

    def evaluate(self, rows: Rows) -> Column:
        cells, held = self.partition.evaluate(rows)
        return Column(self.values[cells], held)


@dataclass(frozen=True, eq=False)
class Previous(Expression):
    """The value in the owner's row before this. The table must be ordered."""

    inner: Expression

    def evaluate(self, rows: Rows) -> Column:
        return _from_row(self.inner.evaluate(rows), rows.earlier(None), np.nan)


@dataclass(frozen=True)
class Whole(Partition):
    """One cell for every row."""

    size = 1

    def evaluate(self, rows: Rows) -> Column:
        return Column(np.zeros(1, dtype=np.intp), np.zeros(len(rows), dtype=np.intp))


@dataclass(frozen=True)
class Labels(Partition):
    """Missing, any other text, then one cell for each label.

    A text that is no label takes one that differs only in case, or that has the same value.
    """

    column: str
    labels: tuple[str, ...]
    notation: Notation = _NUMBER
    """How to read a value from a text."""
    unlisted: int = OTHER
    """The cell of any other text: `OTHER` or `MISSING`."""

    @property
    def size(self) -> int:
        return FIRST_LABEL + len(self.labels)

    def evaluate(self, rows: Rows) -> Column:
        cells, labels = rows[self.column], pa.array(self.labels, pa.string())
        exact = pc.index_in(cells.texts, labels)
        alike = pc.index_in(pc.utf8_lower(cells.texts), pc.utf8_lower(labels))
        wanted = pa.array(map(self.notation.read, self.labels), pa.float64())
        if wanted.null_count < len(wanted):
            values = pa.array(rows.numbers(self.column, self.notation))
            alike = pc.coalesce(alike, pc.index_in(values, wanted))
        inexact = pc.add(alike, FIRST_LABEL).fill_null(OTHER if self.unlisted else MISSING)
        found = pc.coalesce(pc.add(exact, FIRST_LABEL), pc.if_else(cells.missing, MISSING, inexact))
        return Column(np.asarray(found), cells.index)


@dataclass(frozen=True, eq=False)
class Ranges(Partition):
    """Missing, then the ranges between `cuts`. The first and the last have no outer end.

    With a `step`, values are rounded to whole steps ("ticks") from zero, and `cuts` count those.
    """

    value: Expression
    cuts: Any
    step: float | None = None

    def __post_init__(self) -> None:
        # In unsorted cuts, a search would depend on the row that was searched for before.
        cuts = np.asarray(self.cuts)
        if cuts.ndim != 1 or np.isnan(cuts).any() or (cuts[1:] < cuts[:-1]).any():
            raise ValueError("The cuts must be numbers in rising order.")

    @property
    def size(self) -> int:
        return len(self.cuts) + 2

    def evaluate(self, rows: Rows) -> Column:
        values, held = self.value.evaluate(rows)
        missing = np.isnan(values)
        if self.step:
            ticks = np.rint(np.where(missing, 0, values) / self.step)
            values = ticks.clip(-MAX_TICK, MAX_TICK).astype(np.int64)
        ranges = np.searchsorted(self.cuts, values, side="right")
        return Column(np.where(missing, MISSING, 1 + ranges), held)


@dataclass(frozen=True, eq=False)
class Bins(Partition):
    """A finer partition's cells, merged."""

    fine: Partition
    bin_of_cell: Ints

    def __post_init__(self) -> None:
        if len(self.bin_of_cell) != self.fine.size or self.bin_of_cell.min() < 0:
            raise ValueError("Every fine cell needs a bin.")

    @property
    def size(self) -> int:
        return int(self.bin_of_cell.max()) + 1

    def evaluate(self, rows: Rows) -> Column:
        cells, held = self.fine.evaluate(rows)
        return Column(self.bin_of_cell[cells], held)


@dataclass(frozen=True, eq=False)
class Crossed(Partition):
    """One cell for each pair of two partitions' cells, at `first * second.size + second`."""

    first: Partition
    second: Partition

    @property
    def size(self) -> int:
        return self.first.size * self.second.size

    def evaluate(self, rows: Rows) -> Column:
        first, second = self.first.by_row(rows), self.second.by_row(rows)
        return Column(np.arange(self.size), first.astype(np.intp) * self.second.size + second)


@dataclass(frozen=True, eq=False)
class Lagged(Partition):
    """The cell of the owner's row at `position`, or by default of the one before this.

    The last cell is for when there is no such row. The table must be ordered.
    """

    inner: Partition
    position: int | None = None

    @property
    def size(self) -> int:
        return self.inner.size + 1

    def evaluate(self, rows: Rows) -> Column:
        return _from_row(self.inner.evaluate(rows), rows.earlier(self.position), self.inner.size)


@dataclass(frozen=True)
class Unchanged(Partition):
    """0 if a cell's text differs from that in the row before, and otherwise 1."""

    column: str
    size = 2

    def evaluate(self, rows: Rows) -> Column:
        texts, held = Text(self.column).evaluate(rows)
        same, before = texts.dictionary_encode().indices.to_numpy()[held], rows.earlier(None)
        return Column(np.arange(2), ((before == NO_ROW) | (same == same[before])).astype(np.intp))


@dataclass(frozen=True, eq=False)
class Least(Partition):
    """The lowest cell of any of the owner's rows, capped or not."""

    inner: Partition

    @property
    def size(self) -> int:
        return self.inner.size

    def evaluate(self, rows: Rows) -> Column:
        least = np.full(len(rows.sizes), self.size - 1)
        np.minimum.at(least, rows.owners, self.inner.by_row(rows))
        return Column(least, rows.owners)


def side_by_side(columns: Sequence[Expression], rows: Rows) -> Any:
    """Every row's values of several expressions."""
    return np.column_stack([column.by_row(rows) for column in columns])


def _from_row(column: Column, sources: Ints, otherwise: float) -> Column:
    values = np.append(column.values, otherwise)
    held = column.held[sources].astype(np.intp)
    return Column(values, np.where(sources == NO_ROW, len(values) - 1, held))
