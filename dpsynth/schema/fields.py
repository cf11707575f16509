"""What the user declares about one column."""

import difflib
import json
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.errors import InputError
from dpsynth.schema.notation import (
    LARGEST_INTEGER,
    NUMBER_TYPES,
    SECONDS_PER_DAY,
    TIME_TYPES,
    Notation,
    ValueType,
    plain,
    spelled_out,
)

_ORDERED_TEXT_TYPES = ("duration", "yearmonth")
# `None` and `-` are left out: both are common as real labels.
USUAL_MISSING = (
    *("NA", "N/A", "n/a", "N/a", "n.a.", "<NA>", "NaN", "nan", "NAN", "NaT", "NULL", "Null"),
    *("null", "\\N", "?", ".", "#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"),
)
_TEXT_TYPES = ("array", "geojson", "geopoint", "list", "object", *_ORDERED_TEXT_TYPES)
_TYPES: dict[str, ValueType | None] = {
    **{name: name for name in get_args(ValueType)},
    **dict.fromkeys(_TEXT_TYPES, "string"),
    "year": "integer",
    "any": None,
}
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_KEPT = (*_BOUNDS, "enum", "required", "unique")
_OF_TEXT = ("pattern", "minLength", "maxLength", "jsonSchema")
_UNITS: dict[str | None, int] = {"integer": 1, "date": SECONDS_PER_DAY}
_CLOCK_UNITS = {"%S": 1, "%s": 1, "%M": 60, "%H": 3600, "%I": 3600}
_EXAMPLES: dict[str | None, str] = {
    "date": "2024-01-31",
    "datetime": "2024-01-31T13:00:00Z",
    "time": "13:00",
}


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

    @property
    def notation(self) -> Notation:
        """As far as it is declared."""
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
        if value is None or (self.type in _UNITS and value % _UNITS[self.type]):
            return None
        return value if low <= value <= high else None


def read_field(entry: Any, missing: tuple[str, ...] | None) -> Field:
    if not isinstance(entry, Mapping) or not isinstance(entry.get("name"), str):
        raise InputError('Each of the schema\'s fields must be an object with a "name".')
    name = entry["name"].strip()
    place = f"the schema's field {name!r}"
    limits = get(entry, "constraints", dict, place) or {}
    labels = get_labels(limits, "enum", place) or get_labels(entry, "categories", place)
    value_type = _read_type(entry, place) or _type_of(limits.get("enum") or [])
    own_missing = get_labels(entry, "missingValues", place)
    field = Field(
        name,
        value_type,
        required=bool(get(limits, "required", bool, place)),
        unique=bool(get(limits, "unique", bool, place)),
        pattern=_read_pattern(entry, place) if value_type in TIME_TYPES else None,
        missing=missing if own_missing is None else own_missing,
        false_values=get_labels(entry, "falseValues", place) or (),
        true_values=get_labels(entry, "trueValues", place) or (),
    )
    field = _with_marks(field, entry, place)
    if both := set(field.false_values) & set(field.true_values):
        raise InputError(f"In {place}, {min(both)!r} is both true and false. List it once.")
    if entry.get("type") not in _ORDERED_TEXT_TYPES:
        field = _with_bounds(field, limits, place)
    for label in labels or ():
        if field.value_of(label) is None:
            raise InputError(
                f"In {place}, the enum lists {label!r}, which the type or the bounds do not "
                "allow. Correct one of them."
            )
    return replace(field, labels=labels or None)


def unkept_constraints(entry: Mapping[str, Any], field: Field) -> Iterator[str]:
    """Notes on what a valid field declares in vain. Table Schema allows a field any other keys."""
    place, limits = f"the schema's field {field.name!r}", entry.get("constraints") or {}
    if misplaced := [key for key in (*_KEPT, *_OF_TEXT) if entry.get(key) is not None]:
        yield f'Not used in {place}: {_quoted(misplaced)}. Put each under "constraints".'
    if misplaced := [key for key in ("primaryKey", "uniqueKeys") if entry.get(key)]:
        yield f'Not used in {place}: {_quoted(misplaced)}. Put each beside "fields".'
    kept = set(_KEPT) - set(_BOUNDS if entry.get("type") in _ORDERED_TEXT_TYPES else ())
    unkept = [key for key, value in limits.items() if value is not None and key not in kept]
    if entry.get("type") not in ("date", "datetime", "time") and _format(entry, place):
        unkept.append("format")
    if unkept:
        yield f"Not kept in {place}: {_quoted(unkept)}. Synthetic values may not conform."
    if field.unique and field.can_be_numbered and field.maximum is not None:
        first, last = field.serials
        yield f"In {place}, the bounds make unique values repeat after {last - first + 1:,} rows."


