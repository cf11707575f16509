"""Rules that are malformed, or that no row could obey, are refused before the charge."""

from pathlib import Path
from typing import Any

import pandas as pd
import pytest

from dpsynth import InputError, Ledger, Synthesizer
from dpsynth.sampling.model_file import load_model
from dpsynth.schema.table_schema import load_schema
from tests.encoding.fits import fit

Entry = dict[str, Any]


def order(*columns: str) -> Entry:
    return {"type": "notAfter", "columns": list(columns)}


def pairs(columns: str, *allowed: list[object]) -> Entry:
    return {"type": "combinations", "columns": list(columns), "allowed": list(allowed)}


def empty_unless(*values: object) -> Entry:
    return {"type": "emptyUnless", "columns": ["a", "b"], "values": list(values)}


def field(name: str, value_type: str = "any", **constraints: Any) -> Entry:
    return {"name": name, "type": value_type, "constraints": constraints}


@pytest.mark.parametrize(
    ("fields", "rules", "message"),
    [
        ([], [{"type": "before"}], '"type" must be notAfter'),
        ([], [order("a", "a")], "two different columns"),
        ([], [order("a", "z")], "'z', which the table lacks"),
        ([], [order("a", "b"), order("b", "c"), order("c", "a")], "form a circle"),
        ([field("a", "date"), field("b", "time")], [order("a", "b")], "Declare both as"),
        ([field("a", "date"), field("b", maximum=3)], [order("a", "b")], "Declare both as"),
        ([field("a", minimum=5), field("b", maximum=3)], [order("a", "b")], "forbid it"),
        ([field("a", enum=[5, 6]), field("b", enum=[1, 4])], [order("a", "b")], "forbid it"),
        (
            [field("a", minimum=5), field("c", maximum=3)],
            [order("b", "c"), order("a", "b")],
            "forbid it",
        ),
        ([], [pairs("ab")], "a value for each column"),
        ([], [pairs("ab", [1])], "a value for each column"),
        ([field("a", enum=["x"])], [pairs("ab", ["y", 1])], "the value 'y'"),
        ([field("a", "integer", maximum=3)], [pairs("ab", [4, 1])], "the value '4'"),
        ([], [pairs("ab", [1, 2]), pairs("bc", [3, 4])], "no value of 'b' in common"),
        ([], [empty_unless()], '"values" must list'),
        ([field("a", required=True)], [empty_unless(1)], "it is required"),
        ([field("b", "boolean")], [empty_unless("maybe")], "the value 'maybe'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_rule_is_refused_and_costs_nothing(
    fields: list[Entry], rules: list[Entry], message: str
) -> None:
    ledger, table = Ledger(), pd.DataFrame({"a": [1], "b": [2], "c": [3]})
    ledger.set_budget("abc", 1)
    synthesizer = Synthesizer(epsilon=1)
    with pytest.raises(InputError, match=message):
        synthesizer.fit(table, schema={"fields": fields, "rules": rules}, dataset="abc")
    assert ledger.account("abc").spent_epsilon == 0


def test_combinations_declare_the_labels_that_they_list() -> None:
    rules = [pairs("ab", ["p", "x"], ["p", "y"]), pairs("bc", ["y", "q"], ["z", "q"])]
    fields = load_schema({"rules": rules}).fields_for("abc", {})
    assert [field.labels for field in fields] == [("p",), ("x", "y", "z"), ("q",)]


@pytest.mark.parametrize("entry", [order("a", "b"), pairs("ab", [1, "x"]), empty_unless(True)])
def test_a_rule_survives_a_model_file(entry: Entry, tmp_path: Path) -> None:
    schema = {"rules": [entry], "primaryKey": "c"}
    fit({"a": [1] * 50, "b": [2] * 50, "c": range(50)}, schema=schema).save(tmp_path / "model")
    assert tuple(load_model(tmp_path / "model").rules) == load_schema(schema).rules
