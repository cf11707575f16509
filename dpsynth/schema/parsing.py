"""Parses a schema's JSON into fields and rules, and says what is wrong with a bad one.

Importing this loads pydantic, so callers do so only once they have a schema or a rule to parse.
"""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeVar, get_args

import pydantic
from pydantic import BeforeValidator, Strict, StrictBool, StrictStr
from pydantic.alias_generators import to_camel

from dpsynth.errors import InputError
from dpsynth.schema.fields import UNITS, Field, label_of
from dpsynth.schema.notation import NUMBER_TYPES, TIME_TYPES, Notation, ValueType, checked_pattern
from dpsynth.schema.patterns import enumerate_matches
from dpsynth.schema.rules import Combinations, EmptyUnless, NotAfter, Rule, UniqueKey

_CONTENTS = {"fields", "rules", "primaryKey", "uniqueKeys"}
_TEXT_TYPES = ("array", "geojson", "geopoint", "list", "object")
_TYPES: dict[str, ValueType | None] = {
    **{name: name for name in get_args(ValueType)},
    **dict.fromkeys(_TEXT_TYPES, "string"),
    "year": "integer",
    "any": None,
    "duration": None,  # Table Schema's are text such as PT1H, and ours are like 1:00:00
}
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_TEXT_CONSTRAINTS = ("pattern", "minLength", "maxLength", "jsonSchema")
_CONSTRAINTS = (*_BOUNDS, "enum", "required", "unique", *_TEXT_CONSTRAINTS)
_EXAMPLES = {
    "date": "2024-01-31",
    "datetime": "2024-01-31T13:00:00Z",
    "time": "13:00",
    "yearmonth": "2024-01",
}
_PLENTY = 10**9
_EXPECTED = {
    "list_type": "a list",
    "tuple_type": "a list",
    "model_type": "an object",
    "string_type": "text",
    "bool_type": "true or false",
    "literal_error": '"." or ","',
}
"""What a key must hold, by pydantic's name for the error."""


def _labels(values: Any) -> Any:
    """A list's distinct labels, each given bare or as `{"value": ...}`."""
    if not isinstance(values, list | tuple):
        return values
    values = [value.get("value") if isinstance(value, dict) else value for value in values]
    return tuple(dict.fromkeys(filter(None, map(label_of, values))))


_Labels = Annotated[tuple[str, ...], Strict(), BeforeValidator(_labels)]
_List = Annotated[list[Any], Strict()]


class _Entry(pydantic.BaseModel, alias_generator=to_camel, extra="allow"):
    """A JSON object, in which a null is an absent key. Keys that are not listed go to `others`."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, entry: Any) -> Any:
        if not isinstance(entry, Mapping):
            return entry
        return {str(key): value for key, value in entry.items() if value is not None}

    @property
    def others(self) -> dict[str, Any]:
        return self.model_extra or {}


class _Constraints(_Entry):
    enum: _List = pydantic.Field(default=[])
    required: StrictBool = False
    unique: StrictBool = False


class _FieldEntry(_Entry):
    name: str
    type: StrictStr = "any"
    format: StrictStr = "default"
    constraints: _Constraints = _Constraints()
    categories: _Labels = ()
    missing_values: _Labels | None = None
    false_values: _Labels = ()
    true_values: _Labels = ()
    decimal_char: Literal[".", ","] | None = None
    group_char: StrictStr = ""
    bare_number: StrictBool = True

    @property
    def pattern(self) -> str | None:
        written = (self.format or "default").removeprefix("fmt:")
        return None if written in ("default", "any") else written


class _RuleEntry(_Entry):
    columns: _Labels = ()
    values: _Labels = ()
    allowed: _List = pydantic.Field(default=[])


class _Document(_Entry):
    missing_values: _Labels | None = None
    fields: _List = pydantic.Field(default=[])
    rules: _List = pydantic.Field(default=[])
    primary_key: Any = None
    unique_keys: _List = pydantic.Field(default=[])


_E = TypeVar("_E", bound=_Entry)


def _validated(model: type[_E], source: Mapping[str, Any], place: str) -> _E:
    try:
        return model.model_validate(source)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        expected = _EXPECTED.get(problem["type"], "valid JSON")
        raise InputError(f'In {place}, "{problem["loc"][-1]}" must be {expected}.') from None


def parse_schema(
    source: Any,
) -> tuple[tuple[Field, ...], _Labels | None, tuple[Rule, ...], tuple[str, ...]]:
    """A document's fields, missing values and rules, and notes on what it declares to no effect."""
    if not isinstance(source, Mapping) or not source.keys() & _CONTENTS:
        raise InputError('A schema must be a JSON object with a "fields" list (Table Schema).')
    document = _validated(_Document, source, "the schema")
    fields, notes = [], list[str]()
    for each in document.fields:
        if not isinstance(each, Mapping) or not isinstance(each.get("name"), str):
            raise InputError('Each of the schema\'s fields must be an object with a "name".')
        place = f"the schema's field {each['name'].strip()!r}"
        entry = _validated(_FieldEntry, each, place)
        fields.append(_field(entry, document.missing_values, place))
        is_key = document.primary_key in (entry.name, [entry.name])
        notes += _unkept(entry, fields[-1], place, is_key or [entry.name] in document.unique_keys)
    rules = [parse_rule(each, number) for number, each in enumerate(document.rules, start=1)]
    if document.primary_key:
        rules.append(_key(document.primary_key, 'the schema\'s "primaryKey"', primary=True))
    rules += [_key(names, 'the schema\'s "uniqueKeys"') for names in document.unique_keys]
    if document.others.get("foreignKeys"):
        notes.append('Not kept in the schema: "foreignKeys". Synthetic values may refer to no row.')
    if document.others.get("constraints"):
        notes.append(
            'Not used in the schema: "constraints". Put each in the field that it constrains.'
        )
    if repeated := [name for name, count in Counter(f.name for f in fields).items() if count > 1]:
        raise InputError(f"The schema declares {repeated[0]!r} twice. Keep one of them.")
    return tuple(fields), document.missing_values, tuple(rules), tuple(notes)


