"""The real columns, read on demand as text or as numbers."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Protocol, TypeVar

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.io.parts import RawTable
from dpsynth.io.spill_cache import SpillCache
from dpsynth.private.cells import Cells, read_numbers
from dpsynth.private.times import read_times
from dpsynth.schema.fields import Field
from dpsynth.schema.notation import SECONDS_PER_DAY, TIME_TYPES, Notation

T = TypeVar("T")


class Cache(Protocol):
    """Gives what is kept under a key, or makes it."""

    def __call__(self, key: Hashable, make: Callable[[], T]) -> T: ...


class Columns:
    """A part's columns by name. Each is parsed once, and kept for as long as there is room."""

    def __init__(self, raw: RawTable, fields: Sequence[Field], cached: Cache | None = None) -> None:
        self._raw, self._fields = raw, {field.name: field for field in fields}
        self._cached: Cache = cached or SpillCache().cached
        self._loaded: dict[str, Cells] = {}

    def __len__(self) -> int:
        return self._cached("rows", lambda: self._raw.rows)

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

    def numbers(self, name: str, notation: Notation) -> Floats:
        """The number or the seconds that each of the column's distinct texts spells, or NaN."""

        def read() -> Floats:
            if is_time:
                return _as_type(read_times(self[name], notation), notation)
            return read_numbers(self[name], notation.decimal_mark)

        is_time = notation.type in TIME_TYPES
        spelling = (
            (notation.type, notation.pattern, notation.zone) if is_time else notation.decimal_mark
        )
        return self._cached((self._key(name), spelling), read)


def _as_type(seconds: Floats, notation: Notation) -> Floats:
    """Keep only the day of a date, and only the clock of a time."""
    if notation.type in ("datetime", "duration"):
        return seconds.clip(*notation.limits)
    midnight = np.floor(seconds / SECONDS_PER_DAY) * SECONDS_PER_DAY
    return midnight.clip(*notation.limits) if notation.type == "date" else seconds - midnight
