"""The whole release passes record and replay: its verdict, its rows and its card."""

import io
from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

import dpsynth
from accounting import DEFAULT_DELTA, fit_mu
from dpsynth.fit.config import FitConfig
from dpsynth.private.table import PrivateTable
from dpsynth.releasing import gate, releaser
from dpsynth.releasing.criteria import Split
from tests.audits.populations import careers
from tests.guarantee.methods import METHODS, NETWORK_FITS
from tests.guarantee.replay import LeakError, check_neighbour, record, replay
from tests.guarantee.tables import OUTLIER, SCHEMA, Table, patients, visits
from tests.releasing.attempts import fix_noise
from tests.scale.shrinking import whole

PATIENTS = Table.of(patients(1500))
VISITS = Table.of(visits(700))
# Every kind of criterion, loose enough that a brief fit gets a card.
POLICY = """
budget = { max_epsilon = 8 }
privacy = { max_membership_advantage = 0.5, max_closeness_excess = 0.5, max_copy_excess = 0.5 }
accuracy = { max_one_way_error = 0.8, max_two_way_error = 0.9, max_three_way_error = 0.99 }
people = { max_unidentified_rows = 0.5, max_dropped_rows = 0.9 }
prediction = { target = "smoker", min_accuracy = 0.1 }
statistics = [
    { name = "mean", mean = "weight", where = { age = { min = 30 } }, max_error = 90 },
    { name = "share", share = { city = "York" }, max_error = 0.5 },
]
"""
USUAL = {"method": METHODS["marginal"], "policy": POLICY}


@pytest.fixture(autouse=True)
def fixed_noise(monkeypatch):
    fix_noise(monkeypatch)


def check_both_sides(original, neighbour, **options):
    """The added person moves answers on their own side, by all that was declared, and no others."""
    member, held = (
        np.array(check_neighbour(original, neighbour, held=held, **options).movements())
        for held in (False, True)
    )
    assert (member.max(), held.max()) == pytest.approx((1, 1))
    assert not np.any((member > 0) & (held > 0))


@pytest.mark.parametrize(("source", "schema"), [("file", None), ("frame", SCHEMA)])
def test_an_outlier(source, schema):
    options = USUAL | {"source": source, "schema": schema}
    original = record(PATIENTS, **options)
    assert sum(criterion.interval is not None for criterion in original.outcome.criteria) == 9
    assert {"card.html", "card.json", "synthetic.csv", "model"} < set(original.files)
    check_both_sides(original, PATIENTS.plus(OUTLIER, at=700), **options)


@pytest.mark.parametrize("cap", [2, None])
def test_a_person_with_a_thousand_rows(cap):
    options = USUAL | {"schema": SCHEMA, "max_rows_per_person": cap}
    original = record(VISITS, **options)
    assert original.outcome.verdict == "pass"
    added = [row | {"patient_id": "new"} for row in patients(1000, seed=1)]
    check_both_sides(original, VISITS.plus(*added, at=300), **options)


def test_a_row_without_an_identifier():
    options = USUAL | {"schema": SCHEMA}
    added = VISITS.plus(OUTLIER | {"patient_id": None}, at=len(VISITS.records))
    check_both_sides(record(VISITS, **options), added, **options)


def test_a_long_and_erratic_history():
    rows = careers(600, 0, longest=4).rename(columns={"who": "patient_id"}).to_dict("records")
    policy = """
    budget = { max_epsilon = 8 }
    privacy = { max_membership_advantage = 1, max_closeness_excess = 1, max_copy_excess = 0.5 }
    accuracy = { max_one_way_error = 0.9, max_two_way_error = 1 }
    people = { max_unidentified_rows = 0.5, max_dropped_rows = 0.9 }
    [histories]
    max_length_error = 0.9
    max_transition_error = 0.99
    max_lag_correlation_error = 0.99
    """
    method = {"warm_start": 0, "settings": {"steps": 1}}
    options = {"method": method, "policy": policy, "time": "year", "max_rows_per_person": 4}
    original = record(Table.of(rows), **options)
    assert sum(criterion.interval is not None for criterion in original.outcome.criteria) == 7
    assert b"Lag-1 correlation error" in original.files["card.html"]
    # Each of their steps is as long as any can be, and there are far more than the door lets in.
    added = [
        {"patient_id": -1, "year": at, "job": "a", "pay": at % 2 * 1e6, "weather": weather}
        for at, weather in enumerate(["dry", "wet"] * 200)
    ]
    check_both_sides(original, Table.of(rows).plus(*added, at=0), **options)