def parse_rule(source: Any, number: int) -> Rule:
    """The rule that an entry of a schema's or a model file's `rules` declares."""
    place = f"the schema's rule {number}"
    kind = source.get("type") if isinstance(source, Mapping) else None
    if kind == "uniqueKey":  # as a model file holds a key
        return _key(source.get("columns"), place, bool(source.get("primary")))
    if kind not in ("notAfter", "combinations", "emptyUnless"):
        raise InputError(f'In {place}, "type" must be notAfter, combinations or emptyUnless.')
    entry = _validated(_RuleEntry, source, place)
    columns = entry.columns
    if len(columns) < 2 or (len(columns) > 2 and kind != "combinations"):
        raise InputError(f'In {place}, "columns" must name two different columns.')
    if kind == "notAfter":
        return NotAfter((columns[0], columns[1]))
    if kind == "emptyUnless":
        if not entry.values:
            raise InputError(f'In {place}, "values" must list values of {columns[1]!r}.')
        return EmptyUnless((columns[0], columns[1]), entry.values)
    allowed = [tuple(map(label_of, row)) if isinstance(row, list) else () for row in entry.allowed]
    if not (allowed and all(len(row) == len(columns) and all(row) for row in allowed)):
        raise InputError(f'In {place}, "allowed" must hold lists with a value for each column.')
    return Combinations(columns, tuple(dict.fromkeys(allowed)))


