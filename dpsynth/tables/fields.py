"""What the user declares about one column."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, get_args

from dpsynth.errors import InputError
from dpsynth.tables.declarations import get, get_labels
from dpsynth.tables.notation import SECONDS_PER_DAY, TIME_TYPES, Notation, ValueType

_TEXT_TYPES = ("array", "duration", "geojson", "geopoint", "list", "object", "yearmonth")
_TYPES: dict[str, ValueType | None] = {
    **{name: name for name in get_args(ValueType)},
    **dict.fromkeys(_TEXT_TYPES, "string"),
    "year": "integer",
    "any": None,
}
_CONSTRAINTS = ("minimum", "maximum", "enum", "required", "unique")
_UNITS: dict[str | None, int] = {"integer": 1, "date": SECONDS_PER_DAY}
_DIRECTIVE = re.compile(r"%(?:[YymdjHIMSpbBaAzZ%]|-[mdHI]|[1-9]?f|:z)")
_EXAMPLES: dict[str | None, str] = {
    "date": "2024-01-31",
    "datetime": "2024-01-31T13:00:00Z",
    "time": "13:00",
}


@dataclass(frozen=True)
class Field:
    """One column's declaration. `None` means "not declared"; times are seconds since 1970."""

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

    @property
    def notation(self) -> Notation:
        """As far as it is declared."""
        truth = (*self.false_values, "false")[0], (*self.true_values, "true")[0]
        return Notation(self.type or "string", pattern=self.pattern, truth=truth)

    @property
    def bounds(self) -> list[float]:
        """Those of the minimum and the maximum that are declared."""
        return [bound for bound in (self.minimum, self.maximum) if bound is not None]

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
        decimal_mark=get(entry, "decimalChar", str, place),
        missing=missing if own_missing is None else own_missing,
        false_values=get_labels(entry, "falseValues", place) or (),
        true_values=get_labels(entry, "trueValues", place) or (),
    )
    if field.decimal_mark not in (None, ".", ","):
        raise InputError(f'In {place}, "decimalChar" must be "." or ",".')
    if both := set(field.false_values) & set(field.true_values):
        raise InputError(f"In {place}, {min(both)!r} is both true and false. List it once.")
    field = _with_bounds(field, limits, place)
    for label in labels or ():
        if field.value_of(label) is None:
            raise InputError(
                f"In {place}, the enum lists {label!r}, which the type or the bounds do not "
                "allow. Correct one of them."
            )
    return replace(field, labels=labels or None)


def misplaced_constraints(entry: Mapping[str, Any]) -> str | None:
    """A note and not an error, because Table Schema allows a field any other keys."""
    keys = ", ".join(f'"{key}"' for key in _CONSTRAINTS if entry.get(key) is not None)
    if not keys:
        return None
    return (
        f'Not used in the schema\'s field {entry["name"]!r}: {keys}. Put each under "constraints".'
    )


def _read_type(entry: Mapping[str, Any], place: str) -> ValueType | None:
    name = get(entry, "type", str, place) or "any"
    if name not in _TYPES:
        choices = ", ".join(get_args(ValueType))
        raise InputError(f"In {place}, the type {name!r} is unknown. Use one of: {choices}.")
    return _TYPES[name]


def _type_of(enum: list[Any]) -> ValueType | None:
    """The type that an enum's JSON values share, unless they are text."""
    kinds = {type(value) for value in enum if value is not None}
    if not kinds or not kinds <= {int, float}:
        return "boolean" if kinds == {bool} else None
    return "number" if float in kinds else "integer"


def _read_pattern(entry: Mapping[str, Any], place: str) -> str | None:
    pattern = get(entry, "format", str, place) or "default"
    if pattern in ("default", "any"):
        return None
    if "%" not in pattern or "%" in _DIRECTIVE.sub("", pattern) or not pattern.isprintable():
        raise InputError(
            f'In {place}, the format {pattern!r} is not understood. Write it like "%d/%m/%Y %H:%M".'
        )
    return pattern


def _with_bounds(field: Field, limits: Mapping[str, Any], place: str) -> Field:
    given = [limits.get("minimum"), limits.get("maximum")]
    if given == [None, None]:
        return field
    if field.type in ("string", "boolean"):
        raise InputError(f"In {place}, a {field.type} has no bounds. Change the type or drop them.")
    low, high = (None if bound is None else _read_bound(bound, field, place) for bound in given)
    if unit := _UNITS.get(field.type):
        low, high = low and math.ceil(low / unit) * unit, high and math.floor(high / unit) * unit
    if low is not None and high is not None and low > high:
        raise InputError(
            f"In {place}, no value lies between the minimum and the maximum. Correct one of them."
        )
    return replace(field, minimum=low, maximum=high)


def _read_bound(bound: object, field: Field, place: str) -> float:
    notation = field.notation if field.type else Notation("number")
    number, (least, most) = notation.read(str(bound)), notation.limits
    if number is None or not least <= number <= most:
        raise InputError(
            f"In {place}, {bound!r} is not a usable {notation.type}. Write it like "
            f"{_EXAMPLES.get(field.type, '120')}, or correct the field's type."
        )
    return number
