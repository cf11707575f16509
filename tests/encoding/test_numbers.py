"""Columns of numbers from many families, under seeded noise: their means, ends and receipts."""

import numpy as np
import pandas as pd
import pytest

from dpsynth.private.table import PrivateTable
from tests.encoding.fits import field, fit, notes, schema
from tests.releasing.attempts import fix_noise

ROWS = 8000


def with_spikes(random, values, *spikes):
    """Each spike is a value and its share."""
    for value, share in spikes:
        values = np.where(random.random(ROWS) < share, value, values)
    return values


FAMILIES = {
    "uniform": lambda r: r.uniform(r.uniform(-50, 50), r.uniform(60, 500), ROWS).round(2),
    "percentages": lambda r: (100 * r.beta(r.uniform(2, 9), r.uniform(0.7, 2), ROWS)).round(1),
    "normal": lambda r: r.normal(r.uniform(-1e3, 1e3), r.uniform(2, 40), ROWS).round(1),
    "gamma": lambda r: r.gamma(r.uniform(0.6, 3), 10 ** r.uniform(1, 4), ROWS).round(2),
    "lognormal": lambda r: r.lognormal(r.uniform(3, 9), r.uniform(0.6, 1.3), ROWS).round(2),
    "pareto": lambda r: (1000 * r.pareto(r.uniform(2.5, 4), ROWS)).round(),
    "student": lambda r: (50 * r.standard_t(r.uniform(3, 5), ROWS)).round(1),
    "top-coded": lambda r: with_spikes(
        r, r.lognormal(8, 0.7, ROWS).round(), (0, r.uniform(0.3, 0.8)), (99_999, 0.02)
    ),
    "two humps": lambda r: with_spikes(
        r, r.normal(100, 9, ROWS), (r.normal(r.uniform(200, 900), 20, ROWS), 0.1)
    ).round(1),
    "counts": lambda r: r.negative_binomial(2, r.uniform(0.02, 0.1), ROWS),
    "fifties": lambda r: 50 * r.lognormal(r.uniform(3, 5), 0.6, ROWS).round(),
}


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    fix_noise(monkeypatch)


def errors(real, epsilon):
    """Of the mean and of the 1st and 99th percentiles, in standard deviations."""
    made = fit(pd.DataFrame({"value": real}), epsilon).sample(50_000, seed=0).value
    found, wanted = ([x.mean(), *np.percentile(x, [1, 99])] for x in (made.astype(float), real))
    return np.abs(np.subtract(found, wanted)) / real.std()


@pytest.mark.parametrize("family", FAMILIES)
def test_errors_fall_to_nearly_nothing_as_epsilon_rises(family):
    columns = [FAMILIES[family](np.random.default_rng(seed)) for seed in range(3)]
    weak, fair, ample = (
        np.mean([errors(real, epsilon) for real in columns], axis=0) for epsilon in (0.1, 2, 1000)
    )
    nearly_nothing = np.array([0.005, 0.08, 0.08])  # in a heavy tail, the gap of a few rows
    assert (ample < nearly_nothing).all()
    assert (fair < np.maximum(weak, nearly_nothing)).all()
    assert fair.sum() < weak.sum() / 2


@pytest.mark.parametrize("spread", [1e2, 1e4, 1e6])
def test_a_narrow_range_far_from_zero_is_found(spread, random):
    real = random.normal(1.7e9, spread, 3000).round()
    assert (errors(real, 1) < [0.1, 0.7, 0.7]).all()


def test_values_that_stop_at_a_round_number_do_not_pass_it(random):
    real = pd.DataFrame(
        {"share": random.beta(0.5, 0.5, ROWS), "marks": 100 * random.beta(8, 1, ROWS)}
    )
    made = [fit(real.round(3), 1).sample(ROWS, seed=0) for _ in range(5)]
    assert np.median([(each > [1, 100]).sum() for each in made], axis=0).tolist() == [0, 0]


@pytest.mark.parametrize("cell", [3, -3])
def test_one_unlucky_count_puts_no_rows_far_away(cell, random, monkeypatch):
    count, grids = PrivateTable.count, []

    def unlucky(table, partition, cost):
        noisy = count(table, partition, cost)
        if partition.size > 120 and not grids:
            grids.append(partition)
            noisy.values[cell] = 6 * noisy.sigma
        return noisy

    monkeypatch.setattr(PrivateTable, "count", unlucky)
    assert errors(random.lognormal(5, 0.7, ROWS).round(2), 2)[0] < 0.05
    assert grids


def test_a_heavy_tail_is_given_more_of_the_budget(random):
    light, heavy = (
        fit({"cost": random.lognormal(7, spread, ROWS).round()}, 1).receipt.stages[1].share
        for spread in (0.3, 1.5)
    )
    assert light + 0.02 < heavy < light + 0.05


def test_the_receipt_knows_how_uncertain_each_mean_is(random):
    real = pd.DataFrame(
        {f"{name} {at}": FAMILIES[name](random) for name in FAMILIES for at in "ab"}
    )
    synthesizer = fit(real, 3)
    wrong = synthesizer.sample(50_000, seed=0).mean() - real.mean()
    z = wrong.abs() / [column.mean_error for column in synthesizer.receipt.columns]
    assert 0.1 < z.median() < 1  # training narrows it, most of all for unrelated columns
    assert z.max() < 4


def test_an_uncertain_mean_gets_a_note(random):
    real = {"cost": random.lognormal(5, 1.5, 300).round()}
    bounds = schema(field("cost", "number", minimum=0, maximum=50_000))
    assert "Its mean is uncertain" in notes(fit(real, 0.15, schema=bounds))
    assert not notes(fit(real, 100, schema=bounds))


def test_values_past_a_bound_are_owned_up_to():
    real = {"age": list(range(-10, 190)) * 50}
    synthesizer = fit(real, 10, schema=schema(field("age", "integer", minimum=0, maximum=149)))
    assert synthesizer.receipt.columns[0].beyond == pytest.approx((0.05, 0.2), abs=0.003)
    assert "About 5% of its values lie below its minimum" in notes(synthesizer)
    assert "About 20% of its values lie above its maximum" in notes(synthesizer)
    assert (synthesizer.sample(4000, seed=0).age == 149).mean() == pytest.approx(0.205, abs=0.01)


def test_rows_too_few_to_place_count_as_beyond_the_end(random):
    far = 10 ** random.uniform(6, 15, 60)
    fits = [
        fit({"size": np.append(random.normal(50, 5, 5940), far).round()}, 0.7) for _ in range(9)
    ]
    lost = 0.01 - np.mean([each.sample(20_000, seed=0)["size"] > 100 for each in fits])
    assert lost > 0.005
    beyond = np.mean([each.receipt.columns[0].beyond for each in fits], axis=0)
    assert beyond == pytest.approx([0, lost], abs=0.004)


@pytest.mark.parametrize("usual", ["no", 7])
def test_a_column_that_comes_back_constant_gets_a_note(usual):
    synthesizer = fit({"value": [usual] * 3000 + [usual * 2] * 2}, 1)
    assert synthesizer.sample(4000, seed=0).value.nunique() == 1
    assert "It came back constant" in notes(synthesizer)
