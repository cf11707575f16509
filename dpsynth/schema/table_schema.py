"""What the user declares about a table, as Frictionless Table Schema JSON. All of it is public."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from dpsynth.errors import InputError
from dpsynth.schema.fields import Field, require_column, value_type_of
from dpsynth.schema.notation import NUMBER_TYPES
from dpsynth.schema.rules import Rule, apply_to_fields

SchemaSource = str | Path | Mapping[str, Any] | None


@dataclass(frozen=True)
class Schema:
    """A table's declarations. Columns that it has no field for are left to discovery."""

    fields: tuple[Field, ...] = ()
    missing: tuple[str, ...] | None = None
    """The spellings of a missing value, for the columns that declare none of their own."""
    rules: tuple[Rule, ...] = ()
    notes: tuple[str, ...] = ()
    """What it declares that a fit will not keep, whatever the table."""

    @property
    def names(self) -> tuple[str, ...]:
        """The declared columns."""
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
    """The schema in a JSON file or a mapping, or an empty one for `None`."""
    if source is None:
        return Schema()
    from dpsynth.schema.parsing import parse_schema  # which loads pydantic

    document = _read_json(Path(source)) if isinstance(source, str | Path) else source
    return Schema(*parse_schema(document))


def template(names: Sequence[str]) -> dict[str, Any]:
    """A schema that declares nothing yet, for the user to fill in from a codebook."""
    limits = {"required": False, "minimum": None, "maximum": None, "enum": None}
    fields = [{"name": name, "type": "any", "constraints": dict(limits)} for name in names]
    return {"fields": fields, "rules": []}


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
