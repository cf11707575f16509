"""PATE's data-dependent bound (Papernot et al. 2017), for research only.

Its value is a function of the teachers' unnoised votes, so it is itself private. Never stop
training on it, charge it or publish it. Nothing else in the toolkit imports this module.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit

from accounting.gdp import Floats, require_delta
from accounting.moments import vote_log_moments


def log_flip_probability(inverse_scale: float, gaps: ArrayLike) -> Floats:
    """ln q, where q = (2 + λg)/(4·exp(λg)) is the probability that noise overturns a gap of g."""
    scaled = inverse_scale * np.abs(np.asarray(gaps, dtype=np.float64))
    return np.asarray(np.log((2 + scaled) / 4) - scaled)


def data_dependent_log_moments(inverse_scale: float, gaps: ArrayLike, orders: Floats) -> Floats:
    """α(l) of a series of votes: the sum of min(a(l), b(l)), or of a(l) where b does not hold.

    b(l) = ln[(1−q)·((1−q)/(1 − q·e^2λ))^l + q·e^2λl], which needs q ≤ 1/(e^2λ + 1).
    """
    epsilon = 2 * inverse_scale
    independent = vote_log_moments(inverse_scale, orders)
    log_q = log_flip_probability(inverse_scale, gaps).ravel()
    holds = log_q <= log_expit(-epsilon)
    log_q = log_q[holds, np.newaxis]
    log_kept = np.log1p(-np.exp(log_q))
    dependent = np.logaddexp(
        log_kept + orders * (log_kept - np.log1p(-np.exp(log_q + epsilon))),
        log_q + epsilon * orders,
    )
    return np.asarray(np.minimum(dependent, independent).sum(axis=0) + (~holds).sum() * independent)


def data_dependent_epsilon(
    inverse_scale: float, gaps: ArrayLike, delta: float, max_order: int = 100
) -> float:
    """min over l ≤ `max_order` of (α(l) + ln(1/δ))/l, which is never under ln(1/δ)/`max_order`."""
    require_delta(delta)
    orders = np.arange(1.0, max_order + 1)
    log_moments = data_dependent_log_moments(inverse_scale, gaps, orders)
    return float(((log_moments - math.log(delta)) / orders).min())
