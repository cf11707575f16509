"""The privacy loss ln(P/Q) of one step, for the worst pair of neighbours P and Q."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, expit, ndtr

from accounting.gdp import Floats

Masses: TypeAlias = NDArray[np.longdouble]


@dataclass(frozen=True)
class GaussianLoss:
    """(1−q)·N(0, 1) + q·N(μ, 1) against N(0, 1) when P holds the person, else the reverse."""

    mu: float
    sampling_rate: float
    person_in_p: bool

    def tails(self, losses: Floats) -> tuple[Floats, Floats]:
        """The chance of exceeding each of `losses`, under P and under Q."""
        rate, sign = self.sampling_rate, 1 if self.person_in_p else -1
        log_unsampled = math.log1p(-rate) if rate < 1 else -math.inf
        # Solve 1 − q + q·exp(μx − μ²/2) = exp(±loss) for the answer x; −∞ where there is none.
        sampled_share = -np.expm1(np.minimum(log_unsampled - sign * losses, 0))
        with np.errstate(divide="ignore"):
            x = (sign * losses + np.log(sampled_share / rate)) / self.mu + self.mu / 2
        absent = ndtr(-sign * x)
        present = (1 - rate) * absent + rate * ndtr(sign * (self.mu - x))
        return (present, absent) if self.person_in_p else (absent, present)


@dataclass(frozen=True)
class PureLoss:
    """`count` randomised responses, the worst that ε-DP allows: (2K − count)·ε, K binomial."""

    epsilon: float
    count: int

    def tails(self, losses: Floats) -> tuple[Floats, Floats]:
        """The chance of exceeding each of `losses`, under P and under Q."""
        most_within = np.floor((losses / self.epsilon + self.count) / 2).clip(-1, self.count)
        k, index = np.unique(most_within, return_inverse=True)
        under_p, under_q = (
            betainc(k + 1, self.count - k, expit(log_odds))[index]
            for log_odds in (self.epsilon, -self.epsilon)
        )
        return under_p, under_q


Loss: TypeAlias = GaussianLoss | PureLoss


def discretise(loss: Loss, grid: Floats) -> Masses:
    """Masses on `grid` that leak at least as much as `loss`. What they lack of 1 is infinite loss.

    Each cell's mass moves to the cell's two ends, in the shares that keep its total under both P
    and Q ("connect the dots", Doroshenko et al. 2022). Merging the ends again is post-processing,
    so any grid gives an upper bound, and its error shrinks with the square of the spacing.
    """
    tail_p, tail_q = (
        np.minimum.accumulate(tail).astype(np.longdouble) for tail in loss.tails(grid)
    )
    cell_p, cell_q = -np.diff(tail_p), -np.diff(tail_q)
    raised = ((cell_p - cell_q * np.exp(grid[:-1])) / -np.expm1(-np.diff(grid))).clip(0, cell_p)
    masses = np.zeros(len(grid), np.longdouble)
    masses[0] = 1 - tail_p[0]
    masses[:-1] += cell_p - raised
    masses[1:] += raised
    return masses
