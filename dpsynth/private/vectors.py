"""The vectors that a query may sum, and the one place where a person's part in a sum is bounded.

A person's vector is the sum of their kept rows'. Like expressions, these are plain data.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from audits.arrays import joint_cells
from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.private.expressions import Expression, Partition
from dpsynth.private.rows import Rows

T = TypeVar("T", bound=np.generic)
_LARGEST = 1e20  # no product of such numbers overflows, so no row can give a NaN
WeightedSum = Callable[[Floats], Floats]
"""Given a weight for each person, the weighted sum of their vectors."""


class Vector:
    """A vector for each row, worked out from its values in `columns`."""

    columns: Sequence[Expression]
    block_rows: ClassVar[int] = 262_144

    @property
    def size(self) -> int:
        """The number of entries."""
        raise NotImplementedError

    def of_rows(self, values: Any) -> Floats:
        """The vectors of some rows, in float64."""
        raise NotImplementedError

    def of_people(self, values: Any, sizes: Ints, norm: int) -> tuple[Floats, WeightedSum]:
        """For people with these numbers of rows: each one's length or more, and a way to sum them.

        A vector that is too long to form gives both in a way of its own.
        """
        vectors = by_person(self.of_rows(values), sizes)
        squares = np.einsum("ij,ij->i", vectors, vectors)
        vectors[~np.isfinite(squares)] = 0
        lengths = np.sqrt(squares) if norm == 2 else np.abs(vectors).sum(axis=1)
        return lengths, lambda weights: weights @ vectors


def clipped_sum(rows: Rows, vector: Vector, bound: float, norm: int) -> Floats:
    """The sum of the people's vectors, each scaled down if need be to a length of `bound`.

    `norm` is 1 or 2. A person whose length is no number counts as zero.
    """
    if not 1e-12 <= bound <= 1e12:
        raise ValueError(f"The bound must be from 1e-12 to 1e12, not {bound}.")
    values, sizes = rows.matrix(vector.columns)
    if not len(sizes):  # a made-up row, so that a faulty vector fails on every table alike
        vector.of_people(np.zeros((1, values.shape[1]), values.dtype), np.ones(1, int), norm)
    starts, total = np.append(0, np.cumsum(sizes)), np.zeros(vector.size)
    people = max(1, vector.block_rows // rows.view.max_rows)
    for first in range(0, len(sizes), people):
        end = min(first + people, len(sizes))
        block = values[starts[first] : starts[end]]
        lengths, weighted_sum = vector.of_people(block, sizes[first:end], norm)
        total += weighted_sum(np.nan_to_num(bound / np.maximum(lengths, bound)))
    return total


def by_person(values: Floats, sizes: Ints) -> Floats:
    """Sum the values of rows that are in order of person."""
    if len(sizes) == len(values):
        return values
    return np.add.reduceat(values, np.cumsum(sizes) - sizes)


@dataclass(frozen=True, eq=False)
class Stacked(Vector):
    """The values of some expressions. A missing one counts as zero."""

    columns: Sequence[Expression]

    @property
    def size(self) -> int:
        return len(self.columns)

    def of_rows(self, values: Any) -> Floats:
        return np.where(np.isnan(values), 0.0, values).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Marginals(Vector):
    """For each group of columns, a one in the row's joint cell. The sum is their marginals."""

    columns: Sequence[Partition]
    groups: Sequence[Sequence[int]]

    @property
    def size(self) -> int:
        return sum(int(np.prod([self.columns[at].size for at in group])) for group in self.groups)

    def of_people(self, values: Any, sizes: Ints, norm: int) -> tuple[Floats, WeightedSum]:
        def weighted_sum(weights: Floats) -> Floats:
            cells, of_rows, tallies = np.asfortranarray(values).T, np.repeat(weights, sizes), []
            for group in self.groups:
                widths = [self.columns[at].size for at in group]
                joint, size = joint_cells([cells[at] for at in group], widths)
                tallies.append(np.bincount(joint, of_rows, size))
            return np.concatenate(tallies)

        return sizes * len(self.groups) ** (1 / norm), weighted_sum


@dataclass(frozen=True, eq=False)
class Terms:
    """Products of three features: `left[h]`, `right[h]` and `tails[t]` wherever `wanted[h, t]`.

    Feature 0 is always one, which gives the products of one and of two.
    """

    left: Ints
    right: Ints
    tails: Ints
    wanted: Bools
    strip: int = 96
    """How many heads are multiplied at a time."""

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
        for first in range(0, len(self.wanted), self.strip):
            heads = slice(first, first + self.strip)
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
    """Marginals in another basis: each term times its weight, clipped to unit length for a row.

    `bases[column][feature, bin]` gives the features, numbered from 1 across the columns. They are
    linear in a column's one-hot code, so their mean products are its marginals. The basis lets one
    query spend unequally on their parts, and makes a typical row far shorter than the worst.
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
        features = features_of(values, self.bases)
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
