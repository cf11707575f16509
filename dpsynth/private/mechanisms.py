"""The noisy mechanisms. Each debits the budget and records its event before it draws."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

import accounting
from accounting import Cost, Event, Gaussian, UnknownKeys
from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.private import noise

# Shares of a budget are floats, so spending all of it may overshoot in the last digits.
# The meter holds this much back, and so never lets the true total pass the budget.
ROUNDING_RESERVE = 1e-9


class OverspendError(RuntimeError):
    """A fit asked for more than the ledger was charged. This is a bug in the caller."""


@dataclass(frozen=True)
class NoisyCounts:
    values: Floats
    sigma: float

    def over(self, unit: float) -> "NoisyCounts":
        return NoisyCounts(self.values / unit, self.sigma / unit)


@dataclass(frozen=True)
class NoisyKeys:
    counts: dict[str | float, int]
    sigma: float
    threshold: int


class Mechanisms:
    """Turns true answers into noisy ones until the budget runs out.

    Sums of μ² stay valid when each cost is chosen after seeing the earlier answers.
    """

    def __init__(self, budget: Cost) -> None:
        self.events: list[Event] = []
        self.spent = Cost(0.0)
        self._budget = budget
        self._random = noise.secret_generator()

    @property
    def remaining(self) -> Cost:
        return Cost(
            max(0.0, self._budget.mu_squared * (1 - ROUNDING_RESERVE) - self.spent.mu_squared),
            max(0.0, self._budget.delta * (1 - ROUNDING_RESERVE) - self.spent.delta),
        )

    def debit(self, event: Event, slack: float = 0.0) -> None:
        total = self.spent + accounting.cost(event, slack)
        if not (total.mu_squared <= self._budget.mu_squared and total.delta <= self._budget.delta):
            raise OverspendError(f"{event} would take the fit past its budget of {self._budget}.")
        self.spent = total
        self.events.append(event)

    def gaussian(self, sums: Ints, sensitivity: float, mu_squared: float) -> NoisyCounts:
        """Release integer sums that one person moves by at most `sensitivity` in L2."""
        multiplier = 1 / math.sqrt(mu_squared)
        self.debit(Gaussian(multiplier))
        sigma = multiplier * sensitivity
        return NoisyCounts(self._perturb(sums, sigma).astype(np.float64), sigma)

    def threshold(
        self, tallies: Iterable[tuple[pa.Array, Ints]], max_rows: int, cost: Cost
    ) -> NoisyKeys:
        """Release keys whose noisy count is too high to be one person's. None may come twice."""
        multiplier = 1 / math.sqrt(cost.mu_squared)
        self.debit(UnknownKeys(multiplier, cost.delta))
        sigma = multiplier * max_rows
        threshold = accounting.key_threshold(sigma, cost.delta, max_rows)
        released: list[tuple[str | float, int]] = []
        for keys, counts in tallies:
            noisy = self._perturb(counts, sigma)
            passed = noisy >= threshold
            released += zip(keys.filter(passed).to_pylist(), noisy[passed].tolist(), strict=True)
        # Sorted, because the order in which keys arrive follows the order of the rows.
        return NoisyKeys(dict(sorted(released)), sigma, threshold)

    def noisy_max(self, votes: Ints, teachers: int, inverse_scale: float) -> Bools:
        """PATE's aggregator: whether "real" beats "fake" once each tally has its own noise.

        The caller has debited the whole schedule of votes.
        """
        for_real, for_fake = self._random.laplace(scale=1 / inverse_scale, size=(2, len(votes)))
        return np.asarray(votes + for_real > teachers - votes + for_fake)

    def scheduled(self, sums: Ints, sensitivity: float, multiplier: float) -> Ints:
        """One step of DP-SGD. The caller has debited the whole schedule, and drawn the sample."""
        return self._perturb(sums, multiplier * sensitivity)

    def _perturb(self, sums: Ints, sigma: float) -> Ints:
        # Rounding first keeps the sum exact, so its low bits say nothing about the true value.
        drawn = self._random.normal(scale=sigma, size=sums.shape)
        return sums + np.rint(drawn, out=drawn).astype(np.int64)
