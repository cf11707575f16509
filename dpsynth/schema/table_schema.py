"""Rules that the user declares and that every synthetic row obeys."""

import graphlib
import itertools
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from dpsynth.errors import InputError
from dpsynth.schema.fields import (
    Field,
    get,
    get_labels,
    label_of,
    read_field,
    require_column,
    unkept_constraints,
    value_type_of,
)
from dpsynth.schema.notation import NUMBER_TYPES


@dataclass(frozen=True)
class NotAfter:
    """The first column is at most the second, in every row that has both."""

    columns: tuple[str, str]


@dataclass(frozen=True)
class Combinations:
    """A row that has all of `columns` holds one of the `allowed` tuples in them."""

    columns: tuple[str, ...]
    allowed: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class EmptyUnless:
    """The first column is empty unless the second holds one of `values`."""

    columns: tuple[str, str]
    values: tuple[str, ...]


@dataclass(frozen=True)
class UniqueKey:
    """No two rows that have all of `columns` agree in all of them. A primary key has no gaps."""

    columns: tuple[str, ...]
    primary: bool = False


Rule = NotAfter | Combinations | EmptyUnless | UniqueKey


def read_rule(entry: Any, number: int) -> Rule:
    place = f"the schema's rule {number}"
    kind = entry.get("type") if isinstance(entry, Mapping) else None
    if kind == "uniqueKey":  # as a model file holds a key
        return read_key(entry.get("columns"), place, bool(entry.get("primary")))
    if kind not in ("notAfter", "combinations", "emptyUnless"):
        raise InputError(f'In {place}, "type" must be notAfter, combinations or emptyUnless.')
    columns = get_labels(entry, "columns", place) or ()
    if len(columns) < 2 or (len(columns) > 2 and kind != "combinations"):
        raise InputError(f'In {place}, "columns" must name two different columns.')
    if kind == "notAfter":
        return NotAfter((columns[0], columns[1]))
    if kind == "emptyUnless":
        if not (values := get_labels(entry, "values", place)):
            raise InputError(f'In {place}, "values" must list values of {columns[1]!r}.')
        return EmptyUnless((columns[0], columns[1]), values)
    rows = get(entry, "allowed", list, place) or [None]
    allowed = [tuple(map(label_of, row)) if isinstance(row, list) else () for row in rows]
    if not all(len(row) == len(columns) and all(row) for row in allowed):
        raise InputError(f'In {place}, "allowed" must hold lists with a value for each column.')
    return Combinations(columns, tuple(dict.fromkeys(allowed)))


