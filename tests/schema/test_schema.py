"""Reading a schema, and refusing a bad one with its cause and a remedy."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pytest

from dpsynth.errors import InputError
from dpsynth.io.parts import Part
from dpsynth.io.reading import read_table
from dpsynth.private.rows import Rows, View
from dpsynth.schema.fields import Field
from dpsynth.schema.table_schema import Schema, load_schema, template


def read(**entry: Any) -> Field:
    return load_schema({"fields": [{"name": "x", **entry}]}).fields[0]


def test_the_template_loads_as_it_is_and_declares_nothing(tmp_path: Path) -> None:
    path = tmp_path / "schema.json"
    path.write_text(json.dumps(template(["âge", "b"])), encoding="utf-8-sig")
    assert load_schema(path).fields == (Field("âge"), Field("b"))


def test_editing_one_field_of_the_template_leaves_the_others() -> None:
    document = template(["a", "b"])
    document["fields"][0]["constraints"]["required"] = True
    assert [field.required for field in load_schema(document).fields] == [True, False]


def test_unknown_keys_are_ignored() -> None:
    assert read(title="X", constraints={"minLength": 1}) == Field("x")


@pytest.mark.parametrize(
    ("enum", "value_type"),
    [([1, 2, None], "integer"), ([1, 2.5], "number"), ([True], "boolean"), (["1", 2], None)],
)
def test_an_enum_implies_the_type_of_its_values(enum: list[Any], value_type: str | None) -> None:
    assert read(constraints={"enum": enum}).type == value_type


def test_bounds_move_inward_to_values_that_the_type_has() -> None:
    assert read(type="integer", constraints={"minimum": 0.5, "maximum": 9.5}).bounds == [1, 9]
    assert read(type="date", constraints={"minimum": "1970-01-01T12:00"}).bounds == [86_400]


def test_bounds_may_be_written_in_the_declared_format() -> None:
    field = read(type="date", format="%d/%m/%Y", constraints={"maximum": "02/01/1970"})
    assert field.maximum == 86_400


@pytest.mark.parametrize("fraction", ["%f", "%1f", "%3f", "%6f"])
def test_a_bound_in_a_format_with_a_fraction_of_a_second(fraction: str) -> None:
    bounds = {"maximum": "02/01/1970 00.5"}
    field = read(type="datetime", format=f"%d/%m/%Y %S.{fraction}", constraints=bounds)
    assert field.maximum == 86_400.5


def test_a_fields_missing_values_replace_the_tables() -> None:
    document = {"missingValues": ["-9"], "fields": [{"name": "a", "missingValues": []}]}
    fields = load_schema(document).fields_for(["a", "b"], {})
    assert [field.missing for field in fields] == [(), ("-9",)]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"type": "float"}, "'float' is unknown. Use one of"),
        ({"type": 3}, '"type" must be text'),
        ({"constraints": []}, '"constraints" must be an object'),
        ({"constraints": {"required": "yes"}}, "must be true or false"),
        ({"constraints": {"enum": "abc"}}, '"enum" must be a list'),
        ({"constraints": {"minimum": 2, "maximum": 1}}, "no value lies between"),
        ({"constraints": {"minimum": float("nan")}}, "not a usable number"),
        ({"constraints": {"maximum": 10**400}}, "not a usable number"),
        ({"constraints": {"minimum": "2024-01-01"}}, "correct the field's type"),
        ({"constraints": {"enum": [1, 50], "maximum": 9}}, "the enum lists '50'"),
        ({"type": "integer", "constraints": {"enum": [1.5]}}, "the enum lists '1.5'"),
        ({"type": "boolean", "constraints": {"enum": ["maybe"]}}, "the enum lists 'maybe'"),
        ({"type": "string", "constraints": {"minimum": 1}}, "has no bounds"),
        ({"type": "date", "constraints": {"minimum": "soon"}}, "Write it like 2024-01-31"),
        ({"type": "date", "format": "DD/MM/YYYY"}, 'Write it like "%d/%m/%Y'),
        ({"type": "date", "format": "%-b %Q"}, "is not understood"),
        ({"decimalChar": ";"}, '"decimalChar" must be'),
        ({"trueValues": ["1"], "falseValues": [1]}, "both true and false"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_field_is_refused_by_name(entry: dict[str, Any], message: str) -> None:
    with pytest.raises(InputError, match=f"field 'x'.*{message}"):
        read(**entry)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "Cannot read the schema"),
        ("{fields}", "not valid JSON"),
        ("[]", 'a JSON object with a "fields" list'),
        ('{"fields": {}}', '"fields" must be a list'),
        ('{"fields": ["a"]}', 'an object with a "name"'),
        ('{"fields": [{"name": "age"}, {"name": "age"}]}', "declares 'age' twice"),
        ('{"fields": [{"name": "Age"}]}', "Did you mean 'age'"),
        ('{"fields": [{"name": "day", "constraints": {"minimum": 1}}]}', "stores it as date32"),
    ],
)
def test_a_bad_document_is_refused(text: str | None, message: str, tmp_path: Path) -> None:
    path = tmp_path / "schema.json"
    if text:
        path.write_text(text)
    with pytest.raises(InputError, match=message):
        load_schema(path).fields_for(["age", "day"], {"day": pa.date32()})


def test_a_null_is_an_absent_key() -> None:
    keys = ("type", "format", "categories", "missingValues", "decimalChar", "bareNumber")
    limits = dict.fromkeys(("enum", "required", "minimum", "pattern"))
    fields = [{"name": "x", "constraints": limits, **dict.fromkeys(keys)}]
    schema = load_schema({"fields": fields, "rules": None, "uniqueKeys": None})
    assert schema == Schema((Field("x"),))


@pytest.mark.parametrize(
    ("value_type", "pattern", "text", "expected"),
    [
        ("datetime", "%d %b %Y %H.%M %Z", "01 Jul 2024 12.00 CEST", "2024-07-01T10:00Z"),
        ("datetime", "%Y%m%d %S.%f", "20240701 01.5000009", "2024-07-01T00:00:01.5Z"),
        ("datetime", "%s", "86400", "1970-01-02T00:00Z"),
        ("date", "%Y%m%d%z", "20240701+0200", "2024-07-01T00:00Z"),
        ("date", "%G-W%V", "2024-W02", "2024-01-08T00:00Z"),
        ("date", "%d %b", "29 Feb", "1972-02-29T00:00Z"),
    ],
)
def test_a_pattern_reads_a_bound_and_a_cell_alike(
    value_type: str, pattern: str, text: str, expected: str
) -> None:
    field = read(type=value_type, format=pattern, constraints={"maximum": text})
    rows = Rows(Part(read_table(pa.table({"x": [text]}))), View([field]))
    cells = rows.numbers("x", field.notation)
    assert field.maximum == cells[0] == datetime.fromisoformat(expected).timestamp()
