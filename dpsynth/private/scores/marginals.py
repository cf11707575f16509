"""Counts of rows, or of consecutive pairs of them, to set beside the synthetic table's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.private.scores.grades import Grid


@dataclass(frozen=True, eq=False)
class Marginals:
    """Several marginals' counts, end to end. A row adds one to each marginal."""

    grid: Grid
    groups: Sequence[tuple[int, ...]]

    def counts(self, rows: Floats) -> Ints:
        cells, widths = self.grid(rows), self.grid.widths
        tallies = []
        for first, *rest in self.groups:
            joint, size = cells[first], widths[first]
            for column in rest:
                joint, size = joint * widths[column] + cells[column], size * widths[column]
            tallies.append(np.bincount(joint, minlength=size))
        return np.concatenate(tallies)


class Transitions(Marginals):
    """Of the rows that follow another, which are those whose last value is missing."""

    def counts(self, rows: Floats) -> Ints:
        return super().counts(_followers(rows))


@dataclass(frozen=True, eq=False)
class Strides(Marginals):
    """For some columns, the sum of how much further than `usual` a row is from the one before.

    A stride is half the squared difference of two standard ranks, whose mean is 1 less their
    correlation. It is counted in ticks, and a row has no more ticks than there are `groups`.
    """

    TICKS = 64
    scales: Mapping[int, Floats]
    """For each column that is used, each cell's standard rank, or NaN."""
    usual: Mapping[tuple[int, int], float]

    @classmethod
    def of(
        cls, grid: Grid, scales: Mapping[int, Floats], usual: Mapping[tuple[int, int], float]
    ) -> "Strides":
        # Many columns seldom take long strides at once, so each needs less room.
        room = round(cls.TICKS * (1 + 4 / math.sqrt(len(usual))))
        return cls(grid, list(usual) * room, scales, usual)

    def counts(self, rows: Floats) -> Ints:
        cells = self.grid(_followers(rows))
        ranks = {at: scale[cells[at]] for at, scale in self.scales.items()}
        strides = [(ranks[a] - ranks[b]) ** 2 / 2 - usual for (a, b), usual in self.usual.items()]
        ticks = np.nan_to_num(np.column_stack(strides) * self.TICKS, posinf=0, neginf=0)
        excess = np.abs(ticks).sum(axis=1, keepdims=True) / len(self.groups)
        return np.asarray((ticks / np.maximum(excess, 1)).astype(np.int64).sum(axis=0))


def _followers(rows: Floats) -> Floats:
    return rows[np.isnan(rows[:, -1]), :-1]