def _quoted(keys: list[str]) -> str:
    return ", ".join(json.dumps(str(key)) for key in keys)


def _read_type(entry: Mapping[str, Any], place: str) -> ValueType | None:
    name = get(entry, "type", str, place) or "any"
    if name not in _TYPES:
        choices = ", ".join(name for name in get_args(ValueType) if name not in _TEXT_TYPES)
        raise InputError(f"In {place}, the type {name!r} is unknown. Use one of: {choices}.")
    return _TYPES[name]


def _type_of(enum: list[Any]) -> ValueType | None:
    """The type that an enum's JSON values share, unless they are text."""
    kinds = {type(value) for value in enum if value is not None}
    if not kinds or not kinds <= {int, float}:
        return "boolean" if kinds == {bool} else None
    return "number" if float in kinds else "integer"


def _format(entry: Mapping[str, Any], place: str) -> str | None:
    written = (get(entry, "format", str, place) or "default").removeprefix("fmt:")
    return None if written in ("default", "any") else written


def _read_pattern(entry: Mapping[str, Any], place: str) -> str | None:
    if (written := _format(entry, place)) is None:
        return None
    if (pattern := spelled_out(written)) is None:
        raise InputError(
            f'In {place}, the format {written!r} is not understood. Write it like "%d/%m/%Y %H:%M",'
            " with each directive once, and with %G as the year of a %V week."
        )
    return pattern


def _with_marks(field: Field, entry: Mapping[str, Any], place: str) -> Field:
    decimal, group = (get(entry, key, str, place) for key in ("decimalChar", "groupChar"))
    if decimal not in (None, ".", ","):
        raise InputError(f'In {place}, "decimalChar" must be "." or ",".')
    if group and (group == decimal or set(group) & set("0123456789+-")):
        raise InputError(f'In {place}, "groupChar" must not be a digit, a sign or "decimalChar".')
    field = replace(field, decimal_mark=decimal or {",": ".", ".": ","}.get(group or ""))
    if field.type not in (*NUMBER_TYPES, None):
        return field
    # A frame's numbers and our own output have a decimal point, so points are never taken out.
    bare = get(entry, "bareNumber", bool, place) is not False
    return replace(field, bare_number=bare, group_mark=(group or "").replace(".", ""))


def _with_bounds(field: Field, limits: Mapping[str, Any], place: str) -> Field:
    given = [key for key in _BOUNDS if limits.get(key) is not None]
    if given and field.type in ("string", "boolean"):
        raise InputError(f"In {place}, a {field.type} has no bounds. Change the type or drop them.")
    lows: list[float] = []
    highs: list[float] = []
    for key in given:
        side, inward = (lows, 1) if key.lower().endswith("minimum") else (highs, -1)
        bound = _read_bound(limits[key], field, place)
        side.append(_next_value(field, bound, inward) if key.startswith("exclusive") else bound)
    low, high = max(lows, default=None), min(highs, default=None)
    if unit := _UNITS.get(field.type):
        low, high = low and math.ceil(low / unit) * unit, high and math.floor(high / unit) * unit
    least, most = field.notation.within(low, high)
    if least > most:
        raise InputError(
            f"In {place}, no value lies between the minimum and the maximum. Correct one of them."
        )
    return replace(field, minimum=low, maximum=high)


def _next_value(field: Field, bound: float, direction: int) -> float:
    """The next float, or the next time that the field's format writes differently."""
    if field.type not in TIME_TYPES:
        return math.nextafter(bound, direction * math.inf)
    pattern = plain(field.pattern or "%S")
    unit = next((unit for key, unit in _CLOCK_UNITS.items() if key in pattern), SECONDS_PER_DAY)
    return direction * (math.floor(direction * bound / unit) + 1) * unit


