"""Fits a mixture of product distributions to the posterior means, with gradients written out."""

from collections.abc import Sequence

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.encoding.binning import BinnedColumn
from dpsynth.methods.adam import Adam, linear_decay
from dpsynth.methods.marginal.posterior import Posterior
from dpsynth.methods.marginal.terms import Basis
from dpsynth.private.vectors import Terms
from dpsynth.sampling.samplers import Mixture

# Set by hand on the benchmark tables.
_LEARNING_RATE = 0.07
_LARGEST_LOGIT = 20.0
_RAKING_STEPS = 50
_PIECE_WIDTH = 64  # a product for each block would be all overhead, and one for the whole all zeros


class Estimator:
    """Components of equal weight, each penalised for its KL divergence from the columns' shares.

    The penalty fills in whatever was not measured with as little structure as it can.
    """

    def __init__(
        self,
        columns: Sequence[BinnedColumn],
        basis: Basis,
        components: int,
        random: np.random.Generator,
    ) -> None:
        widths = [column.size for column in columns]
        self._ends = np.cumsum(widths)[:-1]
        self._totals = BlockDiagonal([np.ones((1, width)) for width in widths])
        self._basis = BlockDiagonal(basis.matrices)
        shares = np.concatenate([column.shares for column in columns])
        self._log_shares = np.log(shares, dtype=np.float32)[:, None]
        self._random = random
        self._logits = random.standard_normal((len(shares), components), dtype=np.float32)

    @property
    def mixture(self) -> Mixture:
        """The model as it stands."""
        probabilities = self._probabilities()
        weights = np.full(probabilities.shape[1], 1 / probabilities.shape[1])
        return Mixture(weights, [part.T for part in np.split(probabilities, self._ends)])

    def predict(self, terms: Terms) -> Floats:
        """The model's mean of each term."""
        features = self._features(self._probabilities())
        return terms.sums(features, np.ones(1) / features.shape[1])

    def grow(self, components: int) -> None:
        """Split the components into that many, each a little apart from its twins."""
        self._logits = self._logits[:, np.arange(components) % self._logits.shape[1]].copy()
        self._logits += 0.5 * self._random.standard_normal(self._logits.shape, dtype=np.float32)

    def fit(
        self, posteriors: Sequence[Posterior], steps: int, floor: float, penalty: float
    ) -> None:
        """Run Adam. `floor` is added to each variance, and `penalty` weighs the divergence."""
        errors = [SquaredError(posterior, floor, penalty) for posterior in posteriors]
        adam = Adam(self._logits)
        for step in range(steps):
            adam.step(self.gradient(errors), _LEARNING_RATE * linear_decay(step, steps))
            np.clip(self._logits, -_LARGEST_LOGIT, _LARGEST_LOGIT, out=self._logits)

    def rake(self, margins: Floats) -> None:
        """Rake the components until each bin's share is within its margin of its histogram's.

        Real rows in a cell that is never drawn, such as a pool that was left out, are counted in
        some bin by every query. They must not become more of that bin's values.
        """
        shares = np.exp(self._log_shares[:, 0])
        low, high = np.maximum(shares - margins, 1e-9), shares + margins
        for _ in range(_RAKING_STEPS):
            found = self._probabilities().mean(axis=1) + 1e-12
            shift = np.log(found.clip(low, high) / found)
            if np.abs(shift).max() < 1e-3:
                break
            self._logits += shift.clip(-1, 1).astype(np.float32)[:, None]

    def gradient(self, errors: Sequence["SquaredError"]) -> Floats:
        """The gradient in the logits of the errors, plus that of the divergence."""
        probabilities = self._probabilities()
        features = self._features(probabilities)
        in_features = np.zeros_like(features)
        for error in errors:
            error.add_gradient(features, in_features)
        gradient = self._basis.transposed_times(in_features[1:])
        gradient += self._logits
        gradient *= probabilities
        gradient -= probabilities * self._totals.transposed_times(self._totals.times(gradient))
        return gradient

    def _features(self, probabilities: Floats) -> Floats:
        return np.vstack([np.ones_like(probabilities[:1]), self._basis.times(probabilities)])

    def _probabilities(self) -> Floats:
        odds = np.exp(self._logits + self._log_shares)
        odds *= self._totals.transposed_times(1 / self._totals.times(odds))
        return np.asarray(odds)


class SquaredError:
    """Half the precision-weighted squared error of one set of terms."""

    def __init__(self, posterior: Posterior, floor: float, penalty: float) -> None:
        terms = self._terms = posterior.terms
        self._targets = terms.grid(posterior.mean.astype(np.float32))
        weights = (1 / penalty) * posterior.confidence / (posterior.variance + floor)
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


class BlockDiagonal:
    """A block-diagonal matrix, multiplied a few blocks at a time."""

    def __init__(self, blocks: Sequence[Floats]) -> None:
        rows, columns = np.cumsum([(0, 0), *(block.shape for block in blocks)], axis=0).T
        self._shape = rows[-1], columns[-1]
        self._pieces: list[tuple[slice, slice, Floats]] = []
        starts = np.flatnonzero(np.diff(columns[:-1] // _PIECE_WIDTH, prepend=-1))
        for first, end in zip(starts, [*starts[1:], len(blocks)], strict=True):
            top, left = rows[first], columns[first]
            piece = np.zeros((rows[end] - top, columns[end] - left), dtype=np.float32)
            for at in range(first, end):
                down, across = rows[at : at + 2] - top, columns[at : at + 2] - left
                piece[slice(*down), slice(*across)] = blocks[at]
            self._pieces.append((slice(top, rows[end]), slice(left, columns[end]), piece))

    def times(self, matrix: Floats) -> Floats:
        """`self @ matrix`"""
        product = np.empty((self._shape[0], matrix.shape[1]), dtype=np.float32)
        for rows, columns, piece in self._pieces:
            np.matmul(piece, matrix[columns], out=product[rows])
        return product

    def transposed_times(self, matrix: Floats) -> Floats:
        """`self.T @ matrix`"""
        product = np.empty((self._shape[1], matrix.shape[1]), dtype=np.float32)
        for rows, columns, piece in self._pieces:
            np.matmul(piece.T, matrix[rows], out=product[columns])
        return product
