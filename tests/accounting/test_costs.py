import math
import subprocess
import sys

import numpy as np
import pytest
from scipy.stats import binom, foldnorm, norm

from accounting import (
    Cost,
    Gaussian,
    LaplaceVotes,
    Selection,
    SubsampledGaussian,
    UnknownKeys,
    affordable_votes,
    calibrate_noise,
    cost,
    fit_mu,
    gdp_delta,
    gdp_epsilon,
    moments_epsilon,
    prv_epsilon,
)
from accounting.costs import Curve


def exact_vote_delta(votes, epsilon):
    k = np.arange(votes.count + 1)
    each = 2 * votes.inverse_scale
    chances = binom.pmf(k, votes.count, 1 / (1 + math.exp(-each)))
    return float(chances @ -np.expm1(np.minimum(epsilon - (2 * k - votes.count) * each, 0)))


def test_costs_add_up():
    total = cost(Gaussian(2, count=3), slack=1e-9) + cost(UnknownKeys(4, 1e-9))
    assert total == Cost(3 / 4 + 1 / 16, 1e-9)


@pytest.mark.parametrize(
    "event",
    [Gaussian(0), SubsampledGaussian(0, 0.1, 5), LaplaceVotes(math.inf, 1), Selection(math.inf)],
)
def test_no_noise_costs_everything(event):
    assert cost(event, 1e-9).mu_squared == math.inf
    assert moments_epsilon([event], 1e-6) == prv_epsilon([event], 1e-6) == math.inf


@pytest.mark.parametrize(
    "event", [Gaussian(0, 0), SubsampledGaussian(1, 0.1, 0), LaplaceVotes(1, 0), Selection(0)]
)
def test_no_answers_cost_nothing(event):
    assert cost(event, 1e-9).mu_squared == prv_epsilon([event], 1e-9) == 0


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (Gaussian, (math.nan,)),
        (Gaussian, (1, -1)),
        (SubsampledGaussian, (1, 1.5, 1)),
        (LaplaceVotes, (-1, 1)),
        (Selection, (-1,)),
        (UnknownKeys, (1, -1e-9)),
    ],
)
def test_an_event_that_would_refund_or_poison_a_total_is_refused(kind, fields):
    with pytest.raises(ValueError, match="must"):
        kind(*fields)


@pytest.mark.parametrize("slack", [0, 1e-40, 1e-15, 1e-9])
@pytest.mark.parametrize(
    "votes", [LaplaceVotes(1e-3, 6000), LaplaceVotes(0.3, 1), LaplaceVotes(2, 10)]
)
def test_the_cost_of_votes_covers_their_exact_curve(votes, slack):
    mu = math.sqrt(cost(votes, slack).mu_squared)
    for epsilon in np.linspace(0, gdp_epsilon(mu, 1e-45), 200):
        assert exact_vote_delta(votes, epsilon) <= gdp_delta(mu, epsilon) + slack


def hockey_stick(p, q, epsilon):
    return max(float((a - math.exp(epsilon) * b).clip(0).sum()) for a, b in ((p, q), (q, p)))


def worst_pair(mu, slack):
    """A binned Gaussian pair in which the outcomes that say least, of chance `slack`, are
    replaced by ones that give the person away. Its δ(ε) touches δ_μ(ε) + slack.
    """
    least = foldnorm.ppf(slack, mu / 2)
    edges = np.r_[least + np.linspace(0, 5, 30), np.inf]
    high, low = (np.diff(norm.cdf(edges, mean)) for mean in (mu / 2, -mu / 2))
    p = np.r_[0, low[::-1], high, slack]
    assert p.sum() == pytest.approx(1)
    return p, p[::-1]


@pytest.mark.parametrize(("mu", "slack"), [(0.5, 0.01), (1, 0.2), (2, 0.1)])
def test_costs_compose_without_the_stronger_premise(mu, slack):
    """Exactly, with the second and third costs chosen after seeing the first answer."""
    p, q = worst_pair(mu, slack)
    assert hockey_stick(p, q, 0) > slack + (1 - slack) * gdp_delta(mu, 0)

    def two_more(share):
        first, second = (worst_pair(mu * s**0.5, slack * (1 - s)) for s in (share, 1 - share))
        return np.array([np.outer(a, b).ravel() for a, b in zip(first, second, strict=True)])

    later = np.array([two_more(0.5 if a > b else 0.1) for a, b in zip(p, q, strict=True)])
    whole = p[:, None] * later[:, 0], q[:, None] * later[:, 1]
    total = Cost(mu**2, slack) + Cost(mu**2, slack)
    for epsilon in np.linspace(0, 12, 49):
        assert hockey_stick(p, q, epsilon) <= gdp_delta(mu, epsilon) + slack + 1e-12
        bound = gdp_delta(math.sqrt(total.mu_squared), epsilon) + total.delta
        assert hockey_stick(*whole, epsilon) <= bound
    assert hockey_stick(*whole, 30) > 0.85 * total.delta  # so both slacks are needed


