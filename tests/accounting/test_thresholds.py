import math

import numpy as np
import pytest
from scipy.stats import binom, norm

from accounting import UnknownKeys, cost, gdp_delta, key_threshold

TRIALS = 200_000
FALSE_ALARM = 1e-8  # for each comparison, of which this file makes fewer than a hundred


def releases(rows_by_key, sigma, threshold):
    noise = np.random.default_rng(0).normal(0, sigma, (TRIALS, len(rows_by_key)))
    return (np.array(rows_by_key) + np.rint(noise) >= threshold).any(axis=1).sum()


@pytest.mark.parametrize("sigma", [0.3, 1, 8])
@pytest.mark.parametrize("rows_by_key", [[1], [4], [3, 1], [2, 2], [1, 1, 1, 1]])
def test_a_lone_key_is_rarely_released(rows_by_key, sigma):
    threshold = key_threshold(sigma, 0.05, max_rows=sum(rows_by_key))
    assert releases(rows_by_key, sigma, threshold) <= binom.isf(FALSE_ALARM, TRIALS, 0.05)


@pytest.mark.parametrize(("rows_by_key", "sigma"), [([1], 1), ([4], 1), ([1, 1, 1, 1], 8)])
def test_one_less_would_release_too_many(rows_by_key, sigma):
    threshold = key_threshold(sigma, 0.05, max_rows=sum(rows_by_key))
    assert releases(rows_by_key, sigma, threshold - 1) > binom.isf(FALSE_ALARM, TRIALS, 0.05)


@pytest.mark.parametrize("shared_rows", [0, 1, 2])
def test_the_cost_covers_adding_and_removing(shared_rows):
    """Exactly, for a person with two rows between a key that five others hold and a lone key."""
    sigma, delta = 2, 0.2
    threshold = key_threshold(sigma, delta, max_rows=2)

    def outputs(rows):  # withheld, then each count that can be released
        if rows == 0:
            return np.eye(61)[0]
        return np.diff(norm.cdf(threshold - 0.5 + np.arange(61), rows, sigma), prepend=0)

    without = np.outer(outputs(5), outputs(0))
    with_person = np.outer(outputs(5 + shared_rows), outputs(2 - shared_rows))
    charged = cost(UnknownKeys(sigma / 2, delta))
    for epsilon in np.linspace(0, 8, 33):
        bound = gdp_delta(math.sqrt(charged.mu_squared), epsilon) + charged.delta
        for p, q in ((with_person, without), (without, with_person)):
            assert (p - math.exp(epsilon) * q).clip(0).sum() <= bound


def test_without_noise_a_key_needs_more_rows_than_one_person_has():
    assert key_threshold(0, 1e-9, max_rows=3) == 4
