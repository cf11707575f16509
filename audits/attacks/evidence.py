"""Tests of whether members stand out from held-back people: by a rate, or by a score.

Each is exact or conservative when the split was random and the synthetic table ignores it, since
what picks people out is then blind to their membership.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from audits.arrays import Bools, Floats, Ints

CONFIDENCE = 0.95
TOP_SHARES = (0.002, 0.006, 0.02, 0.06, 0.2)
"""The shares of the people that an attack accuses in turn. Set by hand."""
_CURVE_POINTS = 60
_Z = float(stats.norm.isf((1 - CONFIDENCE) / 2))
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
        """Compare the two groups, given for each person whether it holds."""
        (first, low1, high1), (second, low2, high2) = (
            _rate(holds[side]) for side in (is_member, ~is_member)
        )
        # Newcombe's interval, from the two rates' own.
        below = np.hypot(first - low1, high2 - second)
        above = np.hypot(high1 - first, second - low2)
        excess = (float(first - second - below), float(first - second + above))
        return cls(first, second, excess, surplus_p_value(holds, is_member))


def _rate(holds: Bools) -> tuple[float, float, float]:
    return float(holds.mean()), *clopper_pearson(int(holds.sum()), len(holds))


def clopper_pearson(hits: float, trials: float, confidence: float = CONFIDENCE) -> Interval:
    """The exact two-sided interval for a binomial rate."""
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
    """The p-value of the members' surplus among the highest scorers."""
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


@dataclass(frozen=True)
class Found:
    """The share of members found, by an attack that wrongly accuses a given share of others."""

    rate: float
    interval: Interval


@dataclass(frozen=True)
class Roc:
    """How well a score tells members from held-back people."""

    auc: float
    auc_interval: Interval
    tpr_at_1_percent: Found | None
    """None where too few people were held back to measure so rare a mistake."""
    tpr_at_0_1_percent: Found | None
    p_value: float
    curve: list[tuple[float, float]]
    """False and true positive rates, evenly spaced in the logarithm of the first."""

    @classmethod
    def of(cls, scores: Floats, is_member: Bools) -> "Roc":
        """Judge each person's score, of which a higher one suggests a member."""
        members, others = np.sort(scores[is_member]), np.sort(scores[~is_member])
        beaten, beating = _placements(members, others), _placements(others, members)
        auc = float(beaten.mean())
        # DeLong's standard error, and a margin that keeps a handful of people from seeming exact.
        error = np.sqrt(beaten.var() / len(members) + beating.var() / len(others))
        margin = float(_Z * error + 0.5 / min(len(members), len(others)))
        overall = stats.mannwhitneyu(members, others, alternative="greater", method="asymptotic")
        p_value = corrected(
            [float(np.nan_to_num(overall.pvalue, nan=1)), top_p_value(scores, is_member)]
        )
        accused = np.unique(np.geomspace(1, len(others), _CURVE_POINTS).round().astype(int))
        curve = [(float(n / len(others)), _share_found(members, others, n)) for n in accused]
        at_1, at_0_1 = _found(members, others, 0.01), _found(members, others, 0.001)
        interval = max(auc - margin, 0.0), min(auc + margin, 1.0)
        return cls(auc, interval, at_1, at_0_1, p_value, curve)


def _placements(scores: Floats, rivals: Floats) -> Floats:
    """The share of the sorted `rivals` that each score beats, with ties as half."""
    below = np.searchsorted(rivals, scores, "left") + np.searchsorted(rivals, scores, "right")
    return below / (2 * len(rivals))


def _share_found(members: Floats, others: Floats, accused: float) -> float:
    """At the threshold that lets that many others through. Ties are broken at random."""
    if accused >= len(others):
        return 1.0
    threshold = others[-1 - int(accused)]
    part = (accused - np.sum(others > threshold)) / np.sum(others == threshold)
    return float(np.mean(members > threshold) + part * np.mean(members == threshold))


def _found(members: Floats, others: Floats, rate: float) -> Found | None:
    if len(others) * rate < 1:
        return None
    # The threshold is itself an estimate, so the interval takes in the range that it may have.
    fewest, most = stats.binom.interval(CONFIDENCE, len(others), rate)
    low, high = (_share_found(members, others, count) for count in (max(fewest - 1, 0), most))
    interval = (
        clopper_pearson(int(low * len(members)), len(members))[0],
        clopper_pearson(int(np.ceil(high * len(members))), len(members))[1],
    )
    return Found(_share_found(members, others, len(others) * rate), interval)
