"""Merges a histogram's fine cells into the few bins that a method works on, and decodes them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dpsynth.arrays import Bools, Floats, Ints, choose, evenly
from dpsynth.encoding.histograms import Density, Histogram, Measurement, RangeHistogram, WordCounts
from dpsynth.private.expressions import (
    FIRST_LABEL,
    MISSING,
    OTHER,
    Bins,
    Crossed,
    Labels,
    Quantity,
    Ranges,
)
from dpsynth.schema.fields import Field

_NO_START = 1
"""In a histogram of differences, the cell of the rows that have nothing to measure from."""


@dataclass(frozen=True)
class Resolution:
    """How finely columns are binned."""

    ranges: int
    """How many bins of equal mass a column of numbers gets, beside its spikes."""
    most_labels: int
    least_mass: float
    """The fewest rows that are worth a bin."""


@dataclass(frozen=True, eq=False)
class BinnedColumn:
    """A column as methods see it: the query for its bins, and their noisy counts."""

    name: str
    bins: Bins
    """The partition to give to `PrivateTable.count`."""
    cells: Floats
    """The rows in each of the fine cells that the bins merge."""
    drawn: Bools
    """The fine cells that synthetic rows can hold. A required column's missing cell is not one."""
    variance: Floats
    """Of the noise in each bin's count."""
    ordered: int
    """The first this many bins are ranges in rising order. The rest stand alone."""
    edges: Ints | None
    """Of the fine cells that hold numbers, which follow the first. Labels have none."""
    importance: float = 1.0
    """How much its relations matter, against those of one of the table's own columns."""

    @cached_property
    def counts(self) -> Floats:
        """The rows in each bin."""
        return np.bincount(self.bins.bin_of_cell, self.cells).astype(np.float64)

    @cached_property
    def single(self) -> Bools:
        """Which bins hold almost only one value."""
        fine = self.bins.fine
        one_value = self.drawn.copy()
        if isinstance(fine, Ranges):
            one_value[2:-1] &= np.diff(fine.cuts) == 1
        elif self.edges is not None:  # numbers with words
            one_value[1 : len(self.edges)] &= np.diff(self.edges) == 1
        fullest = np.zeros(self.size)
        np.maximum.at(fullest, self.bins.bin_of_cell, self.cells * one_value)
        return fullest > 0.95 * self.counts

    @property
    def clear_cells(self) -> Bools:
        """Which fine cells hold the one value of a `single` bin."""
        return self.single[self.bins.bin_of_cell] & (
            self.cells > self.counts[self.bins.bin_of_cell] / 2
        )

    @property
    def size(self) -> int:
        """The number of bins."""
        return len(self.counts)

    @cached_property
    def shares(self) -> Floats:
        """Each bin's share of the rows."""
        return np.asarray(self.counts / self.counts.sum())

    @property
    def margins(self) -> Floats:
        """How wrong each share could be: by noise and, for a range, by cuts made inside a cell."""
        is_range = (np.arange(self.size) < self.ordered) & ~self.single
        return np.asarray(
            5 * np.sqrt(self.variance + 1) / self.counts.sum() + is_range * self.shares
        )


