"""The vectors that a query may sum, and the one place where a person's part in a sum is bounded.

A person's vector is the sum of their kept rows'. Like expressions, these are plain data.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from audits.arrays import joint_cells
from dpsynth.arrays import Floats, Ints
from dpsynth.private.expressions import Expression, Partition
from dpsynth.private.rows import Rows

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
    starts, total = np.append(0, np.cumsum(sizes)), np.zeros(vector.size)
    people = max(1, vector.block_rows // rows.view.max_rows)
    with np.errstate(all="ignore"):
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
