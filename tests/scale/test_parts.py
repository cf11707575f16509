"""Many parts, most of them on disk, give the answers of one."""

import numpy as np
import pandas as pd
import pytest

import dpsynth
from accounting import Cost
from dpsynth.io.reading import open_parts
from dpsynth.private import noise
from dpsynth.private.mechanisms import Accountant
from dpsynth.private.rows import View, gather, with_coin_in
from dpsynth.private.table import PrivateTable
from tests.guarantee.tables import OUTLIER, SCHEMA, bins, door
from tests.scale.comparing import (
    BY_PERSON,
    BY_ROW,
    HISTORIES,
    MARGINAL,
    NETWORKS,
    PEOPLE,
    POLICY,
    VISITS,
    as_parquet,
    check_same,
    toss_by_name,
    traced,
)
from tests.scale.shrinking import cells_of, in_blocks, in_parts, thinning

pytestmark = pytest.mark.usefixtures("brief")
every_unit = pytest.mark.parametrize("unit", [BY_ROW, BY_PERSON], ids=["rows", "people"])


@every_unit
@pytest.mark.parametrize("schema", [SCHEMA, None], ids=["schema", "no schema"])
def test_the_same_queries_answers_and_model(path, monkeypatch, unit, schema):
    original = traced(path, schema=schema, **unit)
    in_parts(monkeypatch)
    parts = open_parts(path)
    assert len(parts) >= 6
    assert parts._cache._places
    check_same(original, path, schema=schema, **unit)


def test_a_csv_file_in_blocks(tmp_path, monkeypatch):
    original = traced(path := VISITS.write(tmp_path / "t.csv"), **BY_PERSON)
    in_parts(monkeypatch)
    in_blocks(monkeypatch, 9000)
    assert len(open_parts(path)) > 4
    check_same(original, path, **BY_PERSON)


def test_teachers_vote_alike(path, monkeypatch):
    original = traced(path, method=NETWORKS["pate"], **BY_PERSON)
    in_parts(monkeypatch)
    check_same(original, path, method=NETWORKS["pate"], **BY_PERSON)


def test_a_person_with_rows_in_every_part_is_capped_once(path, tmp_path, monkeypatch):
    in_parts(monkeypatch)
    added = [OUTLIER | {"patient_id": " " * (at % 7) + "new"} for at in range(900)]
    neighbour = as_parquet(VISITS.plus(*added, at=300), tmp_path / "more.parquet")
    moved = traced(neighbour, traced(path, **BY_PERSON), **BY_PERSON).movements()
    assert max(moved) == pytest.approx(1)


@every_unit
def test_a_thinned_fit_keeps_to_its_sensitivities(path, tmp_path, monkeypatch, unit):
    in_parts(monkeypatch)
    thinning(monkeypatch)
    toss_by_name(monkeypatch)
    rates, thin = [], PrivateTable.thinned
    monkeypatch.setattr(
        PrivateTable, "thinned", lambda t, rate: rates.append(rate) or thin(t, rate)
    )
    added = [OUTLIER | {"patient_id": "new"}] * (1 if unit is BY_ROW else 500)
    neighbour = as_parquet(VISITS.plus(*added, at=50), tmp_path / "more.parquet")
    moved = traced(neighbour, traced(path, **unit), **unit).movements()
    assert rates == pytest.approx([500 / 1200] * 2, abs=0.05)
    assert max(moved) == pytest.approx(1)
    assert moved[-1] > 0  # the added person was among those kept


def test_people_are_thinned_and_held_back_whole(path, monkeypatch):
    in_parts(monkeypatch)
    view, key = View([], "patient_id"), noise.secret_key()
    everyone = gather(open_parts(path), view)
    spans = (key, 0.5, 1), (key, 0, 0.5), (noise.secret_key(), 0, 0.5)
    sides = [with_coin_in(everyone, view, *span) for span in spans]
    members, held, kept = (
        pd.Series(cells_of(side)["patient_id"]).str.strip().value_counts() for side in sides
    )
    assert {*members, *held, *kept} == {3}
    assert sorted([*members.index, *held.index]) == sorted(f"P{at}" for at in range(PEOPLE))
    assert 120 < len(kept) < 280


def test_each_part_tosses_coins_of_its_own(tmp_path, monkeypatch):
    in_parts(monkeypatch)
    pd.DataFrame({"place": np.arange(400) % 200}).to_parquet(tmp_path / "t.parquet")
    kept = with_coin_in(open_parts(tmp_path / "t.parquet"), View([]), noise.secret_key(), 0, 0.5)
    assert set(pd.Series(cells_of(kept)["place"]).value_counts()) == {1, 2}


def test_the_cap_holds_over_parts(path, monkeypatch):
    in_parts(monkeypatch)
    view = View([], "patient_id", 2)
    table = PrivateTable(gather(open_parts(path), view), view, Accountant(Cost(1e15, 0.5)))
    assert table.count(bins("city", ["any"]), 1e12).values.tolist() == [2 * PEOPLE]


@pytest.mark.parametrize("name", ["kept", "held", "values", "owners", "rows"])
def test_a_column_may_share_its_name_with_something_cached(name):
    table = door({"id": ["a", "a", "b"], name: ["x", "x", "y"]}, person="id")
    assert table.count(bins(name, ["x", "y"]), 1e12).values.tolist() == [1, 1]


@pytest.mark.parametrize("name", ["laplace", "dpsgd"])
def test_a_thinned_network(path, monkeypatch, name):
    in_parts(monkeypatch)
    thinning(monkeypatch)
    fitted = dpsynth.Synthesizer(epsilon=8, **NETWORKS[name]).fit(path, **BY_PERSON)
    assert fitted.receipt.method == NETWORKS[name]["method"]
    assert fitted.sample(450)["email"].dropna().is_unique


def test_histories(path, monkeypatch):
    in_parts(monkeypatch)
    fitted = dpsynth.Synthesizer(epsilon=8, **HISTORIES)
    fitted.fit(path, time="admitted", schema=SCHEMA, **BY_PERSON)
    assert fitted.receipt.method == HISTORIES["method"]
    ids = fitted.sample(700)["patient_id"]
    assert ids.nunique() == (ids != ids.shift()).sum() < 700  # no one comes back in a later part


def test_a_release(path, tmp_path, monkeypatch):
    in_parts(monkeypatch)
    (tmp_path / "policy.toml").write_text(POLICY)
    files = {"out": tmp_path / "release", "policy": tmp_path / "policy.toml"}
    outcome = dpsynth.release(path, epsilon=9, schema=SCHEMA, **files, **MARGINAL, **BY_PERSON)
    assert outcome.verdict == "pass", outcome.criteria
