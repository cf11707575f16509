"""Fits a mixture of product distributions to the beliefs. The gradients are written out."""

from collections.abc import Sequence

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.encoding.binning import BinnedColumn
from dpsynth.methods.adam import Adam, settling
from dpsynth.methods.marginal.beliefs import Beliefs
from dpsynth.methods.marginal.blocks import BlockDiagonal
from dpsynth.methods.marginal.directions import Directions
from dpsynth.private.vectors import Terms
from dpsynth.sampling.samplers import Mixture

_LEARNING_RATE = 0.07
_LARGEST_LOGIT = 20.0
_RAKING_STEPS = 50


class Pull:
    """Half the precision-weighted squared error of one set of terms."""

    def __init__(self, beliefs: Beliefs, floor: float, strength: float) -> None:
        terms = self._terms = beliefs.terms
        self._targets = terms.grid(beliefs.mean.astype(np.float32))
        weights = strength * beliefs.trust / (beliefs.variance + floor)
        self._weights = terms.grid(weights.astype(np.float32))
        self._to_left, self._to_right = _gather(terms.left), _gather(terms.right)

    def add_gradient(self, features: Floats, gradient: Floats) -> None:
        """Add the gradient in each component's mean features, times the number of components."""
        terms = self._terms
        of_tails = features[terms.tails]
        through_tails = np.zeros_like(of_tails)
        through_heads = np.zeros((len(terms.right), features.shape[1]), np.float32)
        for strip in terms.strips:
            heads, tails = strip
            of_heads = terms.heads(features, heads)
            means = of_heads @ of_tails[tails].T / features.shape[1]
            error = self._weights[strip] * (means - self._targets[strip])
            through_tails[tails] += error.T @ of_heads
            np.matmul(error, of_tails[tails], out=through_heads[heads])
        gradient[terms.tails] += through_tails
        if not terms.left.any():
            gradient[terms.right] += through_heads
            return
        for (rows, matrix), other in ((self._to_left, terms.right), (self._to_right, terms.left)):
            gradient[rows] += matrix @ (through_heads * features[other])


def _gather(indices: Ints) -> tuple[Ints, Floats]:
    """The distinct indices, and the matrix that sums rows by them."""
    rows = np.unique(indices)
    return rows, (rows[:, None] == indices).astype(np.float32)


class Estimator:
    """Components of equal weight, each held toward the columns' own shares.

    That hold fills in whatever was not measured with as little structure as it can.
    """

    def __init__(
        self,
        columns: Sequence[BinnedColumn],
        directions: Directions,
        components: int,
        random: np.random.Generator,
    ) -> None:
        widths = [column.size for column in columns]
        self._ends = np.cumsum(widths)[:-1]
        self._totals = BlockDiagonal([np.ones((1, width)) for width in widths])
        self._bases = BlockDiagonal(directions.bases)
        shares = np.concatenate([column.shares for column in columns])
        self._log_shares = np.log(shares, dtype=np.float32)[:, None]
        self._random = random
        self._tilts = random.standard_normal((len(shares), components), dtype=np.float32)

    @property
    def mixture(self) -> Mixture:
        chances = self._chances()
        weights = np.full(chances.shape[1], 1 / chances.shape[1])
        return Mixture(weights, [part.T for part in np.split(chances, self._ends)])

    def predict(self, terms: Terms) -> Floats:
        features = self._features(self._chances())
        return terms.sums(features, np.ones(1) / features.shape[1])

    def grow(self, components: int) -> None:
        """Split the components into that many, each a little apart from its twins."""
        self._tilts = self._tilts[:, np.arange(components) % self._tilts.shape[1]].copy()
        self._tilts += 0.5 * self._random.standard_normal(self._tilts.shape, dtype=np.float32)

    def fit(self, beliefs: Sequence[Beliefs], steps: int, floor: float, hold: float) -> None:
        """`floor` is added to every variance, and `hold` weighs the components' divergence."""
        pulls = [Pull(belief, floor, 1 / hold) for belief in beliefs]
        adam = Adam(self._tilts)
        for step in range(steps):
            adam.step(self.gradient(pulls), _LEARNING_RATE * settling(step, steps))
            np.clip(self._tilts, -_LARGEST_LOGIT, _LARGEST_LOGIT, out=self._tilts)

    def confine(self, margins: Floats) -> None:
        """Rake the components until each bin's share is within its margin of its histogram's.

        Real rows in a cell that is never drawn, such as a pool that was left out, are counted in
        some bin by every query. They must not become more of that bin's values.
        """
        shares = np.exp(self._log_shares[:, 0])
        low, high = np.maximum(shares - margins, 1e-9), shares + margins
        for _ in range(_RAKING_STEPS):
            found = self._chances().mean(axis=1) + 1e-12
            shift = np.log(found.clip(low, high) / found)
            if np.abs(shift).max() < 1e-3:
                break
            self._tilts += shift.clip(-1, 1).astype(np.float32)[:, None]

    def gradient(self, pulls: Sequence[Pull]) -> Floats:
        chances = self._chances()
        features = self._features(chances)
        in_features = np.zeros_like(features)
        for pull in pulls:
            pull.add_gradient(features, in_features)
        gradient = self._bases.transposed_times(in_features[1:])
        gradient += self._tilts
        gradient *= chances
        gradient -= chances * self._totals.transposed_times(self._totals.times(gradient))
        return gradient

    def _features(self, chances: Floats) -> Floats:
        return np.vstack([np.ones_like(chances[:1]), self._bases.times(chances)])

    def _chances(self) -> Floats:
        odds = np.exp(self._tilts + self._log_shares)
        odds *= self._totals.transposed_times(1 / self._totals.times(odds))
        return np.asarray(odds)
