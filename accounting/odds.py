"""A guarantee restated as the best that any membership attack can do."""

import math
from dataclasses import dataclass

from scipy.special import ndtr, ndtri


@dataclass(frozen=True)
class Odds:
    """Limits on an attacker who knows everyone else's rows. Slivers add at most δ to each."""

    mu: float

    @property
    def auc(self) -> float:
        """The largest area under any attack's ROC curve."""
        return float(ndtr(self.mu / math.sqrt(2)))

    @property
    def accuracy(self) -> float:
        """The best chance of guessing whether a person is in the table, starting from 50:50."""
        return float(ndtr(self.mu / 2))

    def true_positive_rate(self, false_positive_rate: float) -> float:
        """The largest share of members found by an attack that accuses this share of others."""
        if not 0 <= false_positive_rate <= 1:
            raise ValueError(f"false_positive_rate must lie in [0, 1], not {false_positive_rate}")
        if self.mu == math.inf:
            return 1.0
        return float(ndtr(ndtri(false_positive_rate) + self.mu))

    def sentence(self) -> str:
        if self.mu == math.inf:
            return "There is no privacy guarantee: an attacker may learn who is in the data."
        percent = math.ceil(1000 * self.accuracy) / 10  # never flatter the guarantee
        return (
            "An attacker who knows everyone else's data, and must guess whether one person's was "
            f"used, is right at most {percent:g}% of the time; a coin toss is right 50%."
        )


def attacker_odds(mu: float) -> Odds:
    """What μ-GDP leaves to an attacker."""
    if not mu >= 0:
        raise ValueError(f"mu must be zero or more, not {mu}")
    return Odds(mu)