def _read_bound(bound: object, field: Field, place: str) -> float:
    notation = field.notation if field.type else Notation("number")
    number, (least, most) = notation.read(str(bound)), notation.limits
    if number is None or not least <= number <= most:
        raise InputError(
            f"In {place}, {bound!r} is not a usable {notation.type}. Write it like "
            f"{_EXAMPLES.get(field.type, '120')}, or correct the field's type."
        )
    return number


_VALUE_TYPES: dict[str, ValueType] = {
    "bool": "boolean",
    "u?int": "integer",
    "(half)?float|double|decimal": "number",
    "date": "date",
    "timestamp": "datetime",
    "time": "time",
    "duration": "duration",
}


def value_type_of(stored: pa.DataType) -> ValueType | None:
    """`None` for text, which may yet spell numbers or dates."""
    matches = (name for start, name in _VALUE_TYPES.items() if re.match(start, str(stored)))
    return next(matches, None)


def public_type(kind: pa.DataType) -> pa.DataType:
    """A Parquet column's type, without the parts that writers work out from the cells.

    Those are a decimal's precision and scale, the width of a dictionary's indices, and whatever a
    list or a struct holds.
    """
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if pa.types.is_decimal(kind):
        return pa.float64()
    return kind if value_type_of(kind) else pa.string()


def restore(values: pa.Array, stored: str) -> pa.Array:
    """Cast to the type named `stored`, clamping what it cannot hold."""
    if decimal := re.fullmatch(r"decimal\d+\((\d+), (\d+)\)", stored):
        precision, scale = map(int, decimal.groups())
        most = min(
            10.0 ** (precision - scale) - 10.0**-scale, 0.999999 * 10.0 ** (precision - scale)
        )
        wanted = (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)
        rounded = _clamp(values, -most, most).cast(wanted, safe=False).cast(pa.string())
        # Through the float's shortest text, or 0.1 would be 0.100000000000000006.
        return rounded.cast(pa.float64()).cast(pa.string()).cast(wanted, safe=False)
    if stamp := re.fullmatch(r"timestamp\[(\w+)(?:, tz=(.+))?\]", stored):
        if stamp[1] == "ns":
            most = (2**63 - 1) // 1000
            values = _clamp(values.cast(pa.int64()), -most, most).cast(values.type)
        return values.cast(pa.timestamp(*stamp.groups()), safe=False)
    if re.fullmatch(r"u?int\d+", stored):
        limits = np.iinfo(stored)
        values = _clamp(values, limits.min, min(limits.max, 2**63 - 1))
    return values.cast(pa.type_for_alias(stored), safe=False)


def _clamp(values: pa.Array, low: float, high: float) -> pa.Array:
    raised = pc.max_element_wise(values, low, skip_nulls=False)
    return pc.min_element_wise(raised, high, skip_nulls=False)


T = TypeVar("T")


def get_labels(holder: Mapping[str, Any], key: str, place: str) -> tuple[str, ...] | None:
    values = get(holder, key, list, place)
    if values is None:
        return None
    values = [value.get("value") if isinstance(value, dict) else value for value in values]
    return tuple(dict.fromkeys(filter(None, map(label_of, values))))


def label_of(value: object) -> str:
    """A JSON value as a cell would spell it."""
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else unicodedata.normalize("NFC", str(value).strip())


def get(holder: Mapping[str, Any], key: str, kind: type[T], place: str) -> T | None:
    value = holder.get(key)
    if value is None or isinstance(value, kind):
        return value
    names: dict[type, str] = {list: "a list", dict: "an object", str: "text", bool: "true or false"}
    raise InputError(f'In {place}, "{key}" must be {names[kind]}.')


def require_column(name: str, names: Sequence[str], who_asks: str) -> None:
    if not isinstance(name, str):  # not quoted: it may be the column itself
        raise InputError(
            f"{who_asks} one column, so give its name as text, not as {type(name).__name__}."
        )
    if name not in names:
        close = [known for known in names if known.casefold() == name.casefold()]
        close = close or difflib.get_close_matches(name, names, n=1)
        remedy = f"Did you mean {close[0]!r}?" if close else "Correct the name, or leave it out."
        raise InputError(f"{who_asks} the column {name!r}, which the table lacks. {remedy}")
