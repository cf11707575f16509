"""Rules that the user declares and that every synthetic row obeys."""

import graphlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dpsynth.errors import InputError
from dpsynth.tables.declarations import get, get_labels, label_of, require_column
from dpsynth.tables.fields import Field
from dpsynth.tables.notation import NUMBER_TYPES, TIME_TYPES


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


Rule = NotAfter | Combinations | EmptyUnless


def read_rule(entry: Any, number: int) -> Rule:
    place = f"the schema's rule {number}"
    kind = entry.get("type") if isinstance(entry, Mapping) else None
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


def write_rule(rule: Rule) -> dict[str, Any]:
    name = type(rule).__name__
    return {"type": name[0].lower() + name[1:], **vars(rule)}


def apply_to_fields(rules: Sequence[Rule], fields: Mapping[str, Field]) -> dict[str, Field]:
    """Refuse rules that the fields cannot obey, and declare the labels that the rules list."""
    fields = dict(fields)
    for rule in rules:
        for name in rule.columns:
            require_column(name, list(fields), "A rule in the schema names")
        if isinstance(rule, Combinations):
            for name, values in zip(rule.columns, zip(*rule.allowed, strict=True), strict=True):
                _check_values(fields[name], values)
                labels = fields[name].labels or tuple(dict.fromkeys(values))
                fields[name] = replace(fields[name], labels=labels, unique=False)
    for rule in rules:
        first, second = (fields[name] for name in rule.columns[:2])
        if isinstance(rule, NotAfter):
            _check_comparable(first, second)
        if isinstance(rule, EmptyUnless):
            _check_values(second, rule.values)
            if first.required:
                raise InputError(
                    f"A rule leaves {first.name!r} empty at times, but the schema says that it is "
                    "required. Drop one of the two."
                )
    in_order(rules)
    return fields


def in_order(rules: Sequence[Rule]) -> list[NotAfter]:
    """The `NotAfter` rules, each after those that bound its first column from below."""
    orders = [rule for rule in rules if isinstance(rule, NotAfter)]
    before = {rule: [r for r in orders if r.columns[1] == rule.columns[0]] for rule in orders}
    try:
        return list(graphlib.TopologicalSorter(before).static_order())
    except graphlib.CycleError:
        raise InputError("The schema's notAfter rules form a circle. Remove one.") from None


def _check_values(field: Field, values: Sequence[str]) -> None:
    listed = set(field.labels or values)
    numeric = field.type in NUMBER_TYPES + TIME_TYPES
    for value in values:
        if value not in listed or (numeric and field.notation.read(value) is None):
            raise InputError(
                f"A rule gives {field.name!r} the value {value!r}, which its type or its enum "
                "does not allow. Correct one of them."
            )


def _check_comparable(first: Field, second: Field) -> None:
    types = {field.type or ("string" if field.labels else None) for field in (first, second)}
    if not any(
        types <= {*family, None} for family in (NUMBER_TYPES, ("date", "datetime"), ["time"])
    ):
        raise InputError(
            f"A notAfter rule compares {first.name!r} with {second.name!r}. Declare both as "
            "numbers, both as dates or both as times of day."
        )
    if None not in (first.minimum, second.maximum) and (first.minimum or 0) > (second.maximum or 0):
        raise InputError(
            f"A rule puts {first.name!r} no later than {second.name!r}, but their bounds forbid "
            "it. Correct the bounds or the rule."
        )
