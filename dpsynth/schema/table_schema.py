"""What the user declares about a table, read from Frictionless Table Schema JSON. All public."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from dpsynth.errors import InputError
from dpsynth.schema.declarations import get, get_labels, require_column
from dpsynth.schema.fields import Field, read_field, unkept_constraints
from dpsynth.schema.notation import NUMBER_TYPES
from dpsynth.schema.rules import Rule, UniqueKey, apply_to_fields, read_key, read_rule
from dpsynth.schema.stored import value_type_of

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
