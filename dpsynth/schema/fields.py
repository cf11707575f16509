"""What is public about one column: what the user declares, and the type that its file stores."""

import difflib
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from dpsynth.errors import InputError
from dpsynth.schema.notation import (
    LARGEST_INTEGER,
    SECONDS_PER_DAY,
    TIME_TYPES,
    Notation,
    ValueType,
)

# `None` and `-` are left out: both are common as real labels.
USUAL_MISSING = (
    *("NA", "N/A", "n/a", "N/a", "n.a.", "<NA>", "NaN", "nan", "NAN", "NaT", "NULL", "Null"),
    *("null", "\\N", "?", ".", "#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"),
)
UNITS: dict[str | None, int] = {"integer": 1, "yearmonth": 1, "date": SECONDS_PER_DAY}
"""What every value of these types is a multiple of."""
_VALUE_TYPES: dict[str, ValueType] = {
    "bool": "boolean",
    "u?int": "integer",
    "(half)?float|double|decimal": "number",
    "date": "date",
    "timestamp": "datetime",
    "time": "time",
    "duration": "duration",
}
"""By how the name of an Arrow type starts."""


@dataclass(frozen=True)
class Field:
    """One column's declaration. `None` means "not declared"; times are seconds since 1970.

    Bounds are inclusive: an exclusive one is held as the next value inside it.
    """

    name: str
    type: ValueType | None = None
    labels: tuple[str, ...] | None = None
    minimum: float | None = None
    maximum: float | None = None
    required: bool = False
    unique: bool = False
    pattern: str | None = None
    decimal_mark: str | None = None
    missing: tuple[str, ...] | None = None
    false_values: tuple[str, ...] = ()
    true_values: tuple[str, ...] = ()
    bare_number: bool = True
    """False if a number may have text before or after it, as in `EUR 95`."""
    group_mark: str = ""
    """What groups a number's digits, unless that is a point, which `decimal_mark` implies."""
    regex: str | None = None
    """The declared `pattern`, if artificial values can follow it."""

    @property
    def notation(self) -> Notation:
        """How its values are spelled, as far as that is declared."""
        truth = (*self.false_values, "false")[0], (*self.true_values, "true")[0]
        return Notation(self.type or "string", pattern=self.pattern, truth=truth)

    @property
    def bounds(self) -> list[float]:
        """Those of the minimum and the maximum that are declared."""
        return [bound for bound in (self.minimum, self.maximum) if bound is not None]

    @property
    def can_be_numbered(self) -> bool:
        """Whether serial numbers can take the place of its values."""
        return not (self.labels or self.type in ("boolean", *TIME_TYPES))

    @property
    def serials(self) -> tuple[int, int]:
        """The first and last serial number that the bounds allow."""
        last = LARGEST_INTEGER if self.maximum is None else math.floor(self.maximum)
        first = min(1, last) if self.minimum is None else math.ceil(self.minimum)
        first, last = (min(max(end, -LARGEST_INTEGER), LARGEST_INTEGER) for end in (first, last))
        return first, max(first, last)

    def value_of(self, text: str) -> float | str | None:
        """What a text in a schema stands for, or `None` if the type or the bounds forbid it."""
        if self.type == "string" or not (self.type or self.bounds):
            return text
        notation = self.notation if self.type else Notation("number")
        value, (low, high) = notation.read(text), notation.within(self.minimum, self.maximum)
        if value is None or (self.type in UNITS and value % UNITS[self.type]):
            return None
        return value if low <= value <= high else None


def label_of(value: object) -> str:
    """A value from JSON or from a condition, as a cell would spell it."""
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else unicodedata.normalize("NFC", str(value).strip())


def require_column(name: str, names: Sequence[str], who_asks: str) -> None:
    """Refuse a `name` that is not among `names`, in a message that starts with `who_asks`."""
    if not isinstance(name, str):  # not quoted: it may be the column itself
        raise InputError(
            f"{who_asks} one column, so give its name as text, not as {type(name).__name__}."
        )
    if name not in names:
        close = [known for known in names if known.casefold() == name.casefold()]
        close = close or difflib.get_close_matches(name, names, n=1)
        remedy = f"Did you mean {close[0]!r}?" if close else "Correct the name, or leave it out."
        raise InputError(f"{who_asks} the column {name!r}, which the table lacks. {remedy}")


def value_type_of(stored: pa.DataType) -> ValueType | None:
    """The type of a Parquet or SQL column. `None` for text, which may spell numbers or dates."""
    matches = (name for start, name in _VALUE_TYPES.items() if re.match(start, str(stored)))
    return next(matches, None)
