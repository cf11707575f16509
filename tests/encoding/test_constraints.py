"""Rules hold in every row, and conditions give the rows that were asked for."""

import datetime as dt
import math
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pytest

import dpsynth
from dpsynth import InputError, Synthesizer
from tests.encoding.fits import AMPLE, field, fit, notes, schema

ROWS = 4000
PLACES = [["MN", "55401"], ["MN", "55402"], ["MA", "02134"]]
RULES = [
    {"type": "notAfter", "columns": ["discharged", "billed"]},
    {"type": "notAfter", "columns": ["admitted", "discharged"]},
    {"type": "combinations", "columns": ["state", "zip"], "allowed": PLACES},
    {"type": "emptyUnless", "columns": ["packs", "smoker"], "values": [True]},
]


def not_after(*names: str) -> list[dict[str, Any]]:
    return [{"type": "notAfter", "columns": list(pair)} for pair in pairwise(names)]


def stays() -> pd.DataFrame:
    random = np.random.default_rng(0)

    def days(most: int) -> pd.Series:
        return pd.Series(pd.to_timedelta(random.integers(0, most, ROWS), "D"))

    admitted = pd.Timestamp("2024-01-01") + days(200) + pd.Timedelta(hours=13)
    discharged, smoker = admitted + days(9), random.random(ROWS) < 0.5
    state, postcode = np.array(PLACES)[random.integers(0, 3, ROWS)].T
    return pd.DataFrame(
        {
            "admitted": admitted.mask(random.random(ROWS) < 0.2),
            "discharged": discharged.mask(random.random(ROWS) < 0.1),
            "billed": discharged + days(20),
            "state": state,
            "zip": postcode,
            "smoker": smoker,
            "packs": np.where(smoker, random.integers(1, 4, ROWS), np.nan),
            "born": (pd.Timestamp("1980-01-01") + days(20)).dt.date,
            "case_id": np.arange(ROWS),
        }
    )


def check_rules(rows: pd.DataFrame) -> None:
    assert not (rows.admitted > rows.discharged).any()
    assert not (rows.discharged > rows.billed).any()
    assert {*zip(rows.state, rows.zip, strict=True)} <= set(map(tuple, PLACES))
    assert rows.packs[~rows.smoker].isna().all()


@pytest.fixture(scope="module")
def hospital(tmp_path_factory: pytest.TempPathFactory) -> Synthesizer:
    """As it comes back from a model file."""
    path = tmp_path_factory.mktemp("models") / "hospital"
    fit(stays(), schema=schema(rules=RULES)).save(path)
    return dpsynth.load(path)


@pytest.mark.parametrize("rows", [1, 5000])
def test_rules_hold_in_every_row(hospital: Synthesizer, rows: int) -> None:
    synthetic = hospital.sample(rows)
    assert len(synthetic) == rows
    check_rules(synthetic)


def test_stays_and_blanks_are_kept(hospital: Synthesizer) -> None:
    rows = hospital.sample(8000)
    stay = (rows.discharged - rows.admitted).dropna()
    assert set(stay) == set(pd.to_timedelta(range(9), "D"))
    assert stay.dt.days.mean() == pytest.approx(4, abs=0.5)
    blanks = rows[["admitted", "discharged", "billed"]].isna().mean().tolist()
    assert blanks == pytest.approx([0.2, 0.1, 0], abs=0.04)


@pytest.mark.parametrize(
    ("name", "wanted", "expected"),
    [
        ("state", "MA", {"MA"}),
        ("zip", ["02134", "55402"], {"02134", "55402"}),
        ("packs", 2, {2}),
        ("packs", "2.0", {2}),
        ("smoker", False, {False}),
        ("smoker", "yes", {True}),
        ("born", dt.date(1980, 1, 5), {pd.Timestamp("1980-01-05")}),
        ("discharged", "2024-03-01T13:00", {pd.Timestamp("2024-03-01T13:00")}),
    ],
)
def test_conditions_hold_together_with_rules(
    hospital: Synthesizer, name: str, wanted: object, expected: set[object]
) -> None:
    rows = hospital.sample(200, where={name: wanted})
    assert (len(rows), set(rows[name])) == (200, expected)
    check_rules(rows)


