"""Cheats fail, thin evidence is inconclusive, and neither leaves rows behind."""

import re

import numpy as np
import pytest

import dpsynth
from dpsynth.releasing.criteria import UNKNOWN, Criterion, Estimate, verdict_of
from tests.releasing.attempts import SCHEMA, by_name, copier, shuffle, stays, tamper, unmet

STAYS = stays(60_000)
"""Enough that each verdict below is five standard errors from another, whatever the seed."""
PRIVACY_ALONE = "accuracy = { max_one_way_error = 1, max_two_way_error = 1 }\n"


def test_an_honest_fit_passes_the_default_policy(attempt, tmp_path, default_key):
    usual = {"schema": SCHEMA, "epsilon": 2, "settings": None, "model": tmp_path / "model"}
    outcome = attempt(STAYS, **usual)
    assert (outcome.verdict, outcome.spent_epsilon) == ("pass", 2)
    assert dpsynth.verify(outcome.folder, trust=default_key.public).ok
    assert dpsynth.load(tmp_path / "model").receipt.epsilon == 2


def test_enough_people_are_tried_where_many_distances_tie(attempt):
    # Rows repeat, so about half of the people are within the smallest radius, and not a twentieth.
    real = STAYS[["age", "cost"]].dropna()
    outcome = attempt(real, PRIVACY_ALONE, schema={"fields": SCHEMA["fields"][:3:2]}, rows=1500)
    closest = by_name(outcome)["closest record"]
    assert 30 < int(re.search(r"(\d+)% of synthetic rows", closest.description)[1]) < 70
    # Everyone held back and 30,000 members give 0.029, and the 6,300 that suit a twentieth 0.046.
    assert np.ptp(closest.interval) < 0.032


def test_copying_a_tenth_of_the_rows_fails(attempt, monkeypatch, tmp_path):
    tamper(monkeypatch, copier(STAYS))
    outcome = attempt(STAYS, schema=SCHEMA, epsilon=1, model=tmp_path / "model")
    assert (outcome.verdict, outcome.folder) == ("fail", None)
    assert unmet(outcome)["exact copies"] == unmet(outcome)["closest record"] == "fail"
    assert by_name(outcome)["exact copies"].value == pytest.approx(0.1 / 0.8, abs=0.02)
    assert {path.name for path in tmp_path.iterdir()} == {"policy.toml", "default-ledger.sqlite"}


def test_blurred_copies_fail_though_none_is_exact(attempt, monkeypatch):
    blur = np.random.default_rng(0).normal(0, 10, len(STAYS))
    tamper(monkeypatch, copier(STAYS.assign(cost=STAYS.cost + blur)))
    # The tighter limit on the advantage has the gate try more people, for both criteria.
    policy = PRIVACY_ALONE + "privacy = { max_membership_advantage = 0.03 }"
    outcome = attempt(STAYS, policy, schema=SCHEMA, epsilon=1)
    assert unmet(outcome)["closest record"] == outcome.verdict == "fail"
    assert by_name(outcome)["exact copies"].value < 0.02


@pytest.mark.parametrize("shuffled", [False, True])
def test_shuffled_columns_fail_two_way_accuracy_alone(attempt, monkeypatch, shuffled):
    if shuffled:
        tamper(monkeypatch, shuffle)
    outcome = attempt(STAYS[["age", "ward"]], "privacy = { max_copy_excess = 0.1 }", settings=None)
    assert unmet(outcome) == ({"two-way error": "fail"} if shuffled else {})


def test_a_small_table_is_inconclusive_and_says_what_would_settle_it(
    attempt, monkeypatch, tmp_path
):
    # A 99% interval misses once in a hundred, so nothing is left to chance: there is no noise to
    # speak of, and everyone is copied, held back or not. Only the table's size widens the interval.
    real = stays(500)
    tamper(monkeypatch, lambda synthetic, _: copier(real)(synthetic, real.index))
    dpsynth.Ledger().set_budget("small", 1e4)
    policy = """
    budget = { max_epsilon = 1e4, max_total_epsilon = 1e4 }
    accuracy = { max_one_way_error = 0.3, max_two_way_error = 1 }
    [privacy]
    max_membership_advantage = 0.025
    max_closeness_excess = 0.025
    max_copy_excess = 0.025
    """
    options = {"dataset": "small", "epsilon": 1e4, "rows": 5000, "model": tmp_path / "model"}
    outcome = attempt(real, policy, schema=SCHEMA, **options)
    assert outcome.verdict == "inconclusive"
    assert list(unmet(outcome)) == ["membership advantage", "closest record", "exact copies"]
    for name in unmet(outcome):
        assert by_name(outcome)[name].value == 0
        assert "times as many people, a larger ε" in by_name(outcome)[name].remedy
    assert {path.name for path in tmp_path.iterdir()} == {"policy.toml", "default-ledger.sqlite"}


@pytest.mark.parametrize("rows", [0, 1, 12])
def test_noise_alone_neither_passes_nor_fails_anything(attempt, rows):
    for _ in range(3):
        outcome = attempt(stays(rows), schema=SCHEMA, epsilon=0.1)
        for criterion in outcome.criteria[-5:]:
            assert (criterion.verdict, criterion.value) == ("inconclusive", None)
            assert "many more people" in criterion.remedy


def test_a_table_of_identifiers_alone_cannot_be_judged(attempt):
    emails = stays(500).assign(email=[f"u{at}@example.org" for at in range(500)])[["email"]]
    assert unmet(attempt(emails)) == {"columns": "inconclusive"}


@pytest.mark.parametrize(
    ("estimate", "at_most", "at_least"),
    [
        (Estimate(0.3, 0.2, 0.4), "pass", "fail"),
        (Estimate(0.4, 0.3, 0.5), "pass", "inconclusive"),
        (Estimate(0.45, 0.35, 0.55), "inconclusive", "inconclusive"),
        (Estimate(0.7, 0.6, 0.8), "fail", "pass"),
        (UNKNOWN, "inconclusive", "inconclusive"),
    ],
)
def test_only_a_whole_interval_passes_or_fails(estimate, at_most, at_least):
    both = [Criterion.measured("", "", 0.5, estimate, "", minimum) for minimum in (False, True)]
    assert [criterion.verdict for criterion in both] == [at_most, at_least]
    assert verdict_of(both) == ("fail" if "fail" in (at_most, at_least) else "inconclusive")
