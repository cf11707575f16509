"""How well a score tells members from held-back people."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from audits.arrays import Bools, Floats
from audits.evidence import CONFIDENCE, Interval, clopper_pearson, corrected, top_p_value

_CURVE_POINTS = 60
_Z = float(stats.norm.isf((1 - CONFIDENCE) / 2))


@dataclass(frozen=True)
class Found:
    """The share of members found, by an attack that wrongly accuses a given share of others."""

    rate: float
    interval: Interval


@dataclass(frozen=True)
class Roc:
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
        return cls(
            auc,
            (max(auc - margin, 0.0), min(auc + margin, 1.0)),
            _found(members, others, 0.01),
            _found(members, others, 0.001),
            p_value,
            [
                (float(count / len(others)), _share_found(members, others, count))
                for count in accused
            ],
        )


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
