"""Marginals, written as sums of products of features.

A column's features are linear in its one-hot code, so the mean products of two or three columns'
features are their marginal in another basis. That basis lets one query spend unequally on the
parts of many marginals, and makes a typical row's contribution far shorter than the worst row's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.private.expressions import Partition
from dpsynth.private.vectors import Vector, WeightedSum, by_person

T = TypeVar("T", bound=np.generic)
_STRIP = 96
_LARGEST = 1e20  # no product of such numbers overflows, so no row can give a NaN


@dataclass(frozen=True, eq=False)
class Terms:
    """Products of three features: `left[h]`, `right[h]` and `tails[t]` wherever `wanted[h, t]`.

    Feature 0 is always one, which gives the products of one and of two.
    """

    left: Ints
    right: Ints
    tails: Ints
    wanted: Bools

    @property
    def factors(self) -> Ints:
        """The three features of each term."""
        heads, tails = np.nonzero(self.wanted)
        return np.stack([self.left[heads], self.right[heads], self.tails[tails]])

    def grid(self, values: NDArray[T]) -> NDArray[T]:
        """One value for each term, laid out by head and tail."""
        grid = np.zeros(self.wanted.shape, dtype=values.dtype)
        grid[self.wanted] = values
        return grid

    @cached_property
    def strips(self) -> list[tuple[slice, slice]]:
        """The grid, a few heads at a time, with just the span of tails that those heads want.

        Pairs fill only a triangle, and a strip's factors stay in the processor's cache.
        """
        strips = []
        for first in range(0, len(self.wanted), _STRIP):
            heads = slice(first, first + _STRIP)
            if len(tails := np.flatnonzero(self.wanted[heads].any(axis=0))):
                strips.append((heads, slice(tails[0], tails[-1] + 1)))
        return strips

    def heads(self, features: Floats, strip: slice) -> Floats:
        """For a strip of heads, the product of their two features in each row."""
        heads = features[self.right[strip]]
        if self.left.any():
            heads *= features[self.left[strip]]
        return heads

    def sums(self, features: Floats, row_weights: Floats) -> Floats:
        """Each term's weighted sum over the rows, which are the columns of `features`."""
        weighted = features[self.tails] * row_weights
        grid = np.empty(self.wanted.shape, weighted.dtype)
        for heads, tails in self.strips:
            np.matmul(self.heads(features, heads), weighted[tails].T, out=grid[heads, tails])
        return np.asarray(grid[self.wanted])


@dataclass(frozen=True, eq=False)
class Products(Vector):
    """Each term times its weight. A row's vector is scaled down if need be to unit length.

    `bases[column][feature, bin]` gives the features, numbered from 1 across the columns.
    """

    columns: Sequence[Partition]
    bases: Sequence[Floats]
    terms: Sequence[Terms]
    weights: Sequence[Floats]
    block_rows = 1024

    def __post_init__(self) -> None:
        if not all(np.abs(part).max(initial=0) < _LARGEST for part in (*self.bases, *self.weights)):
            raise ValueError("Features and weights must be finite and of moderate size.")
        if [basis.shape[1] for basis in self.bases] != [column.size for column in self.columns]:
            raise ValueError("Every bin needs its features.")

    @property
    def size(self) -> int:
        return sum(map(len, self.weights))

    def of_people(self, values: Ints, sizes: Ints, norm: int) -> tuple[Floats, WeightedSum]:
        """No vector is formed, so a person's length is bounded by the sum of their rows'."""
        features = features_of(values, [basis.astype(np.float64) for basis in self.bases])
        squares = self.squared_lengths(features)
        factors = clipping(squares)

        def weighted_sum(of_people: Floats) -> Floats:
            sums = self.sums(features, factors * np.repeat(of_people, sizes))
            return np.asarray(sums * np.concatenate(self.weights))

        lengths = by_person(factors * np.sqrt(squares), sizes)
        return lengths * self.size ** (1 / norm - 1 / 2), weighted_sum

    @cached_property
    def _squares(self) -> list[Floats]:
        return [part.grid(w**2) for part, w in zip(self.terms, self.weights, strict=True)]

    def squared_lengths(self, features: Floats) -> Floats:
        """The squared length of each row's vector of weighted terms, without forming it."""
        squares = features**2
        total = np.zeros(features.shape[1])
        for part, grid in zip(self.terms, self._squares, strict=True):
            of_tails = squares[part.tails]
            for heads, tails in part.strips:
                by_head = grid[heads, tails] @ of_tails[tails]
                total += np.einsum("hr,hr->r", by_head, part.heads(squares, heads))
        return total

    def sums(self, features: Floats, row_weights: Floats) -> Floats:
        """The terms' sums, before their weights."""
        return np.concatenate([part.sums(features, row_weights) for part in self.terms])


def features_of(codes: Ints, bases: Sequence[Floats]) -> Floats:
    """A column of features for each row of `codes`."""
    parts = (basis.take(column, axis=1) for basis, column in zip(bases, codes.T, strict=True))
    return np.concatenate([np.ones((1, len(codes)), dtype=bases[0].dtype), *parts])


def clipping(squared_lengths: Floats) -> Floats:
    """The factor that brings each row's length down to one at most."""
    return np.asarray(np.maximum(squared_lengths, 1) ** -0.5)
