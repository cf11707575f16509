"""The accounting faults found in public PATE-GANs (Ganev et al., arXiv 2406.13985)."""

import math

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import laplace

from accounting import LaplaceVotes, cost, paper_votes
from accounting.data_dependent import (
    data_dependent_epsilon,
    data_dependent_log_moments,
    log_flip_probability,
)
from accounting.moments import vote_log_moments

ORDERS = np.arange(1.0, 33)


def flip_probability(scale, gap):
    """By integration: the chance that the difference of two Laplace draws exceeds `gap`."""

    def density(x):
        return laplace.pdf(x, scale=scale) * laplace.sf(gap + x, scale=scale)

    return quad(density, -gap - 50 * scale, 50 * scale, points=[-gap, 0], epsabs=0)[0]


def test_the_papers_check_value():
    assert paper_votes(1e-3, 1, 1e-5) == 10_405


def test_a_small_budget_reaches_the_high_orders_it_needs():
    assert paper_votes(1e-5, 0.01, 1e-5) == pytest.approx(10_850, rel=0.01)


def test_the_noise_scale_is_one_over_lambda():
    chance = math.exp(log_flip_probability(0.1, 30))
    assert chance == pytest.approx(flip_probability(scale=1 / 0.1, gap=30))
    assert (
        cost(LaplaceVotes(0.01, 10), 1e-9).mu_squared < cost(LaplaceVotes(0.1, 10), 1e-9).mu_squared
    )


def test_a_vote_is_two_lambda_dp_not_lambda_dp():
    """One teacher's change of mind moves the gap by two."""
    loss = float(log_flip_probability(0.1, 1000) - log_flip_probability(0.1, 1002))
    assert 0.99 * 0.2 < loss <= LaplaceVotes(0.1, 1).epsilon_per_vote


def test_b_has_its_bracket_and_its_logarithm():
    q = 7 / (4 * math.exp(5))  # λ = 0.1, gap 50
    inside = (1 - q) * ((1 - q) / (1 - q * math.exp(0.2))) ** ORDERS + q * np.exp(0.2 * ORDERS)
    assert data_dependent_log_moments(0.1, [50], ORDERS) == pytest.approx(np.log(inside))


@pytest.mark.parametrize("inverse_scale", [0.01, 0.2, 1.5])
def test_the_bounds_hold_for_the_real_noisy_max(inverse_scale):
    def log_chances(gap):
        log_q = float(log_flip_probability(inverse_scale, gap))
        return np.array([math.log1p(-math.exp(log_q)), log_q])[:: 1 if gap >= 0 else -1]

    for gap in (0, 1, 2, 3, 10, 40, 700):
        bound = data_dependent_log_moments(inverse_scale, [gap], ORDERS)
        assert all(bound <= vote_log_moments(inverse_scale, ORDERS))
        for neighbour in (gap - 2, gap + 2):
            p, q = log_chances(gap), log_chances(neighbour)
            exact = np.logaddexp.reduce(p + np.outer(ORDERS, p - q), axis=1)
            assert all(exact <= bound + 1e-12)


@pytest.mark.parametrize(("inverse_scale", "gap"), [(0.1, 0), (0.1, 1), (1, 2), (3, 1)])
def test_b_is_not_used_outside_its_range(inverse_scale, gap):
    assert math.exp(log_flip_probability(inverse_scale, gap)) > 1 / (
        math.exp(2 * inverse_scale) + 1
    )
    bound = data_dependent_log_moments(inverse_scale, [gap], ORDERS)
    assert bound == pytest.approx(vote_log_moments(inverse_scale, ORDERS))


def test_at_the_usual_lambda_only_a_gap_of_thousands_helps():
    epsilons = [data_dependent_epsilon(1e-3, [gap] * 10_405, 1e-5) for gap in (10, 4000, 6000)]
    assert epsilons[0] == pytest.approx(epsilons[1]) == pytest.approx(1, abs=1e-4)
    assert epsilons[2] < 0.9
