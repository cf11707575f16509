"""A mixture of product distributions over the columns' bins. Every model samples through one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.randomness import choose, evenly


class Stored(Protocol):
    """A trained model, of whatever kind."""

    def tensors(self) -> dict[str, Floats]:
        """What a model file keeps."""
        ...


class Sampler(Stored, Protocol):
    """A model of rows that are independent of one another."""

    def mixture(self, random: np.random.Generator, rows: int = 0) -> "Mixture":
        """The distribution from which to draw the next batch, of about that many rows."""
        ...


@dataclass(frozen=True, eq=False)
class Mixture:
    """Within a component the columns are independent: `chances[column][component, bin]`."""

    weights: Floats
    chances: Sequence[Floats]

    @classmethod
    def independent(cls, shares: Sequence[Floats]) -> "Mixture":
        return cls(np.ones(1), [share[None, :] for share in shares])

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Floats], widths: Sequence[int]) -> "Mixture":
        return cls(tensors["weights"], [tensors[f"chances.{at}"] for at in range(len(widths))])

    def tensors(self) -> dict[str, Floats]:
        chances = {f"chances.{at}": chances for at, chances in enumerate(self.chances)}
        return {"weights": self.weights, **chances}

    def mixture(self, random: np.random.Generator, rows: int = 0) -> "Mixture":
        return self

    def given(self, likelihoods: Mapping[int, Floats]) -> "Mixture":
        """The rows that meet a condition. The weights then sum to its chance."""
        weights, chances = self.weights.astype(np.float64), list(self.chances)
        for column, likelihood in likelihoods.items():
            joint = chances[column] * likelihood + 1e-300 * (likelihood > 0)
            weights *= joint.sum(axis=1)
            chances[column] = joint / joint.sum(axis=1, keepdims=True)
        return Mixture(weights, chances)

    def sample(self, count: int, random: np.random.Generator) -> Ints:
        """Codes for `count` rows in random order, spread more evenly than independent draws."""
        components = evenly(self.weights, count, random)
        order = random.permutation(count)
        codes = np.empty((count, len(self.chances)), dtype=np.int16, order="F")
        sizes = np.bincount(components, minlength=len(self.weights))
        positions = np.arange(count, dtype=np.float64)
        for column, stride in enumerate(_strides(len(self.chances))):
            uniform = positions * stride + np.repeat(random.random(len(sizes)), sizes)
            uniform -= np.floor(uniform)
            drawn = choose(self.chances[column], components, uniform)
            codes[:, column] = drawn.astype(np.int16).take(order)
        return codes


def _strides(count: int) -> Floats:
    """Square roots of primes, whose multiples fill the unit cube evenly and never in step."""
    numbers = np.arange(2, 16 + 12 * count)
    is_prime = np.ones(len(numbers), dtype=bool)
    for factor in range(2, int(numbers[-1] ** 0.5) + 1):
        is_prime[factor * factor - 2 :: factor] = False
    return np.asarray(np.sqrt(numbers[is_prime][:count]) % 1)
