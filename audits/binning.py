"""The cuts, scales and ranks by which both the audit and the release gate compare tables.

The audit takes them from the real rows, and the gate from the synthetic rows alone.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from audits.arrays import Floats, Ints

T = TypeVar("T")
# How finely tables are compared, set by hand.
MARGINAL_RANGES, TRANSITION_RANGES, _LENGTH_RANGES = 10, 5, 16
MOST_GROUPS = 200


class Scale(NamedTuple):
    """Places numbers at asinh(z)/2, where z counts standard deviations, to keep outliers near."""

    centre: float
    spread: float

    @classmethod
    def of(cls, values: Floats) -> "Scale":
        """The mean and standard deviation of the values that are not missing."""
        filled = values[~np.isnan(values)]
        return cls(float(filled.mean()), float(filled.std()) or 1.0) if len(filled) else cls(0, 1)

    def position(self, values: Floats) -> Floats:
        """Where the values lie, in units of the distance between two labels."""
        return np.arcsinh((values - self.centre) / self.spread) / 2

    def value_at(self, positions: Floats) -> Floats:
        """The inverse of `position`."""
        return self.centre + self.spread * np.sinh(2 * positions)


def ranges_of(values: Floats | Ints, cuts: Floats | Ints) -> Ints:
    """Each value's cell: 0 if it is missing, and then the ranges that start at each cut."""
    return np.where(np.isnan(values), 0, 1 + np.searchsorted(cuts, values, side="right"))


def equal_mass_cuts(values: Floats, count: int) -> Floats:
    """Cuts that set apart each value that would fill a range, and part the rest into `count`."""
    filled = values[~np.isnan(values)]
    distinct, counts = np.unique(filled, return_counts=True)
    spikes = distinct[counts * count >= len(filled)]
    rest = filled[~np.isin(filled, spikes)]
    starts = np.quantile(rest, np.arange(count) / count, method="lower") if len(rest) else rest
    return np.unique(np.concatenate([np.unique(starts)[1:], spikes, np.nextafter(spikes, np.inf)]))


def length_cuts(lengths: Ints) -> Ints:
    """Cuts for the lengths of histories, which set apart lengths that are not among these."""
    starts = np.unique(lengths)
    if len(starts) <= _LENGTH_RANGES:
        return np.union1d(starts, starts + 1)
    levels = np.arange(_LENGTH_RANGES) / _LENGTH_RANGES
    return np.union1d(np.quantile(lengths, levels, method="lower"), [lengths.max() + 1])


def standard_ranks(cells: Ints, size: int = 0) -> Floats:
    """For each ordered cell, its middle rank among these, at a mean of 0 and a variance of 1."""
    counts = np.bincount(cells, minlength=size)
    ranks = np.cumsum(counts) - counts / 2
    return np.asarray((ranks - ranks[cells].mean()) / ranks[cells].std())


def lag_correlation(pairs: Ints) -> float | None:
    """Spearman's, between a row of earlier cells and one of later. None if either is constant."""
    if not pairs.size or not np.ptp(pairs, axis=1).all():
        return None
    earlier, later = (standard_ranks(cells)[cells] for cells in pairs)
    return float(np.mean(earlier * later))


def choose_groups(columns: Sequence[T], order: int, random: np.random.Generator) -> list[list[T]]:
    """Every group of `order` columns, or a random `MOST_GROUPS` of them."""
    if math.comb(len(columns), order) <= MOST_GROUPS:
        return [list(group) for group in itertools.combinations(columns, order)]
    picks: set[tuple[int, ...]] = set()
    while len(picks) < MOST_GROUPS:
        picks.add(tuple(sorted(random.choice(len(columns), order, replace=False))))
    return [[columns[at] for at in pick] for pick in sorted(picks)]


def total_variation(first: Ints, second: Ints, size: int) -> float:
    """The distance between two samples' shares of `size` cells, or 1 if the second is empty."""
    if not len(second):
        return 1.0
    shares = [np.bincount(cells, minlength=size) / len(cells) for cells in (first, second)]
    return float(np.abs(shares[0] - shares[1]).sum() / 2)
