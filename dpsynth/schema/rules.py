"""Rules that every synthetic row obeys, and the checks that the fields can obey them."""

import graphlib
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from dpsynth.errors import InputError
from dpsynth.schema.fields import Field, require_column
from dpsynth.schema.notation import are_comparable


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
    """No two rows that have all of `columns` agree in all of them. A primary key is required."""

    columns: tuple[str, ...]
    primary: bool = False


Rule = NotAfter | Combinations | EmptyUnless | UniqueKey


def in_order(rules: Sequence[Rule]) -> list[NotAfter]:
    """The `NotAfter` rules in topological order. Refuses a cycle."""
    orders = [rule for rule in rules if isinstance(rule, NotAfter)]
    before = {rule: [r for r in orders if r.columns[1] == rule.columns[0]] for rule in orders}
    try:
        return list(graphlib.TopologicalSorter(before).static_order())
    except graphlib.CycleError:
        raise InputError("The schema's notAfter rules form a circle. Remove one.") from None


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
    if not are_comparable(types - {None}):
        raise InputError(
            f"A notAfter rule compares {first.name!r} with {second.name!r}. Declare both as "
            "numbers, both as dates or both as times of day."
        )
