"""No accountant reports less than dp-accounting's optimistic bound, or much more than it need."""

import math

import numpy as np
import pytest
from dp_accounting import dp_event, rdp
from dp_accounting.pld import privacy_loss_distribution as pld
from scipy.stats import binom

from accounting import (
    Gaussian,
    LaplaceVotes,
    Selection,
    SubsampledGaussian,
    cost,
    gdp_delta,
    gdp_epsilon,
    moments_epsilon,
    prv_epsilon,
)

# Where prv-accountant's own grid is wrong, raises or crawls.
HARD_CASES = [
    ([LaplaceVotes(2, 10)], 1e-6),
    ([SubsampledGaussian(0.5, 0.1, 100)], 1e-6),
    ([SubsampledGaussian(1, 0.01, 100)], 1e-15),
    ([SubsampledGaussian(0.3, 0.01, 100)], 1e-6),
    ([SubsampledGaussian(0.2, 0.5, 300)], 1e-6),
    ([SubsampledGaussian(1, 0.001, 10**6)], 1e-6),
    ([SubsampledGaussian(1500, 0.5, 100)], 1e-6),
    ([SubsampledGaussian(3, 1, 50)], 1e-6),
]


def random_case(seed):
    rng = np.random.default_rng(seed)

    def between(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    sgd = SubsampledGaussian(between(0.7, 20), between(0.002, 0.5), int(between(1, 1000)))
    votes = LaplaceVotes(between(1e-3, 0.05), int(between(1, 2000)))
    mix = [sgd, votes, Gaussian(between(2, 50), 3), Selection(between(0.01, 0.5), 4)]
    return [[sgd], [votes], [sgd], mix][seed % 4], between(1e-9, 1e-4)


RANDOM_CASES = [random_case(seed) for seed in range(24)]


def oracle(events, spacing, *, pessimistic):
    """Both directions. A selection stands as (ε/2)-randomised response, which is one."""
    rounding = {"value_discretization_interval": spacing, "pessimistic_estimate": pessimistic}

    def gaussian(sigma, rate=1):
        return pld.from_gaussian_mechanism(
            sigma, sampling_prob=rate, use_connect_dots=pessimistic, **rounding
        )

    def repeat(step, count):
        return step.self_compose(count, tail_mass_truncation=1e-20) if count > 1 else step

    def pure(epsilon, count):
        k = np.arange(count + 1)
        log_p = binom.logpmf(k, count, 1 / (1 + math.exp(-epsilon)))
        return pld.from_two_probability_mass_functions(
            dict(enumerate(log_p[::-1])), dict(enumerate(log_p)), **rounding
        )

    total = pld.identity(**rounding)
    for event in events:
        match event:
            case Gaussian(sigma, count):
                part = gaussian(sigma / math.sqrt(count))
            case SubsampledGaussian(sigma, rate, steps):
                part = repeat(gaussian(sigma, rate), steps)
            case LaplaceVotes(inverse_scale, count):
                part = pure(2 * inverse_scale, count)
            case Selection(epsilon, count):
                part = pure(epsilon / 2, count)
        total = total.compose(part, tail_mass_truncation=0)
    return total


@pytest.mark.parametrize(("events", "delta"), HARD_CASES + RANDOM_CASES)
def test_never_below_the_lower_bound(events, delta):
    tight, loose = prv_epsilon(events, delta), moments_epsilon(events, delta)
    lower = oracle(events, loose / 20_000, pessimistic=False)
    assert lower.get_epsilon_for_delta(delta) <= tight <= loose

    charged = sum(
        (cost(event, delta / 1000) for event in events[1:]), cost(events[0], delta / 1000)
    )
    mu = math.sqrt(charged.mu_squared)
    assert lower.get_epsilon_for_delta(delta) <= gdp_epsilon(mu, delta - charged.delta)
    for epsilon in np.linspace(0, loose, 30):
        oracle_noise = 1e-14
        covered = gdp_delta(mu, epsilon) + charged.delta + oracle_noise
        assert lower.get_delta_for_epsilon(epsilon) <= covered


@pytest.mark.parametrize(("events", "delta"), [case for case in RANDOM_CASES if len(case[0]) == 1])
def test_prv_agrees_with_the_upper_bound(events, delta):
    """The optimistic bound drifts down with every step, so this is the sharper check."""
    tight = prv_epsilon(events, delta)
    upper = oracle(events, tight / 10_000, pessimistic=True).get_epsilon_for_delta(delta)
    assert tight == pytest.approx(upper, rel=2e-3)


@pytest.mark.parametrize("schedule", [(4, 0.02, 1000), (1.2, 0.01, 3000), (30, 0.25, 100)])
def test_a_schedule_costs_the_least_mu_that_covers_it(schedule):
    event, slack = SubsampledGaussian(*schedule), 1e-9
    mu = math.sqrt(cost(event, slack).mu_squared)
    epsilons = np.linspace(0, 7 * mu, 200)
    deltas = oracle([event], mu / 5000, pessimistic=True).get_delta_for_epsilon(epsilons)

    def covers(mu):
        return all(deltas <= [gdp_delta(mu, epsilon) + slack for epsilon in epsilons])

    assert covers(mu)
    assert not covers(mu * 0.995)


@pytest.mark.parametrize("schedule", [(4, 0.02, 1000), (1.2, 0.01, 3000), (30, 1, 10)])
def test_moments_agree_with_the_renyi_accountant(schedule):
    sigma, rate, steps = schedule
    step = dp_event.PoissonSampledDpEvent(rate, dp_event.GaussianDpEvent(sigma))
    theirs = rdp.RdpAccountant(range(2, 128)).compose(step, steps).get_epsilon(1e-6)
    assert moments_epsilon([SubsampledGaussian(*schedule)], 1e-6) == pytest.approx(theirs, rel=0.01)


def test_a_million_steps_agree_with_the_upper_bound():
    """At this length the optimistic bound has drifted to 0, and checks nothing."""
    events = [SubsampledGaussian(1, 0.001, 10**6)]
    upper = oracle(events, 5e-5, pessimistic=True).get_epsilon_for_delta(1e-6)
    assert upper <= prv_epsilon(events, 1e-6) <= 1.01 * upper