def test_ten_pure_releases_of_four_total_forty():
    assert prv_epsilon([LaplaceVotes(2, 10)], 1e-6) == pytest.approx(40, abs=1e-3)


def test_the_square_root_of_twice_rho_would_not_cover_a_vote():
    vote = LaplaceVotes(0.05, 1)
    assert exact_vote_delta(vote, 0) > gdp_delta(vote.epsilon_per_vote, 0) + 1e-9
    assert not Curve.from_moments(vote, 1e-9).is_covered_by(vote.epsilon_per_vote)


def test_a_slack_too_small_for_prv_costs_only_a_little_more():
    schedule = SubsampledGaussian(4, 0.02, 1000)
    usual, tiny = (cost(schedule, slack).mu_squared for slack in (1e-9, 1e-18))
    assert usual < tiny < 1.15 * usual


@pytest.mark.parametrize(
    ("inverse_scale", "epsilon", "slack"),
    [(1e-3, 1, 1e-9), (1e-3, 0.01, 1e-9), (1e-5, 10, 1e-20), (0.5, 1, 1e-9), (0.1, 1000, 1e-9)],
)
def test_affordable_votes_are_the_most_that_moments_allow(inverse_scale, epsilon, slack):
    mu = fit_mu(epsilon, 1e-6)
    count = affordable_votes(inverse_scale, mu, slack)
    assert cost(LaplaceVotes(inverse_scale, count), slack).mu_squared <= mu**2
    assert moments_epsilon([LaplaceVotes(inverse_scale, count)], 1e-6) <= epsilon
    too_many = LaplaceVotes(inverse_scale, int(count * 1.00001) + 1)
    assert not Curve.from_moments(too_many, slack).is_covered_by(mu)


@pytest.mark.parametrize(
    ("rate", "steps", "epsilon"), [(0.02, 1000, 1), (0.5, 100, 0.01), (1, 9, 30)]
)
def test_calibrated_noise_is_enough_and_no_more(rate, steps, epsilon):
    mu = fit_mu(epsilon, 1e-6)
    noise = calibrate_noise(rate, steps, mu, 1e-9)
    assert cost(SubsampledGaussian(noise, rate, steps), 1e-9).mu_squared <= mu**2
    assert cost(SubsampledGaussian(noise * 0.995, rate, steps), 1e-9).mu_squared > mu**2


@pytest.mark.parametrize("epsilon", [1e-4, 1, 1e6])
def test_the_orders_suit_tiny_and_huge_budgets(epsilon):
    event = Gaussian(1 / fit_mu(epsilon, 1e-6))
    tight = prv_epsilon([event], 9e-7)
    assert tight == pytest.approx(epsilon)
    assert tight < moments_epsilon([event], 9e-7) < 1.4 * tight


def test_unknown_keys_take_their_delta_off_the_top():
    for accountant in (moments_epsilon, prv_epsilon):
        assert accountant([UnknownKeys(5, 5e-7)], 1e-6) == accountant([Gaussian(5)], 5e-7)
        assert accountant([UnknownKeys(5, 1e-6)], 1e-6) == math.inf


def test_a_fit_without_dp_sgd_imports_nothing_slow(tmp_path):
    script = """
import sys
from accounting import *
Ledger(sys.argv[1]).charge(columns=["a"], epsilon=1, delta=1e-6, unit="row", method="m")
events = [Gaussian(9), Selection(0.1), UnknownKeys(9, 1e-9)]
moments_epsilon(events, 1e-6), prv_epsilon(events, 1e-6), cost(LaplaceVotes(0.01, 99), 1e-9)
print(*sys.modules)
"""
    command = [sys.executable, "-c", script, tmp_path / "ledger"]
    modules = set(subprocess.check_output(command, text=True).split())
    slow = {"torch", "pandas", "prv_accountant", "scipy.optimize", "scipy.signal", "scipy.stats"}
    assert not modules & {*slow, "accounting.data_dependent"}
