"""A lower bound on ε from telling apart many fits on two neighbouring tables."""

import math

import numpy as np

from audits.arrays import Floats
from audits.evidence import clopper_pearson
from audits.mechanisms.results import Bound
from audits.mechanisms.shadows import Neighbours

_CHOOSING_SHARE = 0.3
_MOST_THRESHOLDS = 200


def shadow_bound(
    name: str, pair: Neighbours, with_target: Floats, without: Floats, delta: float, error: float
) -> Bound:
    """The first fits of each side choose one attack, and only the rest judge it."""
    split = round(_CHOOSING_SHARE * len(without))
    judged = len(without) - split
    inside, outside = (
        pair.scores(seen, with_target[:split], without[:split]) for seen in (with_target, without)
    )
    # An attack picks out the fits with the target by high scores, or the others by low ones.
    attacks = {(score, "with"): (inside[score], outside[score]) for score in inside}
    attacks |= {(score, "without"): (-outside[score], -inside[score]) for score in inside}
    choices = {
        attack: _best_threshold(sought[:split], others[:split], delta, error)
        for attack, (sought, others) in attacks.items()
    }
    score, side = chosen = max(choices, key=lambda attack: choices[attack][0])
    hits, false_alarms = (int((s[split:] > choices[chosen][1]).sum()) for s in attacks[chosen])
    return Bound(
        name=name,
        kind="shadows",
        runs=2 * len(without),
        epsilon=max(0.0, _epsilon(hits, false_alarms, judged, delta, error)),
        reach=max(0.0, _epsilon(judged, 0, judged, delta, error)),
        evidence=f"{score} picked {hits:,} of {judged:,} fits {side} the target, "
        f"and {false_alarms:,} of the others",
    )


def _best_threshold(
    sought: Floats, others: Floats, delta: float, error: float
) -> tuple[float, float]:
    """The highest bound that these fits give, and the threshold that gives it."""
    values = np.unique(np.append(sought, others))
    between = (values[1:] + values[:-1]) / 2
    thresholds = np.append(between[:: len(between) // _MOST_THRESHOLDS + 1], values[-1])
    return max(
        (_epsilon(int((sought > t).sum()), int((others > t).sum()), len(sought), delta, error), t)
        for t in thresholds.tolist()
    )


def _epsilon(hits: int, false_alarms: int, trials: int, delta: float, error: float) -> float:
    """From TPR ≤ exp(ε)·FPR + δ. One end of each of two intervals is wrong with half `error`."""
    least_hits = clopper_pearson(hits, trials, 1 - error)[0]
    most_false_alarms = clopper_pearson(false_alarms, trials, 1 - error)[1]
    return math.log((least_hits - delta) / most_false_alarms) if least_hits > delta else -math.inf