def test_a_person_whose_row_equals_a_synthetic_one():
    options = USUAL | {"schema": SCHEMA}
    original = record(PATIENTS, **options)
    row = pd.read_csv(io.BytesIO(original.files["synthetic.csv"])).dropna().iloc[0].to_dict()
    neighbour = PATIENTS.plus(row | {"admitted": datetime.fromisoformat(row["admitted"])}, at=9)
    for held in (False, True):
        trace = check_neighbour(original, neighbour, held=held, **options)
        moves = [
            (ours.exact - theirs.exact).tolist()
            for ours, theirs in zip(trace.of("count"), original.of("count"), strict=True)
        ]
        assert [0, 1, 0, 0, 0, 0] in moves  # as close as can be
        assert [1, 0] in moves  # and a copy


def test_a_refusal_with_only_some_people_tried(monkeypatch):
    monkeypatch.setattr("dpsynth.releasing.leaks.FEWEST_TRIED", 100)
    policy = POLICY.replace('target = "smoker"', 'target = "weight", within = 0.001')
    options = USUAL | {"schema": SCHEMA, "policy": policy}
    original = record(PATIENTS, **options)
    assert (original.outcome.verdict, original.files) == ("fail", {})
    check_both_sides(original, PATIENTS.plus(OUTLIER, at=0), **options)


def test_the_empty_table_survives_whatever_the_noise_says():
    trace = replay(record(PATIENTS, **USUAL), Table(PATIENTS.names, []), **USUAL)
    assert trace.outcome.verdict == "pass"


def test_a_true_count_planted_on_the_card_is_caught(monkeypatch):
    make_card = releaser.make_card

    def careless(policy, config, *rest):
        return make_card(policy, config, *rest) | {"rows": whole(config.source._parts).rows}

    monkeypatch.setattr(releaser, "make_card", careless)
    original = record(PATIENTS, **USUAL)
    with pytest.raises(LeakError, match=r"card\.json"):
        replay(original, PATIENTS.plus(OUTLIER, at=0), **USUAL)


def test_a_split_that_forgets_the_row_limit_is_caught(monkeypatch):
    def careless(table, weights):
        table = Careless(table._parts, replace(table._view, max_rows=1000), table._accountant)
        return Split(table, weights)

    class Careless(PrivateTable):
        max_rows = 2

    monkeypatch.setattr(gate, "Split", careless)
    options = USUAL | {"schema": SCHEMA, "max_rows_per_person": 2}
    neighbour = VISITS.plus(*[OUTLIER | {"patient_id": "new"}] * 1000, at=300)
    with pytest.raises(LeakError, match="times its sensitivity"):
        check_neighbour(record(VISITS, **options), neighbour, **options)


@pytest.mark.parametrize("method", [METHODS["marginal"], NETWORK_FITS["tvae dpsgd"]])
def test_neither_side_spends_more_than_the_ledger_was_charged(method, monkeypatch, tmp_path):
    sessions, open_session = [], FitConfig.open_session

    def opening(config, **options):
        sessions.append(open_session(config, **options))
        return sessions[-1]

    monkeypatch.setattr(FitConfig, "open_session", opening)
    (policy := tmp_path / "policy.toml").write_text(POLICY)
    dpsynth.release(VISITS.frame(), epsilon=8, out=tmp_path / "out", policy=policy, **method)

    (session,) = sessions
    assert session.charge.mu_squared == fit_mu(8, DEFAULT_DELTA) ** 2
    members, held_back = (
        set(whole(parts).cells["patient_id"].to_pylist()) for parts in session._sides
    )
    assert not members & held_back
    assert len(members | held_back) == 700
    for table in (session.members, session.held_back):
        assert 0.9 < table.spent.mu_squared / session.charge.mu_squared <= 1
        assert table.spent.delta <= session.charge.slack
