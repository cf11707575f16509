"""The gate's figures against brute force, and its intervals against their claim."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import dpsynth
from accounting import Cost
from dpsynth.private import noise
from dpsynth.private.mechanisms import Accountant, NoisyCounts
from dpsynth.private.rows import View, with_coin_in
from dpsynth.private.table import PrivateTable
from dpsynth.releasing import accuracy, leaks
from dpsynth.releasing.criteria import Split
from dpsynth.releasing.policy import Statistic, load_policy
from dpsynth.releasing.reference import Reference
from tests.releasing.attempts import (
    BRIEF,
    LOOSE,
    SCHEMA,
    by_name,
    copier,
    fix_noise,
    stays,
    tamper,
    unmet,
)

STAYS = stays(3000)
JUNE = date(2023, 6, 1)
STATISTICS = {
    'mean = "cost"': lambda t: t.cost.mean(),
    'mean = "age", where = { ward = "west" }': lambda t: t.age[t.ward == "west"].mean(),
    'mean = "age", where = { ward = "WEST", smoker = false }': (
        lambda t: t.age[(t.ward == "west") & ~t.smoker].mean()
    ),
    'mean = "admitted"': lambda t: t.admitted.map(date.toordinal).mean(),
    "share = { smoker = true }, where = { age = { min = 30, max = 40 } }": (
        lambda t: t.smoker[t.age.between(30, 40)].mean()
    ),
    "share = { age = 50 }": lambda t: (t.age == 50).mean(),
    "share = { admitted = { max = 2023-06-01 } }": lambda t: (t.admitted <= JUNE).mean(),
    'share = { admitted = "2023-06-01" }': lambda t: (t.admitted == JUNE).mean(),
    "share = { cost = { min = 999.5 } }, where = { admitted = { min = '2023-06-01' } }": (
        lambda t: (t.cost[t.admitted >= JUNE] >= 999.5).mean()
    ),
    'share = { ward = "closed" }': lambda t: 0,
}


def statistics(*texts, max_error=0.5):
    lines = (
        f"{{ name = '{at}', {text}, max_error = {max_error} }}" for at, text in enumerate(texts)
    )
    return f"statistics = [{', '.join(lines)}]\n"


@pytest.fixture
def exactly(attempt, monkeypatch):
    """Judges `change`d rows with next to no noise. Gives the figures, and the three tables."""

    def exactly(real, policy, change=lambda synthetic, members: synthetic, **options):
        tables = []

        def keep(synthetic, members):
            synthetic = change(synthetic, members)
            tables.extend([real.iloc[members], real.drop(members), synthetic.to_pandas()])
            return synthetic

        tamper(monkeypatch, keep)
        dpsynth.Ledger().set_budget("stays", 1e7)
        policy += "\nbudget = { max_epsilon = 1e6, max_total_epsilon = 1e7 }"
        outcome = attempt(real, policy, epsilon=1e6, dataset="stays", **options)
        return {name: criterion.value for name, criterion in by_name(outcome).items()}, *tables

    return exactly


def test_statistics(exactly):
    found, members, _, synthetic = exactly(STAYS, statistics(*STATISTICS), schema=SCHEMA)
    members = members.assign(cost=members.cost.clip(synthetic.cost.min(), synthetic.cost.max()))
    for at, (text, of) in enumerate(STATISTICS.items()):
        slack = 0.05 if text.startswith("mean") else 1e-4
        assert found[str(at)] == pytest.approx(abs(of(members) - of(synthetic)), abs=slack), text


def test_marginals_and_prediction(exactly):
    real = STAYS[["ward", "smoker"]].assign(old=np.where(STAYS.age > 70, "old", "young"))
    policy = "accuracy = { max_three_way_error = 0.5 }\n"
    policy += "prediction = { target = 'old', min_accuracy = 0.5 }"

    def skew(synthetic, members):
        kept = real.iloc[np.argsort(STAYS.age.to_numpy())[300:]]
        return pa.Table.from_pandas(kept, preserve_index=False)

    found, members, held_back, synthetic = exactly(real, policy, skew)

    def error(*names):
        ours, theirs = (t.value_counts(list(names), normalize=True) for t in (members, synthetic))
        return ours.sub(theirs, fill_value=0).abs().sum() / 2

    pairs = [error(*real.columns.drop(name)) for name in real]
    assert found["one-way error"] == pytest.approx(np.mean(list(map(error, real))), abs=1e-3)
    assert found["two-way error"] == pytest.approx(np.mean(pairs), abs=1e-3)
    assert found["three-way error"] == pytest.approx(error(*real), abs=1e-3)
    guesses = synthetic.groupby(["ward", "smoker"]).old.agg(lambda old: old.mode()[0])
    guessed = held_back.join(guesses.rename("guess"), on=["ward", "smoker"]).guess
    assert found["prediction"] == pytest.approx((guessed == held_back.old).mean(), abs=1e-3)


def test_copies_and_closeness(exactly, monkeypatch):
    asked, closeness = [], leaks.closeness
    monkeypatch.setattr(leaks, "closeness", lambda *given: asked.append(given) or closeness(*given))
    found, members, held_back, synthetic = exactly(STAYS, "", copier(STAYS), schema=SCHEMA)
    copied = set(map(str, synthetic.to_numpy().tolist()))
    ours, theirs = (
        np.mean([str(row) in copied for row in side.to_numpy().tolist()])
        for side in (members, held_back)
    )
    assert found["exact copies"] == pytest.approx(ours - theirs) != 0

    reference = asked[0][1]
    nearness, _ = reference.nearness()
    nearest, labels = nearness.value, reference.columns["ward"].partition.labels

    def within_radii(side):
        days = (pd.to_datetime(side.admitted) - pd.Timestamp(0)).dt.total_seconds()
        values = side.assign(
            ward=side.ward.map(labels.index) + 2, admitted=days, smoker=side.smoker + 2
        )
        cells = [
            np.where(np.isnan(column), 0, 1 + np.searchsorted(ranges.cuts, column, "right"))
            for ranges, column in zip(nearest.columns, values.to_numpy(float).T, strict=True)
        ]
        points, others = map(nearest.coordinates, (np.transpose(cells), nearest.reference))
        least = np.array([np.square(others - point).sum(axis=1).min() for point in points])
        return (least[:, None] <= nearness.cuts).mean(axis=0)

    excesses = within_radii(members) - within_radii(held_back)
    assert found["closest record"] == pytest.approx(excesses[0])
    assert found["membership advantage"] == pytest.approx(excesses.max())


def test_a_huge_target_is_predicted_as_well_as_any(attempt):
    """The learner's gradients are float32, which is enough only because reading clips numbers."""
    real = STAYS[["ward"]].assign(debt=np.where(STAYS.ward == "east", -1e300, 1e300))
    policy = LOOSE + "prediction = { target = 'debt', within = 5e29, min_accuracy = 0.8 }"
    outcome = attempt(real, policy, settings={"steps": 60, "components": 8})
    assert by_name(outcome)["prediction"].verdict == "pass"


