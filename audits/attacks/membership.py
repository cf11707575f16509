"""What the membership attacks achieved, what that says of ε, and the control on their power."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from accounting import DEFAULT_DELTA, attacker_odds, fit_mu
from audits.arrays import Bools, Floats, Ints
from audits.attacks.evidence import (
    CONFIDENCE,
    Roc,
    corrected,
    one_run_epsilon,
    top_p_value,
    top_sets,
)
from audits.attacks.neighbours import Search, Space
from audits.attacks.scores import Scores, Targets, by_distance
from audits.columns import Column, Labels
from audits.tables import Tables

_OUTLIER_SHARE, _FEWEST_OUTLIERS = 0.1, 10
_FAINT_AUC, _FAINT_EPSILON = 0.55, 0.5
"""Set by hand, above the AUC of about 0.515 that an honest fit to Adult leaves at ε=1."""
_ATTACKS_ON_COUNTS = {"marginal ratio", "learnt"}
_VACUOUS_EPSILON = 100  # its ceiling is already 1 everywhere, and exp overflows at 710
_FALSE_POSITIVE_RATES = np.geomspace(1e-4, 1, 80).tolist()
# The control's design, set by hand.
BLUR = 0.03  # of a standard deviation
SHARES = (0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.5)
_TRIALS, _ALLOWED_MISSES = 5, 1


@dataclass(frozen=True)
class Attack:
    """One attack's results."""

    name: str
    everyone: Roc
    outliers: Roc | None
    """Among the tenth of people who are least like anyone else."""


@dataclass(frozen=True)
class Ceiling:
    """What a guarantee proves that no attack can pass."""

    epsilon: float
    delta: float
    auc: float
    curve: list[tuple[float, float]]

    @classmethod
    def of_gaussian(cls, epsilon: float, delta: float) -> "Ceiling":
        """For a fit that was accounted in Gaussian DP, as dpsynth's are."""
        odds = attacker_odds(fit_mu(epsilon, delta))
        curve = [(rate, odds.true_positive_rate(rate)) for rate in _FALSE_POSITIVE_RATES]
        return cls(epsilon, delta, odds.auc, curve)

    @classmethod
    def of_any(cls, epsilon: float, delta: float) -> "Ceiling":
        """For a bare (ε, δ), which promises less."""
        odds = np.exp(min(epsilon, _VACUOUS_EPSILON))
        curve = [
            (rate, float(min(odds * rate + delta, 1 - (1 - delta - rate) / odds, 1)))
            for rate in _FALSE_POSITIVE_RATES
        ]
        return cls(epsilon, delta, float(1 - (1 - delta) ** 2 / (1 + odds)), curve)