def _key(names: Any, place: str, primary: bool = False) -> UniqueKey:
    names = [names] if isinstance(names, str) else names
    if not (names and isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise InputError(f"In {place}, a key must be a column's name or a list of names.")
    return UniqueKey(tuple(dict.fromkeys(name.strip() for name in names)), primary)


def _field(entry: _FieldEntry, table_missing: tuple[str, ...] | None, place: str) -> Field:
    value_type, decimal, group = _value_type(entry, place), entry.decimal_char, entry.group_char
    pattern = entry.pattern if value_type in TIME_TYPES else None
    if pattern is not None and not (pattern := checked_pattern(pattern)):
        raise InputError(
            f"In {place}, the format {entry.pattern!r} is not understood. Write it like "
            '"%d/%m/%Y %H:%M", with each directive once, and with %G as the year of a %V week.'
        )
    if group == decimal or set(group) & set("0123456789+-"):
        raise InputError(f'In {place}, "groupChar" must not be a digit, a sign or "decimalChar".')
    if both := set(entry.false_values) & set(entry.true_values):
        raise InputError(f"In {place}, {min(both)!r} is both true and false. List it once.")
    field = Field(
        entry.name.strip(),
        value_type,
        labels=_labels(entry.constraints.enum) or entry.categories or None,
        required=entry.constraints.required,
        unique=entry.constraints.unique,
        pattern=pattern,
        decimal_mark=decimal or {",": ".", ".": ","}.get(group),
        missing=table_missing if entry.missing_values is None else entry.missing_values,
        false_values=entry.false_values,
        true_values=entry.true_values,
    )
    if value_type in (*NUMBER_TYPES, None):
        # A frame's numbers and our own output have a decimal point, so points are never taken out.
        field = replace(field, bare_number=entry.bare_number, group_mark=group.replace(".", ""))
    if entry.type != "duration":
        field = _with_bounds(field, entry.constraints.others, place)
    regex = entry.constraints.others.get("pattern")
    is_text = value_type in ("string", None) and not field.bounds
    if is_text and isinstance(regex, str) and enumerate_matches(regex):
        field = replace(field, regex=regex)
    for label in field.labels or ():
        if field.value_of(label) is None:
            raise InputError(
                f"In {place}, the enum lists {label!r}, which the type or the bounds do not "
                "allow. Correct one of them."
            )
    return field


def _value_type(entry: _FieldEntry, place: str) -> ValueType | None:
    """The declared type, or else the one that the enum's JSON values share unless they are text."""
    if (name := entry.type or "any") not in _TYPES:
        choices = ", ".join(name for name in get_args(ValueType) if name != "duration")
        raise InputError(f"In {place}, the type {name!r} is unknown. Use one of: {choices}.")
    kinds = {type(value) for value in entry.constraints.enum if value is not None}
    if _TYPES[name] or not kinds:
        return _TYPES[name]
    if kinds <= {int, float}:
        return "number" if float in kinds else "integer"
    return "boolean" if kinds == {bool} else None


def _with_bounds(field: Field, limits: Mapping[str, Any], place: str) -> Field:
    given = [key for key in _BOUNDS if key in limits]
    if given and field.type in ("string", "boolean"):
        raise InputError(f"In {place}, a {field.type} has no bounds. Change the type or drop them.")
    notation = field.notation if field.type else Notation("number")
    lows, highs = list[float](), list[float]()
    for key in given:
        bound, (least, most) = notation.read(str(limits[key])), notation.limits
        if bound is None or not least <= bound <= most:
            raise InputError(
                f"In {place}, {limits[key]!r} is not a usable {notation.type}. Write it like "
                f"{_EXAMPLES.get(notation.type, '120')}, or correct the field's type."
            )
        side, inward = (lows, 1) if key.lower().endswith("minimum") else (highs, -1)
        side.append(notation.next_value(bound, inward) if key.startswith("exclusive") else bound)
    low, high = max(lows, default=None), min(highs, default=None)
    if unit := UNITS.get(field.type):
        low, high = low and math.ceil(low / unit) * unit, high and math.floor(high / unit) * unit
    least, most = notation.within(low, high)
    if least > most:
        raise InputError(
            f"In {place}, no value lies between the minimum and the maximum. Correct one of them."
        )
    return replace(field, minimum=low, maximum=high)


def _unkept(entry: _FieldEntry, field: Field, place: str, is_key: bool) -> Iterator[str]:
    """Notes on what a valid field declares to no effect. Table Schema allows it any other keys."""
    if misplaced := [key for key in _CONSTRAINTS if key in entry.others]:
        yield f'Not used in {place}: {_quoted(misplaced)}. Put each under "constraints".'
    if misplaced := [key for key in ("primaryKey", "uniqueKeys") if entry.others.get(key)]:
        yield f'Not used in {place}: {_quoted(misplaced)}. Put each beside "fields".'
    kept = (*(() if entry.type == "duration" else _BOUNDS), *["pattern"] * bool(field.regex))
    unkept = [key for key in entry.constraints.others if key not in kept]
    if entry.pattern and not field.pattern:
        unkept.append("format")
    if unkept:
        yield f"Not kept in {place}: {_quoted(unkept)}. Synthetic values may not conform."
    if (matches := field.regex and enumerate_matches(field.regex)) and not field.labels:
        if not (field.unique or is_key):
            yield f'In {place}, only an identifier is made to follow "pattern". Labels may not.'
        elif matches.size < _PLENTY and not is_key:
            yield f"In {place}, the pattern makes unique values repeat after {matches.size:,} rows."
    if field.unique and field.can_be_numbered and field.maximum is not None:
        first, last = field.serials
        yield f"In {place}, the bounds make unique values repeat after {last - first + 1:,} rows."


def _quoted(keys: list[str]) -> str:
    return ", ".join(map(json.dumps, keys))
