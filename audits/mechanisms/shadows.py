"""A lower bound on ε from telling apart many fits on two worst-case neighbouring tables."""

import math
from dataclasses import dataclass

import numpy as np

from audits.arrays import Floats
from audits.attacks.evidence import clopper_pearson
from audits.mechanisms.subject import Bound, Column, Subject, shares

# Set by hand.
_SAMPLE = 30_000  # rows drawn from each fit
_CHOOSING_SHARE = 0.3  # of the fits
_MOST_THRESHOLDS = 200


@dataclass(frozen=True)
class Neighbours:
    """Rows of binary columns, with or without one more row, the target."""

    rows: dict[tuple[int, ...], int]
    target: tuple[int, ...]
    grows: bool
    """Whether more noise calls for more rows."""

    def fit(
        self, subject: Subject, random: np.random.Generator, scale: int, with_target: bool
    ) -> Floats:
        """The output's share of each combination of values, and then its number of rows."""
        repeats = np.array(list(self.rows.values())) * (scale if self.grows else 1)
        table = np.repeat([*self.rows, self.target], [*repeats, with_target], axis=0)
        columns = [Column.coded(f"bit_{at}", codes, 2) for at, codes in enumerate(table.T)]
        output = subject.run(columns, _SAMPLE, random)
        return np.append(shares(output, [column.name for column in columns], 2), len(output))

    def scores(self, seen: Floats, with_target: Floats, without: Floats) -> dict[str, Floats]:
        """Ways to weigh what fits gave. The learnt one is taught by the other two sets of fits."""
        cells = np.array(list(np.ndindex(*(2,) * len(self.target))))
        matches = (cells == self.target).mean(axis=1)
        weights = {
            "the target's row": matches == 1,
            "the target's values": matches,
            "a learnt score": _discriminant(with_target[:, :-1], without[:, :-1]),
        }
        scores = {name: (seen[:, :-1] * weight).sum(axis=1) for name, weight in weights.items()}
        return scores | {"the number of rows": seen[:, -1]}


def _discriminant(first: Floats, second: Floats) -> Floats:
    """Fisher's, with a ridge, since shares sum to one and may not vary at all."""
    spread = np.cov(first.T) + np.cov(second.T)
    ridge = 1e-3 * np.trace(spread) / len(spread) + 1e-18
    gap = first.mean(axis=0) - second.mean(axis=0)
    return np.asarray(np.linalg.solve(spread + ridge * np.eye(len(spread)), gap))


NEIGHBOURS = {
    # Ganev, Annamalai and De Cristofaro's (2024), on which six PATE-GANs leaked.
    "lone outlier": Neighbours({(0, 0, 0): 4}, (1, 1, 1), grows=False),
    # Four rows may be too few for a synthesizer to train on. These are enough.
    "broken pattern": Neighbours(
        {(0, 0): 100, (1, 1): 100, (0, 1): 10, (1, 0): 10}, (0, 1), grows=True
    ),
}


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
