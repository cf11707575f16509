"""Nearest rows over mixed types and gaps, by blocked matrix products.

The squared distance is a sum over columns. Different labels add 1. Numbers add the square of the
difference in asinh(z)/2, where z counts standard deviations, and a gap adds 1 more than the mean
would.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from audits.arrays import REFERENCE_BLOCK, Floats, Ints, fingerprints, smallest
from audits.columns import Column, Labels, Numbers

# These trade time for the chance of missing a neighbour, or change only the time. Set by hand.
_MOST_AXES = 64
_HASHED_AXES = 24
_SPARE_CANDIDATES = 2
_MOST_BUCKETS = 64
_FEW_NUMBERS = 16  # with more, the numbers alone put most rows over 1 from any other

Search = Callable[[Floats, Floats, int], tuple[Floats, Ints]]
"""What `smallest` does, which is nearly all the work. A caller may have a faster way."""


class Nearest(NamedTuple):
    """For each query, from the nearest outward."""

    rows: Ints
    distances: Floats


class Space:
    """Rows as points. References are bucketed by their labels, and compared a block at a time."""

    def __init__(
        self,
        columns: Sequence[Column],
        search: Search | None = None,
        bucket_rows: int = 2048,
        block_rows: int = REFERENCE_BLOCK,
    ) -> None:
        self._search = search or smallest
        self._bucket_rows, self._block_rows = bucket_rows, block_rows
        self._numbers = [column for column in columns if isinstance(column, Numbers)]
        self._labels = [column for column in columns if isinstance(column, Labels)]
        self._axes = [_axes(len(column.labels)) for column in self._labels]
        self._gappy = [column for column in self._numbers if column.gaps.any()]
        self._approximate = any(len(column.labels) > _MOST_AXES for column in self._labels)

    def nearest(self, queries: Ints, references: Ints, count: int = 1) -> Nearest:
        """Each query's nearest references. Ties go by order, and with too few the last repeats."""
        rows = np.zeros((len(queries), count), np.intp)
        distances = np.full((len(queries), count), np.inf)
        # Rounding breaks some ties by the place in a block, and members would otherwise come first.
        order = np.random.default_rng(0).permutation(len(queries))
        for places, alike in self._buckets(queries[order], references, count):
            some = order[places]
            rows[some], distances[some] = self._compare_all(queries[some], alike, count)
        # A row outside a query's bucket differs in a label, so it is at least 1 away.
        if len(rest := order[distances[order, -1] >= 1]):
            rows[rest], distances[rest] = self._compare_all(queries[rest], references, count)
        return Nearest(rows, distances)

    def _buckets(self, queries: Ints, references: Ints, count: int) -> Iterator[tuple[Ints, Ints]]:
        """Places among the queries, with references that include all that have their labels.

        A query whose labels fewer than `count` references have is in no bucket.
        """
        buckets = min(len(references) // self._bucket_rows, _MOST_BUCKETS)
        if buckets < 2 or not self._labels or len(self._numbers) > _FEW_NUMBERS:
            return
        rows = np.concatenate([queries, references])
        kinds, distinct = pd.factorize(fingerprints(c.values[rows] for c in self._labels))
        ours, theirs = np.split(kinds, [len(queries)])
        hopeful = np.flatnonzero(np.bincount(theirs, minlength=len(distinct))[ours] >= count)
        ours, theirs = ours[hopeful] % buckets, theirs % buckets
        for bucket in np.unique(ours):
            yield hopeful[ours == bucket], references[theirs == bucket]

    def _compare_all(self, queries: Ints, references: Ints, count: int) -> Nearest:
        wanted = min(count + _SPARE_CANDIDATES * self._approximate, len(references))
        points = self.points(queries)
        points[:, :-1] *= -2
        points[:, -1] = 1
        used = points.any(axis=0)  # a label that no query has adds nothing to the products
        points = points.compress(used, axis=1)
        scores: Floats = np.empty((len(queries), 0), np.float32)
        rows: Ints = np.empty((len(queries), 0), np.intp)
        for first in range(0, len(references), self._block_rows):
            block = references[first : first + self._block_rows]
            others = self.points(block).compress(used, axis=1)
            best, places = self._search(points, others, min(wanted, len(block)))
            scores, rows = np.hstack([scores, best]), np.hstack([rows, block[places]])
            order = np.argsort(scores, axis=1, kind="stable")[:, :wanted]
            scores, rows = np.take_along_axis(scores, order, 1), np.take_along_axis(rows, order, 1)
        # Products in float32 find the candidates. Their distances are then worked out exactly.
        distances = self.distances(queries[:, None], rows)
        ranks = np.arange(count).clip(max=wanted - 1)
        order = np.argsort(distances, axis=1, kind="stable")[:, ranks]
        return Nearest(np.take_along_axis(rows, order, 1), np.take_along_axis(distances, order, 1))

    def distances(self, first: Ints, second: Ints) -> Floats:
        """The exact distances between rows, paired by broadcasting."""
        squares = np.zeros(np.broadcast_shapes(first.shape, second.shape))
        for labels in self._labels:
            squares += labels.values[first] != labels.values[second]
        for numbers in self._numbers:
            squares += (_position(numbers, first) - _position(numbers, second)) ** 2
        for numbers in self._gappy:
            squares += np.isnan(numbers.values[first]) != np.isnan(numbers.values[second])
        return np.sqrt(squares)

    def points(self, rows: Ints) -> Floats:
        """Each row's coordinates, and then its squared length."""
        parts = [axes[c.values[rows]] for c, axes in zip(self._labels, self._axes, strict=True)]
        parts += [_position(column, rows) for column in self._numbers]
        parts += [np.isnan(column.values[rows]) for column in self._gappy]
        parts.append(np.zeros(len(rows)))
        points = np.concatenate([p.reshape(len(rows), -1) for p in parts], axis=1, dtype=np.float32)
        points[:, -1] = np.einsum("ij,ij->i", points, points)
        return points


def _position(column: Numbers, rows: Ints) -> Floats:
    return np.nan_to_num(column.scale.position(column.values[rows]))


def _axes(labels: int) -> Floats:
    """Points a distance of 1 apart: exactly for a few labels, and roughly for very many."""
    if labels <= _MOST_AXES:
        return np.eye(labels, dtype=np.float32) * np.float32(0.5**0.5)
    signs = np.random.default_rng(0).integers(2, size=(labels, _HASHED_AXES), dtype=np.int8)
    return signs * np.float32((2 / _HASHED_AXES) ** 0.5)
