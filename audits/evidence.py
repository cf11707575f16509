"""Tests of whether members stand out from held-back people.

Each is exact or conservative when the split was random and the synthetic table ignores it, since
what picks people out is then blind to their membership.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from audits.arrays import Bools, Floats, Ints

CONFIDENCE = 0.95
TOP_SHARES = (0.002, 0.006, 0.02, 0.06, 0.2)
Interval = tuple[float, float]


@dataclass(frozen=True)
class Contrast:
    """How often something holds of members, and of held-back people."""

    members: float
    holdout: float
    excess: Interval
    """Of the first rate over the second."""
    p_value: float

    @classmethod
    def of(cls, holds: Bools, is_member: Bools) -> "Contrast":
        (first, low1, high1), (second, low2, high2) = (
            _rate(holds[side]) for side in (is_member, ~is_member)
        )
        # Newcombe's interval, from the two rates' own.
        below, above = (
            np.hypot(first - low1, high2 - second),
            np.hypot(high1 - first, second - low2),
        )
        excess = (float(first - second - below), float(first - second + above))
        return cls(first, second, excess, surplus_p_value(holds, is_member))


def _rate(holds: Bools) -> tuple[float, float, float]:
    return float(holds.mean()), *clopper_pearson(int(holds.sum()), len(holds))


def clopper_pearson(hits: float, trials: float, confidence: float = CONFIDENCE) -> Interval:
    tail = (1 - confidence) / 2
    low = special.betaincinv(hits, trials - hits + 1, tail) if hits else 0.0
    high = special.betaincinv(hits + 1, trials - hits, 1 - tail) if hits < trials else 1.0
    return float(low), float(high)


def surplus_p_value(chosen: Bools, is_member: Bools) -> float:
    """The chance that a random choice of as many people holds as many members."""
    hits, total = int((chosen & is_member).sum()), len(chosen)
    return float(stats.hypergeom.sf(hits - 1, total, int(is_member.sum()), int(chosen.sum())))


def top_sets(scores: Floats) -> list[Bools]:
    """The highest scorers, in several numbers: a leak of a few shows only at the very top."""
    ordered = np.sort(scores)[::-1]
    return [scores >= ordered[int(share * len(scores))] for share in TOP_SHARES]


def top_p_value(scores: Floats, is_member: Bools) -> float:
    return corrected([surplus_p_value(top, is_member) for top in top_sets(scores)])


def corrected(p_values: list[float]) -> float:
    """One p-value for the best of several tests, by Bonferroni's bound."""
    return min(1.0, min(p_values, default=1.0) * max(len(p_values), 1))


def one_run_epsilon(
    right: int, guesses: int, people: int, delta: float, error: float, prior_odds: float = 1.0
) -> float:
    """The largest ε that `right` guesses of membership reject (Steinke, Nasr and Jagielski, 2023).

    It is wrong with chance at most `error`, if each of `people` was a member by their own coin.
    """
    fewer: Ints = np.arange(right, -1, -1)

    def rejects(epsilon: float) -> bool:
        chance = special.expit(epsilon + np.log(prior_odds))
        tails = np.where(fewer > 0, special.bdtrc(np.maximum(fewer - 1, 0), guesses, chance), 1)
        from_delta = np.max((tails[1:] - tails[0]) / np.arange(1, right + 1), initial=0)
        return bool(tails[0] + 2 * people * delta * from_delta < error)

    low, high = 0.0, 20.0
    if not rejects(low):
        return 0.0
    while high - low > 1e-3:
        middle = (low + high) / 2
        low, high = (middle, high) if rejects(middle) else (low, middle)
    return low
