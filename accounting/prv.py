"""Tight accounting by convolving privacy random variables (Gopi, Lee and Wutschitz 2021).

prv-accountant does the convolutions. The grid is ours: the library's covers one direction, is too
small for pure DP, and needs millions of cells for a small budget.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, expit, ndtr

from accounting.events import Event, LaplaceVotes, SubsampledGaussian, stepwise_mu_squared
from accounting.gdp import Floats
from accounting.moments import ORDERS, log_moments

Masses: TypeAlias = NDArray[np.longdouble]
_WIDEST_LOSS = 600  # exp(loss) must stay a float
_MOST_VOTES = 10**9  # beyond this, binomial tails are slow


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


def prv_curve(events: Sequence[Event], least_delta: float) -> Callable[[Floats], Floats]:
    """An upper bound on δ(ε) in both directions, aiming to be tight down to `least_delta`.

    It leaves out `threshold_delta`, and is the trivial bound of 1 where no grid would serve.
    """
    # The grid ends where, by Chernoff's bound, a thousandth of `least_delta` lies beyond it.
    reaches = (log_moments(events) - math.log(least_delta) + math.log(1000)) / ORDERS
    reach, order = float(reaches.min()), float(ORDERS[reaches.argmin()])
    votes = sum(event.count for event in events if isinstance(event, LaplaceVotes))
    if reach > _WIDEST_LOSS or votes > _MOST_VOTES:
        return np.ones_like
    adding, removing = (_steps(events, person_in_p) for person_in_p in (True, False))
    grid = _grid(reach, adding.total())
    directions = [adding] if adding == removing else [adding, removing]
    curves = [_curve(grid, *_compose(steps, grid, order)) for steps in directions]
    return lambda epsilons: np.max([curve(epsilons) for curve in curves], axis=0)


def _steps(events: Sequence[Event], person_in_p: bool) -> Counter[Loss]:
    """How often each step runs. All that Gaussian DP describes exactly is one step."""
    mu_squared = 0.0
    steps: Counter[Loss] = Counter()
    for event in events:
        if not (alone := stepwise_mu_squared(event)):
            continue
        match event:
            case SubsampledGaussian(noise_multiplier, rate, count):
                steps[GaussianLoss(1 / noise_multiplier, rate, person_in_p)] += count
            case LaplaceVotes(_, count):
                steps[PureLoss(event.epsilon_per_vote, count)] += 1
            case _:
                mu_squared += alone
    if mu := math.sqrt(mu_squared):
        steps[GaussianLoss(mu, sampling_rate=1, person_in_p=True)] += 1  # its own mirror image
    return steps


def _grid(reach: float, steps: int) -> Floats:
    """Each step adds up to a cell of spread, so the cells shrink as 1/√steps, within a limit."""
    half = 2 ** min(max(round(math.log2(256 * math.sqrt(steps))), 13), 17)
    return np.asarray(np.arange(1 - half, half + 1) * (reach / (half - 1)))


def _compose(steps: Counter[Loss], grid: Floats, order: float) -> tuple[Masses, float]:
    """The total loss on `grid`, and a bound on the mass that is missing from it or misplaced."""
    masses, counts = [discretise(loss, grid) for loss in steps], list(steps.values())
    total = masses[0] if counts == [1] else _convolve(masses, counts, grid)
    off_grid = max(0.0, float(1 - total.sum()))
    # Repeats are convolved on a circle, where a sum beyond the top passes for a small loss.
    wrapped = sum(
        math.exp(min(0.0, count * _log_moment(step, grid, order) - order * grid[-1]))
        for step, count in zip(masses, counts, strict=True)
        if count > 1
    )
    fft_error = float(np.finfo(np.longdouble).eps) * math.sqrt(len(grid)) * math.log2(len(grid))
    return total, off_grid + wrapped + sum(counts) * fft_error


def _convolve(masses: list[Masses], counts: list[int], grid: Floats) -> Masses:
    # Imported here because it takes half a second, and most fits never convolve.
    from prv_accountant.composers import Heterogeneous
    from prv_accountant.discrete_privacy_random_variable import DiscretePrivacyRandomVariable
    from prv_accountant.domain import Domain

    domain = Domain(grid[0], grid[-1], len(grid))
    composer = Heterogeneous([DiscretePrivacyRandomVariable(step, domain) for step in masses])
    return np.asarray(composer.compute_composition(counts).pmf)


def _log_moment(masses: Masses, grid: Floats, order: float) -> float:
    with np.errstate(divide="ignore"):
        terms = np.log(masses) + order * grid
    return float(terms.max() + np.log(np.exp(terms - terms.max()).sum()))


def _curve(grid: Floats, masses: Masses, unaccounted: float) -> Callable[[Floats], Floats]:
    """δ(ε) = P[loss > ε] − e^ε·Q[loss > ε], for ε ≥ 0."""
    losses, masses = grid[grid > 0], masses[grid > 0].clip(0)
    tail_p, tail_q = (
        np.append(np.cumsum(cells[::-1])[::-1], 0) for cells in (masses, masses * np.exp(-losses))
    )

    def delta(epsilons: Floats) -> Floats:
        first = np.searchsorted(losses, epsilons, side="right")
        finite = tail_p[first] - np.exp(np.minimum(epsilons, losses[-1])) * tail_q[first]
        return np.asarray((finite.clip(0) + unaccounted).clip(max=1), dtype=np.float64)

    return delta