def test_groups_and_labels_that_the_synthetic_rows_lack(attempt):
    real = STAYS.assign(smoker=STAYS.smoker.map({True: "Yes", False: "No"}))
    verdicts = {
        "share = { smoker = true }, where = { ward = 'east' }": None,
        "mean = 'age', where = { age = { min = 200 } }": "fail",
        "mean = 'age', where = { ward = 'esat' }": "fail",
        "share = { ward = 'esat' }": "inconclusive",
        "share = { ward = { min = 1 } }": "inconclusive",
        "share = { age = 'old' }": "inconclusive",
        "mean = 'ward'": "inconclusive",
    }
    outcome = attempt(real, LOOSE + statistics(*verdicts))
    assert [unmet(outcome).get(str(at)) for at in range(len(verdicts))] == list(verdicts.values())
    assert "Check its spelling" in by_name(outcome)["3"].remedy


def test_a_label_that_was_lost_fails(attempt, monkeypatch):
    tamper(monkeypatch, lambda rows, _: rows.filter(rows["ward"].to_numpy() != "east"))
    outcome = attempt(STAYS, LOOSE + statistics("share = { ward = 'east' }", max_error=0.05))
    assert unmet(outcome) == {"0": "fail"}


def check_coverage(name, truth, estimates):
    """Of 99% intervals: few miss, and not because they are needlessly wide."""
    values, lows, highs = np.array(estimates).T
    assert np.mean((truth < lows) | (highs < truth)) <= 0.03, name
    assert 0.85 < np.mean(highs - lows) / (2 * 2.576 * values.std()) < 2, name