@dataclass(frozen=True)
class Membership:
    """All the attacks' results, beside the guarantee if one was stated."""

    auc: float
    """Of the strongest attack."""
    strongest: str
    attacks: list[Attack]
    members: int
    held_back: int
    epsilon_lower_bound: float
    """Holds with 95% confidence, and only if the split was random."""
    ceiling: Ceiling | None

    @classmethod
    def of(cls, scores: Scores, is_member: Bools, ceiling: Ceiling | None) -> "Membership":
        """Judge the scores against the targets' true membership."""
        is_outlier = scores.isolation > np.quantile(scores.isolation, 1 - _OUTLIER_SHARE)
        attacks, tops = [], []
        for name, values in scores.by_attack.items():
            judged = ~np.isnan(values)
            outliers = _roc_among(judged & is_outlier, values, is_member)
            attacks.append(Attack(name, Roc.of(values[judged], is_member[judged]), outliers))
            tops += [(top, is_member[judged]) for top in top_sets(values[judged])]
        delta, error = ceiling.delta if ceiling else DEFAULT_DELTA, (1 - CONFIDENCE) / len(tops)
        bound = max(_epsilon(top, truth, delta, error) for top, truth in tops)
        best, members = max(attacks, key=lambda attack: attack.everyone.auc), int(is_member.sum())
        return cls(
            best.everyone.auc, best.name, attacks, members, len(is_member) - members, bound, ceiling
        )

    @property
    def breaks_guarantee(self) -> bool:
        """Whether the lower bound on ε is above the stated ε."""
        return self.ceiling is not None and self.epsilon_lower_bound > self.ceiling.epsilon

    @property
    def passes_ceiling(self) -> bool:
        """Whether an attack beats the ceiling, which under Gaussian DP is tighter than its ε."""
        if (ceiling := self.ceiling) is None:
            return False
        accused, found = np.transpose(ceiling.curve)
        limits = np.interp([0.01, 0.001], accused, found)
        for roc in (attack.everyone for attack in self.attacks):
            rates = zip((roc.tpr_at_1_percent, roc.tpr_at_0_1_percent), limits, strict=True)
            if roc.auc_interval[0] > ceiling.auc or any(f and f.interval[0] > m for f, m in rates):
                return True
        return False

    def is_faint(self, signs: Collection[str]) -> bool:
        """Whether all that was found is the small trace in counts that an honest model leaves too.

        A few copied people barely move the AUC, but they show by distance and raise the bound on ε.
        """
        is_small = self.auc < _FAINT_AUC and self.epsilon_lower_bound < _FAINT_EPSILON
        is_allowed = not (self.breaks_guarantee or self.passes_ceiling)
        return set(signs) <= _ATTACKS_ON_COUNTS and is_small and is_allowed

    @property
    def p_values(self) -> dict[str, float]:
        """By attack, corrected for its tests on everyone and on outliers."""
        return {
            attack.name: corrected([r.p_value for r in (attack.everyone, attack.outliers) if r])
            for attack in self.attacks
        }


def _roc_among(chosen: Bools, scores: Floats, is_member: Bools) -> Roc | None:
    if np.bincount(is_member[chosen], minlength=2).min() < _FEWEST_OUTLIERS:
        return None
    return Roc.of(scores[chosen], is_member[chosen])


def _epsilon(guessed: Bools, is_member: Bools, delta: float, error: float) -> float:
    odds = is_member.sum() / (~is_member).sum()
    right = int((guessed & is_member).sum())
    return one_run_epsilon(right, int(guessed.sum()), len(is_member), delta, error, odds)


def smallest_visible_leak(
    tables: Tables,
    targets: Targets,
    scores: Scores,
    searched: float,
    level: float,
    random: np.random.Generator,
    search: Search | None = None,
) -> float | None:
    """The least share of members whose blurred copies the closest-distance attack or DOMIAS finds.

    Membership is shuffled first, so that a real leak cannot help. `searched` is the share of the
    synthetic rows that they saw, and `level` the p-value that one must get under.
    """
    count = len(targets.rows)
    space = Space([_with_copies(column, targets.rows, random) for column in tables.columns], search)

    def is_caught(share: float) -> bool:
        is_member = random.permutation(targets.is_member)
        leaked = is_member & (random.random(len(is_member)) < share)
        copied = np.flatnonzero(leaked[targets.people] & (random.random(count) < searched))
        if not len(copied):
            return False
        to_copies = space.nearest(np.arange(count), count + copied).distances
        nearest = np.sort(np.hstack([scores.to_synthetic, to_copies]))[:, :-1]
        attacks = by_distance(targets, nearest, scores.to_reference).values()
        return any(top_p_value(attack, is_member) < level for attack in attacks)

    for share in SHARES:
        misses = 0
        for _ in range(_TRIALS):
            misses += not is_caught(share)
            if misses > _ALLOWED_MISSES:
                break
        else:
            return share
    return None


def _with_copies(column: Column, rows: Ints, random: np.random.Generator) -> Column:
    """These rows, and then a blurred copy of each."""
    if isinstance(column, Labels):
        return replace(column, values=np.tile(column.values[rows], 2))
    values = column.values[rows]
    blurred = values + random.normal(scale=BLUR * column.scale.spread, size=len(rows))
    return replace(column, values=np.concatenate([values, blurred]))
