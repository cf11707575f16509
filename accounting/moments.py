"""The moments accountant (Abadi et al. 2016).

α(l) bounds ln E[exp(l·loss)] in both directions, and adds up over events. Moment l is Rényi order
l + 1. Nothing here is discretised or convolved, so it holds wherever the PRV accountant gives out.
"""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from scipy.special import gammaln

from accounting.events import (
    Event,
    LaplaceVotes,
    Selection,
    SubsampledGaussian,
    UnknownKeys,
    stepwise_mu_squared,
)
from accounting.gdp import Floats, require_delta

# The best order is near 2·ln(1/δ)/ε for a small ε, and near √(ln(1/δ)/ε) for a large one.
ORDERS = np.geomspace(1e-3, 1e7, 461)

# δ(ε) ≤ exp(α(l) − lε)·l^l/(l+1)^(l+1) (Canonne, Kamath and Steinke 2020). The plain tail bound
# lacks the last factor, so it says δ(0) ≤ 1, which no μ covers.
_LOG_CONVERSION = -ORDERS * np.log1p(1 / ORDERS) - np.log1p(ORDERS)


def moments_epsilon(events: Iterable[Event], delta: float) -> float:
    """An upper bound on the ε of all `events` together, independent of Gaussian DP and PRVs."""
    require_delta(delta)
    events = list(events)
    delta -= threshold_delta(events)
    if delta <= 0:
        return math.inf
    epsilons = (log_moments(events) + _LOG_CONVERSION - math.log(delta)) / ORDERS
    return max(0.0, float(epsilons.min()))


def moments_log_delta(event: SubsampledGaussian | LaplaceVotes, epsilons: Floats) -> Floats:
    """An upper bound on a schedule's ln δ(ε) at each of `epsilons`."""
    by_order = log_moments([event]) + _LOG_CONVERSION - np.outer(epsilons, ORDERS)
    return np.asarray(by_order.min(axis=1, initial=0.0))


def threshold_delta(events: Iterable[Event]) -> float:
    """The chance that `events` release a key that one person alone holds."""
    return math.fsum(event.delta for event in events if isinstance(event, UnknownKeys))


def log_moments(events: Iterable[Event]) -> Floats:
    """α(l) at each of `ORDERS`."""
    total = np.zeros_like(ORDERS)
    for event in events:
        match event:
            case SubsampledGaussian(noise_multiplier, sampling_rate, count):
                each = _subsampled_gaussian(noise_multiplier, sampling_rate)
            case LaplaceVotes(inverse_scale, count):
                each = vote_log_moments(inverse_scale, ORDERS)
            case Selection(epsilon, count):  # Hoeffding's lemma, for a loss of range ε
                each = np.minimum(epsilon * epsilon / 8 * ORDERS * (ORDERS + 1), epsilon * ORDERS)
            case _:
                each, count = _gaussian(stepwise_mu_squared(event)), 1
        if count:
            total += count * each
    return total


def vote_log_moments(inverse_scale: float, orders: Floats) -> Floats:
    """The data-independent a(l) = min(2λ²·l(l+1), 2λ·l) of one Laplace vote."""
    return 2 * inverse_scale * orders * np.minimum(inverse_scale * (orders + 1), 1)


def _gaussian(mu_squared: float) -> Floats:
    return mu_squared / 2 * ORDERS * (ORDERS + 1)


@lru_cache(maxsize=64)
def _subsampled_gaussian(noise_multiplier: float, sampling_rate: float) -> Floats:
    """Exact at some whole orders; α is convex, so its chords bound it in between."""
    mu_squared = stepwise_mu_squared(SubsampledGaussian(noise_multiplier, sampling_rate, 1))
    if sampling_rate == 1 or mu_squared in (0, math.inf):
        return _gaussian(mu_squared)
    knots = np.unique(np.geomspace(1, 2**15, 100).round())
    exact = [_subsampled_moment(mu_squared, sampling_rate, int(order)) for order in knots]
    chords = np.interp(ORDERS, [0, *knots], [0, *exact], right=math.inf)
    return np.minimum(chords, _gaussian(mu_squared))


def _subsampled_moment(mu_squared: float, rate: float, order: int) -> float:
    """ln E[exp(K(K−1)μ²/2)] for K ~ Binomial(l + 1, q) (Mironov, Talwar and Zhang 2019).

    Summing the excess over 1 keeps the digits of a tiny moment, which many steps then multiply.
    """
    trials = order + 1
    k = np.arange(2.0, trials + 1)
    log_choose = gammaln(trials + 1) - gammaln(k + 1) - gammaln(trials - k + 1)
    log_binomial = log_choose + k * math.log(rate) + (trials - k) * math.log1p(-rate)
    exponent = k * (k - 1) * mu_squared / 2
    terms = log_binomial + exponent + np.log(-np.expm1(-exponent))
    log_excess = terms.max() + np.log(np.exp(terms - terms.max()).sum())
    return float(np.logaddexp(0, log_excess))
