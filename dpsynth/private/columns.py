"""The real columns, read on demand as text or as numbers."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.private.cells import USUAL_MISSING, Cells
from dpsynth.private.numbers import read_numbers
from dpsynth.private.order import Order
from dpsynth.private.times import read_times
from dpsynth.tables.fields import Field
from dpsynth.tables.notation import LARGEST_NUMBER, SECONDS_PER_DAY, TIME_TYPES, Notation
from dpsynth.tables.reading import RawTable
from dpsynth.tables.shelf import Shelf

__all__ = ["NO_START", "USUAL_MISSING", "Columns", "Quantity"]

Cache = Callable[[Hashable, Callable[[], Any]], Any]
NO_START = -LARGEST_NUMBER
"""The gap of a row that has a value, but nothing to measure it from."""


@dataclass(frozen=True)
class Quantity:
    """A number read from each row: a column's value, or how far (0 or more) past another's."""

    column: str
    notation: Notation
    since: "Quantity | None" = None


class Columns:
    order: Order
    """Set once the table follows a time."""

    def __init__(self, raw: RawTable, fields: Sequence[Field], cached: Cache | None = None) -> None:
        self._raw, self._fields = raw, {field.name: field for field in fields}
        self._cached = cached or Shelf().cached
        self._loaded: dict[str, Cells] = {}

    @property
    def rows(self) -> int:
        rows: int = self._cached("rows", lambda: self._raw.rows)
        return rows

    def __getitem__(self, name: str) -> Cells:
        if name not in self._loaded:
            make = partial(self._make_cells, name)
            self._loaded[name] = self._cached(self._key(name), make)
        return self._loaded[name]

    def indexed_by(self, index: Ints) -> str | None:
        """The column whose own index this is, if any."""
        return next((name for name, cells in self._loaded.items() if cells.index is index), None)

    def _key(self, name: str) -> tuple[str, tuple[str, ...] | None, bool, bool, str]:
        field = self._fields.get(name) or Field(name)
        by_value = self._raw.library is not None and not (field.labels or field.type == "string")
        return name, field.missing, by_value, field.bare_number, field.group_mark

    def _make_cells(self, name: str) -> Cells:
        return Cells(self._raw.cells[name], *self._key(name)[1:])

    def values(self, quantity: Quantity) -> tuple[Floats, Ints]:
        """The quantity's values, NaN where it has none, and which of them each row holds."""
        values = self._read(quantity.column, quantity.notation)
        index = self[quantity.column].index
        if quantity.since is None:
            return values, index
        starts, start_index = self.values(Quantity(quantity.since.column, quantity.since.notation))
        ends = values[index]
        gaps = np.maximum(ends - starts[start_index], 0)
        return np.where(np.isnan(gaps) & ~np.isnan(ends), NO_START, gaps), np.arange(self.rows)

    def _read(self, name: str, notation: Notation) -> Floats:
        def read() -> Floats:
            if is_time:
                return _as_type(read_times(self[name], notation), notation)
            return read_numbers(self[name], notation.decimal_mark)

        is_time = notation.type in TIME_TYPES
        spelling = (
            (notation.type, notation.pattern, notation.zone) if is_time else notation.decimal_mark
        )
        values: Floats = self._cached((self._key(name), spelling), read)
        return values


def _as_type(seconds: Floats, notation: Notation) -> Floats:
    """Keep only the day of a date, and only the clock of a time."""
    if notation.type in ("datetime", "duration"):
        return seconds.clip(*notation.limits)
    midnight = np.floor(seconds / SECONDS_PER_DAY) * SECONDS_PER_DAY
    return midnight.clip(*notation.limits) if notation.type == "date" else seconds - midnight
