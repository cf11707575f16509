"""PATE's teachers: one for each person in closed form, or the paper's, trained on shards."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from scipy.special import expit
from torch.nn.functional import embedding_bag

from accounting import LaplaceVotes
from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.private import noise
from dpsynth.private.expressions import Partition
from dpsynth.private.mechanisms import Accountant, NoisyMax, OverspendError
from dpsynth.private.vectors import Vector

_STEPS = 5
_LEARNING_RATE = 2.0


@dataclass(frozen=True, eq=False)
class QuadraticVotes(Vector):
    """Each person is a teacher, whose vector is their centred scores for some generated rows.

    A score is the sum, over pairs of different columns, of the product of the two columns'
    likenesses between the query and the teacher's own row. It is what a discriminator on pair
    features becomes after one gradient step from zero, and takes two table look-ups a column.
    `likeness[bin, query]` runs over the bins of all `columns`, one column after another.
    """

    columns: Sequence[Partition]
    likeness: Floats
    block_rows = 128

    def __post_init__(self) -> None:
        if len(self.likeness) != sum(column.size for column in self.columns):
            raise ValueError("Every bin needs a likeness.")

    @property
    def size(self) -> int:
        return len(self.likeness.T)

    def of_rows(self, values: Ints) -> Floats:
        first_bins, likeness, squares = self._tables
        bins = torch.from_numpy(np.ascontiguousarray(values + first_bins))
        sums = embedding_bag(bins, likeness, mode="sum")
        scores = sums.square_().sub_(embedding_bag(bins, squares, mode="sum")).double().numpy()
        scores -= scores.mean(axis=1, keepdims=True)
        return scores

    @cached_property
    def _tables(self) -> tuple[Ints, torch.Tensor, torch.Tensor]:
        likeness = torch.from_numpy(np.ascontiguousarray(self.likeness, np.float32))
        return np.cumsum([0, *(c.size for c in self.columns[:-1])]), likeness, likeness.square()


class ShardTeachers:
    """One-layer discriminators. All their weights are one matrix, and a step is two products.

    Each person draws a shard once, with a coin of their own. A teacher's weights depend on its
    shard and on generated rows alone, so one person changes at most one vote on each query.
    """

    def __init__(
        self,
        codes: Ints,
        widths: Sequence[int],
        sizes: Ints,
        shards: int,
        schedule: LaplaceVotes,
        accountant: Accountant,
    ) -> None:
        self.votes_left = schedule.count
        self._accountant, self._mechanism = accountant, NoisyMax(shards, schedule.inverse_scale)
        self._first_bins = np.cumsum([0, *widths[:-1]])
        self._weights = np.zeros((shards, sum(widths)))
        shard_of_person = (noise.coins(len(sizes)) * shards).astype(np.int64)
        shard_of_row = np.repeat(shard_of_person, sizes)
        # Each real row has ones only among its own teacher's weights.
        own_bins = codes + self._first_bins + shard_of_row[:, None] * sum(widths)
        self._real = _one_hots(own_bins, self._weights.size)
        self._row_weights = 1 / np.bincount(shard_of_row)[shard_of_row]

    def vote(self, practice: Ints, queries: Ints) -> Bools:
        """Train against the generated `practice` rows, then say which `queries` seem real."""
        if len(queries) > self.votes_left:
            raise OverspendError(f"Only {self.votes_left} more votes are paid for.")
        self.votes_left -= len(queries)
        fake = self._features(practice)
        for _ in range(_STEPS):
            self._step(fake)
        votes = np.sum(self._features(queries) @ self._weights.T > 0, axis=1)
        return self._accountant.release(self._mechanism, votes)

    def _step(self, fake: sparse.csr_array) -> None:
        """Descend each teacher's cross-entropy, averaged over its real rows and the fake ones."""
        missed = expit(-(self._real @ self._weights.ravel())) * self._row_weights
        fooled: Floats = expit(fake @ self._weights.T) / fake.shape[0]
        ascent = (self._real.T @ missed).reshape(self._weights.shape) - (fake.T @ fooled).T
        self._weights += _LEARNING_RATE / len(self._first_bins) * ascent

    def _features(self, codes: Ints) -> sparse.csr_array:
        return _one_hots(codes + self._first_bins, self._weights.shape[1])


def _one_hots(bins: Ints, width: int) -> sparse.csr_array:
    rows, columns = bins.shape
    starts = np.arange(rows + 1) * columns
    return sparse.csr_array((np.ones(bins.size), bins.ravel(), starts), shape=(rows, width))