def read_key(names: Any, place: str, primary: bool = False) -> UniqueKey:
    """A key from a column's name, or from a list of them."""
    names = [names] if isinstance(names, str) else names
    if not (names and isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise InputError(f"In {place}, a key must be a column's name or a list of names.")
    return UniqueKey(tuple(dict.fromkeys(name.strip() for name in names)), primary)


def write_rule(rule: Rule) -> dict[str, Any]:
    name = type(rule).__name__
    return {"type": name[0].lower() + name[1:], **vars(rule)}


def apply_to_fields(rules: Sequence[Rule], fields: Mapping[str, Field]) -> dict[str, Field]:
    """Refuse rules that the fields cannot obey, and declare what the rules imply of them."""
    for rule in rules:
        kind = "key" if isinstance(rule, UniqueKey) else "rule"
        for name in rule.columns:
            require_column(name, list(fields), f"A {kind} in the schema names")
    combinations = [rule for rule in rules if isinstance(rule, Combinations)]
    fields = _with_listed_labels(combinations, fields)
    for key in (rule for rule in rules if isinstance(rule, UniqueKey)):
        for field in map(fields.__getitem__, key.columns):
            unique = field.unique or (len(key.columns) == 1 and field.can_be_numbered)
            required = field.required or key.primary
            fields[field.name] = replace(field, unique=unique, required=required)
    _check_overlaps(combinations, fields)
    _check_orders(in_order(rules), fields)
    for rule in rules:
        if isinstance(rule, EmptyUnless):
            emptied, decider = (fields[name] for name in rule.columns)
            _check_values(decider, rule.values)
            if emptied.required:
                raise InputError(
                    f"A rule leaves {emptied.name!r} empty at times, but the schema says that it "
                    "is required. Drop one of the two."
                )
    return fields


def in_order(rules: Sequence[Rule]) -> list[NotAfter]:
    """The `NotAfter` rules, each after those that bound its first column from below."""
    orders = [rule for rule in rules if isinstance(rule, NotAfter)]
    before = {rule: [r for r in orders if r.columns[1] == rule.columns[0]] for rule in orders}
    try:
        return list(graphlib.TopologicalSorter(before).static_order())
    except graphlib.CycleError:
        raise InputError("The schema's notAfter rules form a circle. Remove one.") from None


def _with_listed_labels(
    rules: Sequence[Combinations], fields: Mapping[str, Field]
) -> dict[str, Field]:
    listed: dict[str, dict[str, None]] = {}
    for rule in rules:
        for name, values in zip(rule.columns, zip(*rule.allowed, strict=True), strict=True):
            _check_values(fields[name], values)
            listed.setdefault(name, {}).update(dict.fromkeys(values))
    return {
        name: replace(field, labels=field.labels or tuple(listed.get(name, ())) or None)
        for name, field in fields.items()
    }


def _check_values(field: Field, texts: Sequence[str]) -> None:
    allowed = set(map(field.value_of, field.labels or texts)) - {None}
    for text in texts:
        if field.value_of(text) not in allowed:
            raise InputError(
                f"A rule gives {field.name!r} the value {text!r}, which its type, its bounds or "
                "its enum do not allow. Correct one of them."
            )


def _check_overlaps(rules: Sequence[Combinations], fields: Mapping[str, Field]) -> None:
    """Two rules on the same columns must allow something in common there."""

    def allowed_in(names: list[str], rule: Combinations) -> set[tuple[object, ...]]:
        places = [(fields[name], rule.columns.index(name)) for name in names]
        return {tuple(field.value_of(row[at]) for field, at in places) for row in rule.allowed}

    for one, other in itertools.combinations(rules, 2):
        shared = [name for name in one.columns if name in other.columns]
        if not allowed_in(shared, one) & allowed_in(shared, other):
            raise InputError(
                f"Two combinations rules allow no value of {', '.join(map(repr, shared))} in "
                "common. Correct one of them."
            )


def _check_orders(orders: Sequence[NotAfter], fields: Mapping[str, Field]) -> None:
    """Carry the least possible value along each chain, and see that every column can reach it."""
    least: dict[str, float] = {}
    for rule in orders:
        first, second = (fields[name] for name in rule.columns)
        _check_comparable(first, second)
        floor = _least_from(first, least.get(first.name, -math.inf))
        least[second.name] = _least_from(second, max(floor, least.get(second.name, -math.inf)))
        if least[second.name] == math.inf:
            raise InputError(
                f"A rule puts {first.name!r} no later than {second.name!r}, but the declared "
                "bounds or enums forbid it. Correct them or the rule."
            )


def _least_from(field: Field, floor: float) -> float:
    """The field's least value that is not below `floor`, or infinity."""
    if field.labels:
        values = [field.notation.read(label) or 0.0 for label in field.labels]
        return min((value for value in values if value >= floor), default=math.inf)
    floor = floor if field.minimum is None else max(floor, field.minimum)
    return floor if field.maximum is None or floor <= field.maximum else math.inf


def _check_comparable(first: Field, second: Field) -> None:
    types = {
        field.type or ("string" if field.labels else "number" if field.bounds else None)
        for field in (first, second)
    }
    families = (NUMBER_TYPES, ("date", "datetime"), ("time",), ("duration",))
    if not any(types <= {*family, None} for family in families):
        raise InputError(
            f"A notAfter rule compares {first.name!r} with {second.name!r}. Declare both as "
            "numbers, both as dates or both as times of day."
        )


SchemaSource = str | Path | Mapping[str, Any] | None
_CONTENTS = {"fields", "rules", "primaryKey", "uniqueKeys"}


@dataclass(frozen=True)
class Schema:
    fields: tuple[Field, ...] = ()
    missing: tuple[str, ...] | None = None
    rules: tuple[Rule, ...] = ()
    notes: tuple[str, ...] = ()
    """What it declares that a fit will not keep, whatever the table."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields)

    def fields_for(self, names: Sequence[str], stored: Mapping[str, pa.DataType]) -> list[Field]:
        """A field for each of the table's columns, with what its file and the rules make public."""
        for name in self.names:
            require_column(name, names, "The schema declares")
        declared = {field.name: field for field in self.fields}
        fields = {name: declared.get(name, Field(name, missing=self.missing)) for name in names}
        for name in stored:
            if not (fields[name].type or fields[name].labels):
                fields[name] = _as_stored(fields[name], stored[name])
        return list(apply_to_fields(self.rules, fields).values())

    def unkept(self, names: Sequence[str], stored: Mapping[str, pa.DataType]) -> tuple[str, ...]:
        """`notes`, and one for each of this table's unique columns whose values may yet repeat."""
        repeating = (
            f"{field.name!r} is declared unique, but its synthetic values may repeat."
            for field in self.fields_for(names, stored)
            if field.unique and not field.can_be_numbered
        )
        return (*self.notes, *repeating)


def load_schema(source: SchemaSource) -> Schema:
    if source is None:
        return Schema()
    document = _read_json(Path(source)) if isinstance(source, str | Path) else source
    if not isinstance(document, Mapping) or not document.keys() & _CONTENTS:
        raise InputError('A schema must be a JSON object with a "fields" list (Table Schema).')
    missing = get_labels(document, "missingValues", "the schema")
    fields, rules = (get(document, key, list, "the schema") or [] for key in ("fields", "rules"))
    declared = tuple(read_field(entry, missing) for entry in fields)
    schema = Schema(
        declared,
        missing,
        (*(read_rule(entry, at) for at, entry in enumerate(rules, start=1)), *_keys(document)),
        tuple(chain(*map(unkept_constraints, fields, declared), _unkept_by_table(document))),
    )
    if repeated := [name for name, count in Counter(schema.names).items() if count > 1]:
        raise InputError(f"The schema declares {repeated[0]!r} twice. Keep one of them.")
    return schema


def template(names: Sequence[str]) -> dict[str, Any]:
    """A schema that declares nothing yet, for the user to fill in from a codebook."""
    limits = {"required": False, "minimum": None, "maximum": None, "enum": None}
    fields = [{"name": name, "type": "any", "constraints": dict(limits)} for name in names]
    return {"fields": fields, "rules": []}


def _keys(document: Mapping[str, Any]) -> Iterator[UniqueKey]:
    if document.get("primaryKey"):
        yield read_key(document["primaryKey"], 'the schema\'s "primaryKey"', primary=True)
    for names in get(document, "uniqueKeys", list, "the schema") or []:
        yield read_key(names, 'the schema\'s "uniqueKeys"')


def _unkept_by_table(document: Mapping[str, Any]) -> Iterator[str]:
    if document.get("foreignKeys"):
        yield 'Not kept in the schema: "foreignKeys". Synthetic values may refer to no row.'
    if document.get("constraints"):
        yield 'Not used in the schema: "constraints". Put each in the field that it constrains.'


def _as_stored(field: Field, stored: pa.DataType) -> Field:
    value_type = value_type_of(stored)
    if field.bounds and value_type not in (*NUMBER_TYPES, None):
        raise InputError(
            f"The schema bounds {field.name!r} by numbers, but the file stores it as {stored}. "
            "Declare its type, and bounds of that type."
        )
    if value_type == "integer" and any(bound % 1 for bound in field.bounds):
        value_type = "number"
    return replace(field, type=value_type)


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the schema {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"The schema {path} is not valid JSON in UTF-8: {error}.") from None
