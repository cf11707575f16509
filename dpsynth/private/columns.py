"""The real columns, read on demand as text or as numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.private.cells import USUAL_MISSING, Cells
from dpsynth.private.numbers import read_numbers
from dpsynth.private.order import Order
from dpsynth.private.times import read_times
from dpsynth.tables.fields import Field
from dpsynth.tables.notation import LARGEST_NUMBER, SECONDS_PER_DAY, TIME_TYPES, Notation
from dpsynth.tables.reading import RawTable

__all__ = ["NO_START", "USUAL_MISSING", "Columns", "Quantity"]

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

    def __init__(self, raw: RawTable, fields: Sequence[Field]) -> None:
        declared = {field.name: field for field in fields}
        self._cells = {
            field.name: Cells(
                raw.cells[field.name],
                field.missing,
                by_value=raw.library is not None and not (field.labels or field.type == "string"),
            )
            for field in (declared.get(name, Field(name)) for name in raw.names)
        }
        self._readings: dict[tuple[object, ...], Floats] = {}
        self.rows = len(raw.cells[raw.names[0]])

    def __iter__(self) -> Iterator[Cells]:
        return iter(self._cells.values())

    def __getitem__(self, name: str) -> Cells:
        return self._cells[name]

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
        is_time = notation.type in TIME_TYPES
        key = (name, notation.type, notation.pattern) if is_time else (name, notation.decimal_mark)
        if key not in self._readings:
            self._readings[key] = (
                _as_type(read_times(self[name], notation.day_first, notation.pattern), notation)
                if is_time
                else read_numbers(self[name], notation.decimal_mark)
            )
        return self._readings[key]


def _as_type(seconds: Floats, notation: Notation) -> Floats:
    """Keep only the day of a date, and only the clock of a time."""
    if notation.type == "datetime":
        return seconds.clip(*notation.limits)
    midnight = np.floor(seconds / SECONDS_PER_DAY) * SECONDS_PER_DAY
    return midnight.clip(*notation.limits) if notation.type == "date" else seconds - midnight
