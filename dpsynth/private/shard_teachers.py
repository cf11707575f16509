"""The PATE-GAN paper's teachers: one-layer discriminators, each trained on its own shard."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.special import expit

from accounting import LaplaceVotes
from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.private import noise
from dpsynth.private.mechanisms import Mechanisms, OverspendError

_STEPS = 5
_LEARNING_RATE = 2.0


class ShardTeachers:
    """All the teachers' weights are one matrix, and a step of all of them is two products.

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
        mechanisms: Mechanisms,
    ) -> None:
        self.votes_left = schedule.count
        self._inverse_scale = schedule.inverse_scale
        self._mechanisms = mechanisms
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
        return self._mechanisms.noisy_max(votes, len(self._weights), self._inverse_scale)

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