@pytest.mark.parametrize("gap", [None, "", math.nan])
@pytest.mark.parametrize("name", ["admitted", "discharged"])
def test_a_condition_can_ask_for_a_gap(hospital: Synthesizer, name: str, gap: object) -> None:
    assert hospital.sample(100, where={name: gap})[name].isna().all()


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"packs": 1e300}, "too rare"),
        ({"born": "1999-01-01"}, "too rare"),
        ({"state": None}, "too rare"),
        ({"state": "MA", "zip": "55401"}, "too rare"),
        ({"smoker": False, "packs": 1}, "too rare"),
        ({"admitted": "2024-05-01T13:00", "discharged": "2024-02-01T13:00"}, "too rare"),
        ({"state": "Mn"}, "knows no value 'Mn'"),
        ({"packs": {"min": 1}}, "exact values"),
        ({"state": []}, "lists no value"),
        ({"stat": "MN"}, "Did you mean 'state'"),
        ({"case_id": 1}, "artificial"),
    ],
    ids=str,
)
def test_a_condition_that_cannot_be_met_is_refused(
    hospital: Synthesizer, where: dict[str, object], message: str
) -> None:
    with pytest.raises(InputError, match=message):
        hospital.sample(10, where=where)


@pytest.mark.parametrize("epsilon", [0.01, AMPLE])
def test_an_order_holds_even_if_every_real_row_breaks_it(epsilon: float) -> None:
    declared = schema(
        field("a", "number", minimum=0, maximum=1000, required=True),
        field("b", "integer", enum=[10, 20, 500], required=True),
        field("c", "number", minimum=0.5, maximum=30.5, required=True),
        rules=not_after("a", "b", "c"),
    )
    real = pd.DataFrame({"a": [900.25] * 300, "b": 500, "c": 1.5})
    rows = fit(real, epsilon, schema=declared).sample(500)
    assert ((rows.a >= 0) & (rows.a <= rows.b) & (rows.b <= rows.c) & (rows.c <= 30.5)).all()
    assert set(rows.b) <= {10, 20}


def test_a_shift_never_runs_past_midnight(random: np.random.Generator) -> None:
    starts = random.integers(0, 23 * 60, ROWS)
    minutes = {"start": starts, "end": np.minimum(starts + random.integers(0, 120, ROWS), 1439)}
    real = {name: [f"{m // 60:02}:{m % 60:02}" for m in each] for name, each in minutes.items()}
    rows = fit(real, schema=schema(rules=not_after("start", "end"))).sample(ROWS)
    assert (rows.start <= rows.end).all()


def test_overlapping_combinations_hold_even_if_no_real_row_obeys_them() -> None:
    rules = [
        {"type": "combinations", "columns": ["a", "b"], "allowed": [[1, "x"], [2, "y"]]},
        {"type": "combinations", "columns": ["c", "b"], "allowed": [["p", "x"], ["q", "y"]]},
    ]
    real = pd.DataFrame({"a": [1] * 100, "b": "y", "c": "q"})
    rows = fit(real, schema=schema(rules=rules)).sample(100)
    assert set(rows.itertuples(index=False)) <= {(1, "x", "p"), (2, "y", "q")}


def test_a_listed_code_that_no_row_has_still_keeps_the_column_text() -> None:
    real = pd.DataFrame({"state": ["MN"] * 100, "zip": "55401"})
    synthesizer = fit(real, schema=schema(rules=[RULES[2]]))
    assert synthesizer.receipt.columns[1].type == "string"


def test_an_order_between_columns_of_text_is_reported_as_not_applied() -> None:
    synthesizer = fit({"a": ["x"] * 50, "b": ["y"] * 50}, schema=schema(rules=not_after("a", "b")))
    assert "was not applied" in notes(synthesizer)
