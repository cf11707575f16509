"""What a trained model must do to give rows, and the mixture through which most models do it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from dpsynth.arrays import Floats, Ints, choose, evenly

if TYPE_CHECKING:
    import pyarrow as pa

    from dpsynth.sampling.constraints import Conditions, Constraints
    from dpsynth.sampling.decoder import Decoder, FloatColumns


class Sampler:
    """A trained model. Most subclasses give `mixture`, and `tensors` for `Method.restore` to read.

    One whose rows are not independent of one another replaces `draw`, `finish` and `distinct`.
    """

    time: str | None = None
    """The column that orders each person's rows, if they are histories."""

    def tensors(self) -> dict[str, Floats]:
        """The weights that a model file keeps."""
        raise NotImplementedError

    def details(self) -> dict[str, Any]:
        """Further keys for the model file's JSON document."""
        return {}

    def mixture(self, random: np.random.Generator, rows: int = 0) -> "Mixture":
        """The distribution from which to draw the next batch, of about that many rows."""
        raise NotImplementedError

    def draw(
        self,
        count: int,
        conditions: "Conditions",
        constraints: "Constraints",
        random: np.random.Generator,
    ) -> "tuple[FloatColumns, float]":
        """Draw about `count` rows, and return those that meet the conditions and constraints.

        Also returns the probability that the model gives to the bins that the conditions allow.
        """
        mixture = self.mixture(random, count).given(conditions.likelihoods)
        codes = mixture.sample(count, random)
        columns = conditions.decoder.decode(codes, conditions.values_for(codes, random), random)
        kept = conditions.met(columns, constraints.enforce(columns, random))
        if not kept.all():
            columns = {name: values[kept] for name, values in columns.items()}
        return columns, float(mixture.weights.sum())

    def finish(
        self, decoder: "Decoder", columns: "FloatColumns", rows_before: int, people_before: int
    ) -> "tuple[pa.Table, int]":
        """The rows in the user's own types, and how many people they are of."""
        table = decoder.finish(columns, rows_before)
        return table, len(table)

    def distinct(self, numbered: Collection[str]) -> list[set[str]]:
        """The sets of columns in which no two rows agree, given those with serial numbers."""
        return [{name} for name in numbered]


@dataclass(frozen=True, eq=False)
class Mixture(Sampler):
    """A mixture of product distributions, as `probabilities[column][component, bin]`."""

    weights: Floats
    probabilities: Sequence[Floats]

    @classmethod
    def independent(cls, shares: Sequence[Floats]) -> "Mixture":
        """One component, with these shares for each column's bins."""
        return cls(np.ones(1), [share[None, :] for share in shares])

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Floats], widths: Sequence[int]) -> "Mixture":
        """The inverse of `tensors`."""
        return cls(tensors["weights"], [tensors[f"chances.{at}"] for at in range(len(widths))])

    def tensors(self) -> dict[str, Floats]:
        columns = {f"chances.{at}": column for at, column in enumerate(self.probabilities)}
        return {"weights": self.weights, **columns}

    def mixture(self, random: np.random.Generator, rows: int = 0) -> "Mixture":
        return self

    def given(self, likelihoods: Mapping[int, Floats]) -> "Mixture":
        """Condition on a likelihood for some columns' bins. The weights then sum to its mean."""
        weights, probabilities = self.weights.astype(np.float64), list(self.probabilities)
        for column, likelihood in likelihoods.items():
            joint = probabilities[column] * likelihood + 1e-300 * (likelihood > 0)
            weights *= joint.sum(axis=1)
            probabilities[column] = joint / joint.sum(axis=1, keepdims=True)
        return Mixture(weights, probabilities)

    def sample(self, count: int, random: np.random.Generator) -> Ints:
        """Codes for `count` rows in random order, spread more evenly than independent draws."""
        components = evenly(self.weights, count, random)
        order = random.permutation(count)
        codes = np.empty((count, len(self.probabilities)), dtype=np.int16, order="F")
        sizes = np.bincount(components, minlength=len(self.weights))
        positions = np.arange(1.0, count + 1) - np.repeat(np.cumsum(sizes), sizes)
        for column, stride in enumerate(_strides(len(self.probabilities))):
            # One even sequence runs through the components, in order of their mean bin. So the
            # rounding errors of like components cancel, however few rows each has.
            probabilities = self.probabilities[column]
            alike = np.argsort(probabilities @ np.arange(probabilities.shape[1]), kind="stable")
            ends = np.cumsum(sizes[alike])[np.argsort(alike)]
            uniform = (positions + np.repeat(ends, sizes)) * stride + random.random()
            uniform -= np.floor(uniform)
            drawn = choose(probabilities, components, uniform)
            codes[:, column] = drawn.astype(np.int16).take(order)
        return codes


def _strides(count: int) -> Floats:
    """Square roots of primes, whose multiples fill the unit cube evenly and never in step."""
    numbers = np.arange(2, 16 + 12 * count)
    is_prime = np.ones(len(numbers), dtype=bool)
    for factor in range(2, int(numbers[-1] ** 0.5) + 1):
        is_prime[factor * factor - 2 :: factor] = False
    return np.asarray(np.sqrt(numbers[is_prime][:count]) % 1)
