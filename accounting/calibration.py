"""Searches for what a budget buys, and for the ε of a fixed plan.

No charge rests on these. Whatever schedule they propose, a fit is debited its `cost`.
"""

import math
from collections.abc import Iterable
from functools import cache

import numpy as np

from accounting.costs import Curve, cost
from accounting.events import Event, LaplaceVotes, Schedule, SubsampledGaussian, stepwise_mu_squared
from accounting.gdp import HUGE, TINY, gdp_epsilon, last_safe, require_delta, selection_mu
from accounting.moments import ORDERS, moments_epsilon, threshold_delta, vote_log_moments
from accounting.prv import prv_curve

UNLIMITED_VOTES = 10**12


def calibrate_noise(sampling_rate: float, steps: int, mu: float, slack: float) -> float:
    """The least noise multiplier, to 0.1%, at which a DP-SGD schedule costs at most μ²."""
    _require_budget(mu)
    if mu == math.inf or steps == 0:
        return 0.0

    def is_affordable(noise_multiplier: float) -> bool:
        schedule = SubsampledGaussian(noise_multiplier, sampling_rate, steps)
        return cost(schedule, slack).mu_squared <= mu * mu

    unsampled = math.sqrt(steps) / mu * (1 + 1e-12)
    return last_safe(is_affordable, safe=unsampled, unsafe=unsampled * 1e-6, tolerance=1e-3)


def affordable_votes(inverse_scale: float, mu: float, slack: float) -> int:
    """The most Laplace votes whose moments-accountant curve μ covers, to within `slack`.

    `cost` covers a curve that is nowhere higher, so it never charges them more than μ².
    An infinite μ buys `UNLIMITED_VOTES`.
    """
    if not 0 < inverse_scale < math.inf:
        raise ValueError(f"inverse_scale must be positive and finite, not {inverse_scale}")
    if not 0 < slack < 1:
        raise ValueError(f"the moments accountant needs a slack between 0 and 1, not {slack}")
    _require_budget(mu)
    if mu == math.inf:
        return UNLIMITED_VOTES

    @cache
    def is_affordable(votes: int) -> bool:
        curve = Curve.from_moments(LaplaceVotes(inverse_scale, votes), slack)
        return curve.is_covered_by(mu * (1 - 1e-6))  # room for `cost`'s own search

    return int(last_safe(lambda votes: is_affordable(int(votes)), safe=0.5, unsafe=UNLIMITED_VOTES))


def paper_votes(inverse_scale: float, epsilon: float, delta: float) -> int:
    """The votes that PATE-GAN's paper allows: the most with min (α(l) + ln(1/δ))/l ≤ ε.

    This holds at one point of the curve, so the ledger cannot charge it: see `affordable_votes`.
    """
    require_delta(delta)
    orders = np.union1d(np.arange(1.0, 257), np.ceil(ORDERS))
    votes = (orders * epsilon + math.log(delta)) / vote_log_moments(inverse_scale, orders)
    return max(0, math.floor(votes.max()))


def selection_epsilon(mu: float) -> float:
    """The largest ε at which one selection costs at most μ."""
    if not mu >= 0:
        raise ValueError(f"mu must be zero or more, not {mu}")
    if mu in (0, math.inf):
        return mu
    return last_safe(lambda epsilon: selection_mu(epsilon) <= mu, safe=TINY, unsafe=HUGE)


def prv_epsilon(events: Iterable[Event], delta: float) -> float:
    """A tight upper bound on the ε of a sequence of events that was fixed in advance."""
    events = list(events)
    fallback = moments_epsilon(events, delta)
    if fallback in (0, math.inf):
        return fallback
    delta -= threshold_delta(events)
    if not any(isinstance(event, Schedule) and stepwise_mu_squared(event) for event in events):
        return min(fallback, gdp_epsilon(math.sqrt(sum(map(stepwise_mu_squared, events))), delta))
    curve = prv_curve(events, delta)
    return last_safe(
        lambda epsilon: bool(curve(np.array([epsilon]))[0] <= delta), safe=fallback, unsafe=TINY
    )


def _require_budget(mu: float) -> None:
    if not mu > 0:
        raise ValueError(f"mu must be positive, not {mu}")
