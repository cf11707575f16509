"""Gaussian differential privacy: between μ and (ε, δ).

μ-GDP means that telling neighbouring tables apart is as hard as telling N(0, 1) from N(μ, 1).
Every scalar function here rounds towards more privacy loss, or less budget.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import erfcx, erfinv, log_expit, log_ndtr, ndtri_exp

Floats: TypeAlias = NDArray[np.float64]
DEFAULT_DELTA = 1e-6
CURVE_SHARE = 0.9
"""The share of δ that goes to the Gaussian curve. The rest pays for δ slack."""
_ROUNDING = 1e-14  # generous for a few float64 operations and special functions
TINY, HUGE = 1e-150, 1e150


def log_delta_curve(mu: float, epsilons: Floats | float, rounding: float = 0.0) -> Floats:
    """ln δ(ε), where δ(ε) = Φ(μ/2 − ε/μ) − e^ε·Φ(−μ/2 − ε/μ).

    The ratio of the two terms is a ratio of scaled error functions, in which e^ε cancels exactly.
    `rounding` pushes both subtractions upwards by that relative error.
    """
    upper = mu / 2 * (1 + rounding) - epsilons / mu * (1 - rounding)
    ratio = erfcx((mu - upper) / math.sqrt(2)) / erfcx(-upper / math.sqrt(2))
    with np.errstate(divide="ignore"):
        return np.asarray(log_ndtr(upper) + np.log1p(-np.minimum(ratio * (1 - rounding), 1)))


def gdp_delta(mu: float, epsilon: float) -> float:
    """The least δ for which μ-GDP is (ε, δ)-DP."""
    if not (mu >= 0 and epsilon >= 0):
        raise ValueError(f"mu and epsilon must be zero or more, not {mu} and {epsilon}")
    if mu == 0 or epsilon == math.inf:
        return 0.0
    if mu == math.inf:
        return 1.0
    if epsilon / mu - mu / 2 > 40 + mu * _ROUNDING:  # δ is below the smallest float
        return 0.0
    return min(1.0, math.exp(log_delta_curve(mu, epsilon, _ROUNDING)) * (1 + 100 * _ROUNDING))


def gdp_epsilon(mu: float, delta: float) -> float:
    """The least ε for which μ-GDP is (ε, δ)-DP."""
    require_delta(delta)
    if gdp_delta(mu, 0.0) <= delta:
        return 0.0
    if gdp_delta(mu, HUGE) > delta:
        return math.inf
    return last_safe(lambda epsilon: gdp_delta(mu, epsilon) <= delta, safe=HUGE, unsafe=TINY)


def gdp_mu(epsilon: float, delta: float) -> float:
    """The largest μ for which μ-GDP is (ε, δ)-DP."""
    require_delta(delta)
    if epsilon == math.inf:
        return math.inf
    if gdp_delta(TINY, epsilon) > delta:
        return 0.0
    return last_safe(lambda mu: gdp_delta(mu, epsilon) <= delta, safe=TINY, unsafe=HUGE)


def fit_mu(epsilon: float, delta: float) -> float:
    """The μ that an (ε, δ) fit may spend, with a tenth of δ set aside for δ slack."""
    require_delta(delta)
    return gdp_mu(epsilon, CURVE_SHARE * delta)


def fit_epsilon(mu: float, delta: float) -> float:
    """The inverse of `fit_mu`."""
    require_delta(delta)
    return gdp_epsilon(mu, CURVE_SHARE * delta)


def selection_mu(epsilon: float) -> float:
    """The exponential mechanism's cost, 2·Φ⁻¹(logistic(ε/2)).

    Its privacy loss spans an interval of width ε, not 2ε, so it costs what (ε/2)-DP does.
    """
    if epsilon < 1:  # each form keeps its digits where the other loses them
        mu = 2 * math.sqrt(2) * erfinv(math.tanh(epsilon / 4))
    else:
        mu = -2 * ndtri_exp(log_expit(-epsilon / 2))
    return float(mu) * (1 + 100 * _ROUNDING)


def require_delta(delta: float) -> None:
    """Raise `ValueError` unless 0 < δ < 1."""
    if not 0 < delta < 1:
        raise ValueError(f"delta must lie strictly between 0 and 1, not {delta}")


def last_safe(
    is_safe: Callable[[float], bool], *, safe: float, unsafe: float, tolerance: float = 1e-13
) -> float:
    """The value nearest to `unsafe` that passes `is_safe`, to within a relative `tolerance`.

    The answer is a value that passed, or `safe` itself, so it errs on the safe side even where
    rounding makes `is_safe` flicker. Bisecting the logarithm makes a vast bracket cheap.
    """
    while abs(safe - unsafe) > tolerance * min(safe, unsafe):
        middle = math.sqrt(safe) * math.sqrt(unsafe)
        if is_safe(middle):
            safe = middle
        else:
            unsafe = middle
    return safe