def test_intervals_cover_as_often_as_they_claim(monkeypatch):
    fix_noise(monkeypatch)
    real = stays(1500)[["age", "ward"]]
    synthesizer = dpsynth.Synthesizer(epsilon=4, settings=BRIEF)
    config = synthesizer.prepare(real)
    decoder = synthesizer.run(config, config.open_session()).model.decoder
    others = stays(400, seed=1).query("age > 35 or age == 20")[["age", "ward"]][:120]
    reference = Reference(
        pa.Table.from_pandas(others, preserve_index=False), decoder, config.fields, {}
    )
    limits, mean = load_policy(None).privacy, Statistic(name="mean", mean="age", max_error=1)
    weights = dict.fromkeys(("closeness", "copies", "rows", "one-way", "mean"), 1)

    def criteria(mu_squared):
        view, key, parts = View(config.fields), noise.secret_key(), config.source._parts
        halves = (with_coin_in(parts, view, key, *span) for span in ((0.2, 1), (0, 0.2)))
        everyone, *sides = (
            Split(PrivateTable(rows, view, Accountant(Cost(mu_squared))), weights)
            for rows in (parts, *halves)
        )
        return [
            leaks.closeness(limits, reference, sides)[1],
            *leaks.copies(limits, reference, sides),
            *accuracy.marginal_errors({"one-way": 0.5}, reference, everyone),
            accuracy.statistic_error(mean, reference, everyone, everyone.cost("mean")),
        ]

    # These rows owe nothing to either side, so neither is truly closer.
    truths = [0, 0, *(criterion.value for criterion in criteria(1e12)[2:])]
    runs = [criteria(0.1) for _ in range(250)]
    for truth, tries in zip(truths, zip(*runs, strict=True), strict=True):
        check_coverage(tries[0].name, truth, [(c.value, *c.interval) for c in tries])


@pytest.mark.parametrize(("right", "sigma"), [(0.6, 2), (0.6, 30), (0.97, 2), (0.97, 10)])
def test_a_prediction_s_interval_allows_for_who_was_held_back(right, sigma):
    random, people = np.random.default_rng(0), 600
    totals = 2 * random.binomial(people, right, 2000) - people
    sums = (NoisyCounts(random.normal([people, total], sigma), sigma) for total in totals)
    check_coverage("prediction", 2 * right - 1, [accuracy._mean(one, 1) for one in sums])


def test_a_prediction_s_interval_counts_only_the_people_who_have_a_target(attempt):
    real = stays(10_000)
    real["smoker"] = real.smoker.astype(object).where(real.index % 5 == 0)
    policy = LOOSE + "prediction = { target = 'smoker', min_accuracy = 0.1 }"
    found = by_name(attempt(real, policy, schema=SCHEMA))["prediction"]
    low, high = found.interval
    sampling = np.sqrt(found.value * (1 - found.value) / (10_000 / 5 / 5))
    assert 1 < (high - low) / (2 * 2.576 * sampling) < 1.5
