"""What the user declares about one column."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, get_args

from dpsynth.errors import InputError
from dpsynth.tables.declarations import get, get_labels
from dpsynth.tables.notation import NUMBER_TYPES, TIME_TYPES, Notation, ValueType

_TEXT_TYPES = ("array", "duration", "geojson", "geopoint", "list", "object", "yearmonth")
_TYPES: dict[str, ValueType | None] = {
    **{name: name for name in get_args(ValueType)},
    **dict.fromkeys(_TEXT_TYPES, "string"),
    "year": "integer",
    "any": None,
}
_LARGEST_INTEGER_BOUND = 2**61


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
        return Notation(self.type or "string", pattern=self.pattern)


def read_field(entry: Any, missing: tuple[str, ...] | None) -> Field:
    if not isinstance(entry, Mapping) or not isinstance(entry.get("name"), str):
        raise InputError('Each of the schema\'s fields must be an object with a "name".')
    name = entry["name"].strip()
    place = f"the schema's field {name!r}"
    limits = get(entry, "constraints", dict, place) or {}
    type_name = get(entry, "type", str, place) or "any"
    if type_name not in _TYPES:
        choices = ", ".join(get_args(ValueType))
        raise InputError(f"In {place}, the type {type_name!r} is unknown. Use one of: {choices}.")
    pattern = get(entry, "format", str, place) or ""
    own_missing = get_labels(entry, "missingValues", place)
    field = Field(
        name,
        _TYPES[type_name],
        labels=get_labels(limits, "enum", place) or get_labels(entry, "categories", place),
        required=bool(get(limits, "required", bool, place)),
        unique=bool(get(limits, "unique", bool, place)),
        pattern=pattern if "%" in pattern and _TYPES[type_name] in TIME_TYPES else None,
        decimal_mark=get(entry, "decimalChar", str, place),
        missing=missing if own_missing is None else own_missing,
        false_values=get_labels(entry, "falseValues", place) or (),
        true_values=get_labels(entry, "trueValues", place) or (),
    )
    if field.decimal_mark not in (None, ".", ","):
        raise InputError(f'In {place}, "decimalChar" must be "." or ",".')
    if field.type is None and all(type(label) is int for label in limits.get("enum") or [""]):
        field = replace(field, type="integer")
    if field.labels and field.type in NUMBER_TYPES + TIME_TYPES:
        for label in field.labels:
            value = _bound(label, field, place)
            if field.type == "integer" and not value.is_integer():
                raise InputError(f"In {place}, {label!r} is no integer. Correct it or the type.")
    return _with_bounds(field, limits, place)


def _with_bounds(field: Field, limits: Mapping[str, Any], place: str) -> Field:
    given = [limits.get("minimum"), limits.get("maximum")]
    if given == [None, None]:
        return field
    if field.type in ("string", "boolean"):
        raise InputError(f"In {place}, a {field.type} has no bounds. Change the type or drop them.")
    low, high = (None if bound is None else _bound(bound, field, place) for bound in given)
    if field.type == "integer":
        low, high = low and math.ceil(low), high and math.floor(high)
    if low is not None and high is not None and low > high:
        raise InputError(f"In {place}, no value lies between the minimum and the maximum.")
    return replace(field, minimum=low, maximum=high)


def _bound(value: Any, field: Field, place: str) -> float:
    number = field.notation.read(str(value)) if field.type else Notation("number").read(str(value))
    if number is None or abs(number) > (
        _LARGEST_INTEGER_BOUND if field.type == "integer" else 1e30
    ):
        example = "2024-01-31, 2024-01-31T13:00:00Z or 13:00" if field.type in TIME_TYPES else "120"
        raise InputError(
            f"In {place}, {value!r} is not a usable {field.type or 'number'}. "
            f"Write it like {example}, or correct the field's type."
        )
    return number
