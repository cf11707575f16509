"""The noisy mechanisms, and the accountant that debits the budget before any of them draws."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
import pyarrow as pa

import accounting
from accounting import Cost, Event
from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.private import noise

Exact = TypeVar("Exact", contravariant=True)
Noisy = TypeVar("Noisy", covariant=True)
# Shares of a budget are floats, so spending all of it may overshoot in the last digits.
# The accountant holds this much back, and so never lets the true total pass the budget.
ROUNDING_RESERVE = 1e-9


class OverspendError(RuntimeError):
    """A fit asked for more than the ledger was charged. This is a bug in the caller."""


@dataclass(frozen=True)
class NoisyCounts:
    """Counts or sums, each with independent Gaussian noise of standard deviation `sigma`."""

    values: Floats
    sigma: float

    def over(self, unit: float) -> "NoisyCounts":
        """The same, divided by `unit`."""
        return NoisyCounts(self.values / unit, self.sigma / unit)


@dataclass(frozen=True)
class NoisyKeys:
    """The keys whose noisy count reached `threshold`."""

    counts: dict[str | float, int]
    sigma: float
    threshold: int


class Mechanism(Protocol[Exact, Noisy]):
    """Public parameters, and a way to turn an exact answer into a noisy one."""

    def perturb(self, answer: Exact, random: np.random.Generator) -> Noisy:
        """The noisy answer, drawn with the secret generator `random`."""


@dataclass(frozen=True)
class GaussianMechanism:
    """For integer sums that one person moves by at most `sensitivity` in L2."""

    sensitivity: float
    noise_multiplier: float

    def __post_init__(self) -> None:
        if not 0 < self.sigma < 2**53:  # noise that overflowed an integer would be a constant
            raise ValueError(f"Noise of scale {self.sigma} cannot be drawn.")

    @property
    def sigma(self) -> float:
        """The standard deviation of the noise."""
        return self.noise_multiplier * self.sensitivity

    def perturb(self, answer: Ints, random: np.random.Generator) -> Ints:
        """Rounding first keeps the sum exact, so its low bits say nothing of the true value."""
        drawn = random.normal(scale=self.sigma, size=answer.shape)
        return answer + np.rint(drawn, out=drawn).astype(np.int64)


@dataclass(frozen=True)
class Thresholding:
    """For the counts of unknown keys, to which one person adds at most `max_rows` in all."""

    max_rows: int
    noise_multiplier: float
    delta: float

    def perturb(
        self, answer: Iterable[tuple[pa.Array, Ints]], random: np.random.Generator
    ) -> NoisyKeys:
        """Release the keys whose noisy count is too high to be one person's. None may repeat."""
        gaussian = GaussianMechanism(self.max_rows, self.noise_multiplier)
        threshold = accounting.key_threshold(gaussian.sigma, self.delta, self.max_rows)
        released: list[tuple[str | float, int]] = []
        for keys, counts in answer:
            noisy = gaussian.perturb(counts, random)
            passed = noisy >= threshold
            released += zip(keys.filter(passed).to_pylist(), noisy[passed].tolist(), strict=True)
        # Sorted, because the order in which keys arrive follows the order of the rows.
        return NoisyKeys(dict(sorted(released)), gaussian.sigma, threshold)


@dataclass(frozen=True)
class NoisyMax:
    """PATE's aggregator, for votes for "real" that one person moves by at most one each."""

    teachers: int
    inverse_scale: float

    def perturb(self, answer: Ints, random: np.random.Generator) -> Bools:
        """Whether "real" beats "fake", once each tally has Laplace noise of its own."""
        for_real, for_fake = random.laplace(scale=1 / self.inverse_scale, size=(2, len(answer)))
        return np.asarray(answer + for_real > self.teachers - answer + for_fake)


class Accountant:
    """Keeps what one set of people has spent within a budget, and within its `parent`'s.

    Sums of μ² stay valid when each cost is chosen after seeing the earlier answers.
    """

    def __init__(self, budget: Cost, parent: "Accountant | None" = None) -> None:
        self.events: list[Event] = []
        self.spent = Cost(0.0)
        self._budget = budget
        self._chain: list[Accountant] = [self, *parent._chain] if parent else [self]
        self._random = noise.secret_generator()

    @property
    def remaining(self) -> Cost:
        """What may yet be spent."""
        return Cost(
            max(0.0, self._budget.mu_squared * (1 - ROUNDING_RESERVE) - self.spent.mu_squared),
            max(0.0, self._budget.delta * (1 - ROUNDING_RESERVE) - self.spent.delta),
        )

    def debit(self, event: Event, slack: float = 0.0) -> None:
        """Pay for one release or for a whole schedule, or raise `OverspendError`."""
        cost = accounting.cost(event, slack)
        for accountant in self._chain:
            total, budget = accountant.spent + cost, accountant._budget
            if not (total.mu_squared <= budget.mu_squared and total.delta <= budget.delta):
                raise OverspendError(f"{event} needs {cost}, but {accountant.remaining} is left.")
        for accountant in self._chain:
            accountant.spent += cost
            accountant.events.append(event)

    def release(self, mechanism: Mechanism[Exact, Noisy], answer: Exact) -> Noisy:
        """Perturb an answer that has been paid for. Every exact answer leaves through here."""
        return mechanism.perturb(answer, self._random)