@dataclass(frozen=True, eq=False)
class Codebook:
    """Turns one column's bins back into cells of its histogram."""

    histogram: Histogram
    bin_of_cell: Ints
    required: bool
    since: str | None = None
    """If the histogram is of differences, the column that they are measured from."""
    bounds: tuple[float | None, float | None] = (None, None)
    """As declared."""

    @property
    def size(self) -> int:
        """The number of bins."""
        return int(self.bin_of_cell.max()) + 1

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest value that the bounds and the type allow."""
        return self.histogram.notation.within(*self.bounds)

    @cached_property
    def weights(self) -> Floats:
        """For each bin, the probability of each fine cell."""
        mass = self.filled.copy() if self.histogram.mass[1:].any() else np.zeros(len(self.filled))
        mass[MISSING] = 0 if self.required else self.histogram.mass[MISSING]
        weights = mass * (self.bin_of_cell == np.arange(self.size)[:, None])
        # A bin with no value of its own, as a required column's missing one, borrows from the rest.
        weights[weights.sum(axis=1) == 0] = self.filled
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def cells(self, bins: Ints, random: np.random.Generator) -> Ints:
        """Draw a fine cell from each of these bins, as often as its weight gives to within one."""
        if np.count_nonzero(self.weights) == self.size:
            return np.asarray(self.weights.argmax(axis=1).take(bins))
        cells, order = np.empty(len(bins), np.intp), np.argsort(bins, kind="stable")
        ends = np.cumsum(np.bincount(bins, minlength=self.size))
        for weights, rows in zip(self.weights, np.split(order, ends[:-1]), strict=True):
            cells[rows] = random.permutation(evenly(weights, len(rows), random))
        return cells

    def cells_of(self, values: Floats) -> Ints:
        """The fine cell that holds each of these values."""
        if isinstance(self.histogram, RangeHistogram):  # histories give a time for every row
            ticks = np.rint(values / self.histogram.step)
            cells = np.searchsorted(self.histogram.number_edges[1:-1], ticks, "right")
            cells += np.searchsorted(self.histogram.word_values, values, "right")
            return np.where(np.isnan(values), MISSING, 1 + cells)
        distinct, index = np.unique(values, return_inverse=True)
        return np.array([self.histogram.likelihoods(value).argmax() for value in distinct])[index]

    def draw_filled(self, count: int, random: np.random.Generator) -> Floats:
        """Values from the whole column, none of them missing."""
        cells = choose(self.filled[None, :], np.zeros(count, np.intp), random.random(count))
        return self.histogram.draw(cells, random)

    @cached_property
    def filled(self) -> Floats:
        """The mass of the cells that hold a value."""
        mass = self.histogram.mass.copy()
        mass[[MISSING, _NO_START] if self.since else MISSING] = 0
        return mass if mass.any() else self.histogram.fallback_cells.astype(np.float64)


def signal_to_noise(rows: float, columns: int, mu_squared: float, max_rows: int) -> float:
    """The rows over the noise on each count, were the budget spent on one histogram a column."""
    return rows / (max_rows * math.sqrt(columns / mu_squared))


def bin_column(
    field: Field, measured: Measurement, resolution: Resolution, cuts: Ints | None = None
) -> tuple[Codebook, BinnedColumn]:
    """Bin a measured column. Returns its codebook for decoding, and the methods' view of it.

    Ranges are cut at `cuts` if they are given, and otherwise at quantiles.
    """
    histogram, partition = measured.histogram, measured.partition
    if isinstance(histogram, RangeHistogram) and isinstance(partition, Ranges):
        words = measured.words
        measured, groups = _group_ranges(histogram, partition, measured.variance, resolution, cuts)
        if words:
            measured, groups = _add_word_cells(measured, groups, words, resolution.least_mass)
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
        edges=measured.histogram.number_edges
        if isinstance(measured.histogram, RangeHistogram)
        else None,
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
    histogram: RangeHistogram,
    partition: Ranges,
    variance: Floats,
    resolution: Resolution,
    cuts: Ints | None,
) -> tuple[Measurement, Ints]:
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
        cuts = np.unique(rest.quantiles(np.arange(1, count) / count)) if cuts is None else cuts
    fine = density.split(cuts)
    cell = np.searchsorted(density.edges, fine.edges[:-1], side="right") - 1
    apart = len(fine.mass) + 2
    groups = np.where(spikes[cell], apart + cell, np.searchsorted(cuts, fine.edges[:-1], "right"))
    variance = np.append(variance[0], Density(density.edges, variance[1:]).split(cuts).mass)
    histogram = replace(histogram, edges=fine.edges, mass=np.append(histogram.mass[0], fine.mass))
    measured = Measurement(histogram, replace(partition, cuts=fine.edges[1:-1]), variance)
    return measured, np.append(apart - 1, groups)


def _add_word_cells(
    measured: Measurement, groups: Ints, words: WordCounts, least_mass: float
) -> tuple[Measurement, Ints]:
    """Append a cell for each word to a grouped histogram. The rare words share one group."""
    histogram, ranges = measured.histogram, measured.partition
    assert isinstance(histogram, RangeHistogram)
    assert isinstance(ranges, Ranges)
    assert isinstance(ranges.value, Quantity)
    labels, places = Labels(ranges.value.column, words.texts), np.arange(len(words.texts))
    cells = np.tile(np.arange(ranges.size), (labels.size, 1))
    cells[FIRST_LABEL:] = ranges.size + places[:, None]
    histogram = replace(
        histogram,
        mass=np.append(histogram.mass, words.rows),
        edges=np.append(histogram.edges, histogram.edges[-1] + 1 + places),
        words=words.texts,
    )
    variance = np.append(measured.variance, np.full(len(places), words.sigma**2))
    partition = Bins(Crossed(labels, ranges), cells.ravel())
    # A group below the number of cells is a range, so all others move up with that number.
    groups = groups + len(places) * (groups >= len(groups))
    added = groups.max() + 1 + np.where(words.rows < least_mass, 0, 1 + places)
    return Measurement(histogram, partition, variance), np.append(groups, added)
