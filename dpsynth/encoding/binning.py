"""Merges a histogram's fine cells into the few bins that a model works on."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.encoding.codebook import Codebook
from dpsynth.encoding.density import Density
from dpsynth.encoding.findings import Measured
from dpsynth.encoding.histograms import RangeHistogram
from dpsynth.private.expressions import FIRST_LABEL, MISSING, OTHER, Bins, Labels, Ranges
from dpsynth.schema.fields import Field


@dataclass(frozen=True)
class Resolution:
    ranges: int
    """How many bins of equal mass a column of numbers gets, beside its spikes."""
    most_labels: int
    least_mass: float
    """The fewest rows that are worth a bin."""


@dataclass(frozen=True, eq=False)
class BinnedColumn:
    """A column as trainers see it: a way to ask about its bins, and their noisy counts."""

    name: str
    bins: Bins
    cells: Floats
    """The rows in each of the fine cells that the bins merge."""
    drawn: Bools
    """The fine cells that synthetic rows can hold, which a required column's gaps are not."""
    variance: Floats
    ordered: int
    """The first this many bins are ranges in rising order. The rest stand alone."""
    edges: Ints | None
    """Of the fine cells that hold numbers, which are all but the first. Labels have none."""

    @cached_property
    def counts(self) -> Floats:
        return np.bincount(self.bins.bin_of_cell, self.cells).astype(np.float64)

    @cached_property
    def single(self) -> Bools:
        """Which bins are all but wholly one fine cell that holds one value."""
        fine = self.bins.fine
        one_value = self.drawn.copy()
        if isinstance(fine, Ranges):
            one_value[2:-1] &= np.diff(fine.cuts) == 1
        fullest = np.zeros(self.size)
        np.maximum.at(fullest, self.bins.bin_of_cell, self.cells * one_value)
        return fullest > 0.95 * self.counts

    @property
    def clear_cells(self) -> Bools:
        """The fine cells that are such bins."""
        return self.single[self.bins.bin_of_cell] & (
            self.cells > self.counts[self.bins.bin_of_cell] / 2
        )

    @property
    def size(self) -> int:
        return len(self.counts)

    @cached_property
    def shares(self) -> Floats:
        return np.asarray(self.counts / self.counts.sum())

    @property
    def margins(self) -> Floats:
        """How wrong each share could be: by noise and, for a range, by cuts made inside a cell."""
        is_range = (np.arange(self.size) < self.ordered) & ~self.single
        return np.asarray(
            5 * np.sqrt(self.variance + 1) / self.counts.sum() + is_range * self.shares
        )


def signal_to_noise(rows: float, columns: int, mu_squared: float, max_rows: int) -> float:
    """The rows over the noise on each count, were the budget spent on one histogram a column."""
    return rows / (max_rows * math.sqrt(columns / mu_squared))


def bin_column(
    field: Field, measured: Measured, resolution: Resolution
) -> tuple[Codebook, BinnedColumn]:
    histogram, partition = measured.histogram, measured.partition
    if isinstance(histogram, RangeHistogram) and isinstance(partition, Ranges):
        measured, groups = _group_ranges(histogram, partition, measured.variance, resolution)
    else:
        groups = _group_labels(histogram.mass, resolution)
    mass = measured.histogram.mass
    # Cells that seem empty go to the heaviest bin, where their few rows do the least harm.
    group_mass = np.bincount(groups, mass)
    groups = np.where(group_mass[groups] > 0, groups, group_mass.argmax())
    kept, bin_of_cell = np.unique(groups, return_inverse=True)
    since = measured.quantity and measured.quantity.since
    start, bounds = since.column if since else None, (field.minimum, field.maximum)
    codebook = Codebook(measured.histogram, bin_of_cell, field.required, start, bounds)
    column = BinnedColumn(
        field.name,
        Bins(measured.partition, bin_of_cell),
        mass,
        codebook.weights.sum(axis=0) > 0,
        np.bincount(bin_of_cell, measured.variance * (mass > 0)).astype(np.float64),
        ordered=0 if isinstance(partition, Labels) else int(np.sum(kept < len(groups))),
        edges=measured.histogram.edges if isinstance(measured.histogram, RangeHistogram) else None,
    )
    return codebook, column


def _group_labels(mass: Floats, resolution: Resolution) -> Ints:
    groups = np.arange(len(mass))
    rank = np.argsort(np.argsort(-mass, kind="stable"))
    rare = (mass < resolution.least_mass) | (rank >= resolution.most_labels)
    groups[rare & (groups >= FIRST_LABEL)] = OTHER
    if mass[MISSING] and not mass[groups == OTHER].any():
        groups[OTHER] = MISSING
    return groups


def _group_ranges(
    histogram: RangeHistogram, partition: Ranges, variance: Floats, resolution: Resolution
) -> tuple[Measured, Ints]:
    """Groups below the number of cells are ranges, in order; the rest are spikes and missing."""
    density = Density(histogram.edges, histogram.mass[1:])
    clear_points = density.points & (density.mass >= resolution.least_mass)
    few_values = (
        clear_points.sum() <= 1.6 * resolution.ranges
        and density.mass[clear_points].sum() > 0.97 * density.mass.sum()
    )
    if few_values:
        spikes = np.zeros(len(density.mass), dtype=bool)
        cuts = density.edges[:-1][clear_points][1:]
    else:
        spikes = clear_points & (density.mass > density.mass.sum() / resolution.ranges)
        rest = Density(density.edges, density.mass * ~spikes)
        count = min(resolution.ranges, max(1, int(rest.mass.sum() / resolution.least_mass / 2)))
        cuts = np.unique(rest.quantiles(np.arange(1, count) / count))
    fine = density.split(cuts)
    cell = np.searchsorted(density.edges, fine.edges[:-1], side="right") - 1
    apart = len(fine.mass) + 2
    groups = np.where(spikes[cell], apart + cell, np.searchsorted(cuts, fine.edges[:-1], "right"))
    variance = np.append(variance[0], Density(density.edges, variance[1:]).split(cuts).mass)
    histogram = replace(histogram, edges=fine.edges, mass=np.append(histogram.mass[0], fine.mass))
    measured = Measured(histogram, replace(partition, cuts=fine.edges[1:-1]), variance)
    return measured, np.append(apart - 1, groups)
