"""Each query draws the noise that it was charged for, and no one can draw it again."""

import math
import random

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from accounting import Cost, LaplaceVotes
from dpsynth import Synthesizer
from dpsynth.private import noise
from dpsynth.private.expressions import Apply, GroupSize, Labels, Ranges, Text
from dpsynth.private.teachers import QuadraticVotes
from dpsynth.private.vectors import Stacked
from tests.guarantee.methods import METHODS
from tests.guarantee.replay import fingerprint, record
from tests.guarantee.tables import Table, bins, door, patients

DRAWS = 40_000
LABELS = [f"label {number}" for number in range(DRAWS)]


def assert_normal(draws, sigma):
    """By the DKW inequality the right scale fails with a chance below 1e-15.

    A scale that is 30% off lies 0.06 or more away, and rounding accounts for 0.01 at most.
    """
    assert len(draws) >= DRAWS
    distance = {off: stats.kstest(draws / (off * sigma), "norm").statistic for off in (0.7, 1, 1.3)}
    assert distance[1] < 0.035 < min(distance[0.7], distance[1.3])
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 0.04


@pytest.mark.parametrize("max_rows", [1, 4])
def test_counts(max_rows):
    table = door({"who": ["a"], "x": [None]}, person="who", max_rows=max_rows)
    noisy = table.count(Labels("x", tuple(LABELS)), 1 / 50**2)
    assert table.spent.mu_squared == pytest.approx(1 / 50**2)
    assert noisy.sigma == pytest.approx(50 * max_rows)
    assert_normal(noisy.values[2:], 50 * max_rows)
    assert (noisy.values == np.rint(noisy.values)).all()


def test_counts_of_people_do_not_pay_for_their_rows():
    table = door({"who": ["a"]}, person="who", max_rows=4)
    noisy = table.capped(1).count(Ranges(GroupSize(), np.arange(2, DRAWS + 2)), 1 / 50**2)
    assert table.spent.mu_squared == pytest.approx(1 / 50**2)
    assert_normal(noisy.values[2:], 50)


def test_sums():
    table = door({"x": ["a"]})
    silent = QuadraticVotes([bins("x", "ab")], np.zeros((2, DRAWS)))
    noisy = table.sum(silent, 5, 1 / 3**2).over(5)
    assert table.spent.mu_squared == pytest.approx(1 / 3**2)
    assert noisy.sigma == pytest.approx(3, rel=0.002)
    assert_normal(noisy.values, 3)


def test_l1_errors():
    table, nothing = door({"x": ["a"]}), Stacked([Apply("absolute", 0)])
    draws = [table.l1_error(nothing, np.zeros(1), 5, 1 / 3**2).values[0] for _ in range(2000)]
    assert table.spent.mu_squared == pytest.approx(2000 / 3**2)
    assert np.std(draws) == pytest.approx(15, rel=0.1)  # six standard errors


@pytest.mark.parametrize("max_rows", [1, 4])
def test_keys(max_rows):
    """Each key is so common that the threshold cuts none of the noise off."""
    table = door({"x": np.repeat([f"key {n}" for n in range(200)], 500)}, max_rows=max_rows)
    cost = Cost((max_rows / 30) ** 2, 1e-3)
    answers = [table.keys(Text("x"), cost) for _ in range(DRAWS // 200)]
    assert table.spent.mu_squared == pytest.approx(len(answers) * cost.mu_squared)
    assert table.spent.delta == pytest.approx(len(answers) * cost.delta)
    assert_normal(np.concatenate([list(answer.counts.values()) for answer in answers]) - 500, 30)


def test_the_noisy_max_adds_laplace_noise_of_scale_one_over_lambda_to_both_tallies():
    """With no real rows, all 30 teachers say "fake", so only the noise can say "real"."""
    teachers = door({"x": []}).start_pate([bins("x", "ab")], 30, LaplaceVotes(0.05, 100_000))
    upsets = teachers.vote(np.zeros((1, 1), int), np.zeros((100_000, 1), int)).mean()

    def fits(chance):  # by Hoeffding's inequality, the right chance fails once in 1e19
        return abs(upsets - chance) < 0.015

    def with_two_draws(scale):
        return (2 + 30 / scale) / (4 * math.exp(30 / scale))

    assert fits(with_two_draws(20))
    assert not any(fits(with_two_draws(scale)) for scale in (0.7 * 20, 1.3 * 20, 0.05))
    assert not fits(stats.laplace.sf(30, scale=20))  # one draw, accounted as two


def seed_everything():
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_two_fits_share_no_noise_whatever_is_seeded(method):
    table, fits = Table.of(patients(1500)), []
    for _ in range(2):
        seed_everything()
        releases = record(table, method=method).of("count", "sum")
        draws = [(r.answer - r.exact).ravel() for r in releases]
        fits.append({fingerprint(each)[2] for each in draws if np.count_nonzero(each) >= 10})
    assert len(fits[0]) >= 3
    assert not fits[0] & fits[1]


def test_the_seed_of_a_sample_does_not_seed_the_fit():
    frame = pd.DataFrame(patients(1500))
    first, second = (
        Synthesizer(epsilon=1, **METHODS["marginal"]).fit(frame).sample(500, seed=0)
        for _ in range(2)
    )
    assert not first.equals(second)


def test_coins_are_uniform_and_never_repeat():
    tosses = []
    for _ in range(2):
        seed_everything()
        tosses.append(noise.coins(DRAWS))
    assert stats.kstest(tosses[0], "uniform").statistic < 0.02
    assert (tosses[0] != tosses[1]).all()
