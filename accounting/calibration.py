"""What a budget buys: the schedule that a given μ and sliver pay for."""

import math

from accounting.costs import Curve, cost
from accounting.events import LaplaceVotes, SubsampledGaussian
from accounting.search import last_safe

UNLIMITED_VOTES = 10**12


def affordable_votes(inverse_scale: float, mu: float, sliver: float) -> int:
    """The most Laplace votes whose moments-accountant curve μ covers, to within `sliver`.

    `cost` covers a curve that is nowhere higher, so it never charges them more than μ².
    An infinite μ buys `UNLIMITED_VOTES`.
    """
    if not 0 < inverse_scale < math.inf:
        raise ValueError(f"inverse_scale must be positive and finite, not {inverse_scale}")
    if not 0 < sliver < 1:
        raise ValueError(f"the moments accountant needs a sliver between 0 and 1, not {sliver}")
    _require_budget(mu)
    if mu == math.inf:
        return UNLIMITED_VOTES
    covered: dict[int, bool] = {}

    def is_affordable(votes: float) -> bool:
        if (count := int(votes)) not in covered:
            curve = Curve.from_moments(LaplaceVotes(inverse_scale, count), sliver)
            covered[count] = curve.is_covered_by(mu * (1 - 1e-6))  # room for `cost`'s own search
        return covered[count]

    return int(last_safe(is_affordable, safe=0.5, unsafe=UNLIMITED_VOTES))


def calibrate_noise(sampling_rate: float, steps: int, mu: float, sliver: float) -> float:
    """The least noise multiplier, to 0.1%, at which a DP-SGD schedule costs at most μ²."""
    _require_budget(mu)
    if mu == math.inf or steps == 0:
        return 0.0

    def is_affordable(noise_multiplier: float) -> bool:
        schedule = SubsampledGaussian(noise_multiplier, sampling_rate, steps)
        return cost(schedule, sliver).mu_squared <= mu * mu

    unsampled = math.sqrt(steps) / mu * (1 + 1e-12)
    return last_safe(is_affordable, safe=unsampled, unsafe=unsampled * 1e-6, tolerance=1e-3)


def _require_budget(mu: float) -> None:
    if not mu > 0:
        raise ValueError(f"mu must be positive, not {mu}")
