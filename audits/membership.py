"""What the membership attacks achieved, and what that says of ε."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from accounting import DEFAULT_DELTA, attacker_odds, fit_mu
from audits.arrays import Bools, Floats
from audits.attacks import Scores
from audits.evidence import CONFIDENCE, corrected, one_run_epsilon, top_sets
from audits.roc import Roc

_OUTLIER_SHARE = 0.1
_FAINT_AUC, _FAINT_EPSILON = 0.55, 0.5
_ATTACKS_ON_COUNTS = {"marginal ratio", "learnt"}
_FEWEST_OUTLIERS = 10
_VACUOUS_EPSILON = 100  # its ceiling is already 1 everywhere, and exp overflows at 710


@dataclass(frozen=True)
class Attack:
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
        curve = [(rate, odds.true_positive_rate(rate)) for rate in _false_positive_rates()]
        return cls(epsilon, delta, odds.auc, curve)

    @classmethod
    def of_any(cls, epsilon: float, delta: float) -> "Ceiling":
        """For a bare (ε, δ), which promises less."""
        odds = np.exp(min(epsilon, _VACUOUS_EPSILON))
        curve = [
            (rate, float(min(odds * rate + delta, 1 - (1 - delta - rate) / odds, 1)))
            for rate in _false_positive_rates()
        ]
        return cls(epsilon, delta, float(1 - (1 - delta) ** 2 / (1 + odds)), curve)


def _false_positive_rates() -> list[float]:
    return [float(rate) for rate in np.geomspace(1e-4, 1, 80)]


@dataclass(frozen=True)
class Membership:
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
        return self.ceiling is not None and self.epsilon_lower_bound > self.ceiling.epsilon

    @property
    def passes_ceiling(self) -> bool:
        """A ceiling from Gaussian DP is tighter than its ε, so it can be passed while ε stands."""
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
