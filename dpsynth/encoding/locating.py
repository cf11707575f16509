"""Measures roughly where a column's numbers lie: on a grid, by zooming in, and at spikes."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.encoding.histograms import Density
from dpsynth.encoding.noisy_counts import Z_CLEAR, ColumnBudget, critical_z, hysteresis
from dpsynth.encoding.quantizer import MOST_UNIT_CELLS, Quantizer
from dpsynth.private.expressions import MAX_TICK, MISSING
from dpsynth.private.mechanisms import NoisyCounts
from dpsynth.schema.notation import SECONDS_PER_DAY

_DOUBLING = 2 ** np.arange(1, MAX_TICK.bit_length() - 1)
_MOST_ZOOMS = 6
_ZOOM_CELLS = 32
_AMPLE_SNR = 150
"""The signal-to-noise ratio above which a column can afford to zoom readily."""
_FINEST_DATE_CELL = 20 * 365 * SECONDS_PER_DAY
"""In a column of dates, no cell of the first grid is narrower than this many seconds."""
_MOST_SPIKES = 512
_Z_WORTH_ASKING = 10
"""Spikes are sought only if some cell's count has this z-score."""
_NEIGHBOURING_TICKS = 3
_TAIL_SCALES = 5


def locate(quantizer: Quantizer, budget: ColumnBudget) -> tuple[Quantizer, Density]:
    """Count on a public grid. If rows lie past its last tick, again with a coarser step."""
    while True:
        most = 0.2 if quantizer.bounded else 0.3
        cost = max(budget.price(1 / 60, most=0.3), budget.price(1 / 250, most))
        edges = _grid(quantizer)
        noisy = budget.count(quantizer.partition(edges), cost)
        # Without bounds a false alarm is a value like 10**17, so it has to be far rarer.
        false_alarms = 3e-3 if quantizer.bounded else 1e-6
        mass = _thresholded(noisy, false_alarms, in_threes=not quantizer.bounded)
        far = np.maximum(-edges[:-1], edges[1:]) >= MAX_TICK
        out_of_reach = max(-quantizer.least, quantizer.most) > MAX_TICK * quantizer.step
        if not (out_of_reach and mass[far].sum() > 0.01 * mass.sum()):
            break
        quantizer = replace(quantizer, step=float(f"{quantizer.step * 1000:.0e}"))
    filled = budget.rows - noisy.values[MISSING]
    sigma = math.hypot(budget.rows_sigma, noisy.sigma * math.sqrt(1 + np.count_nonzero(mass)))
    if not mass.any():
        mass = _best_guess(noisy, edges, quantizer.bounded)
        mass *= max(filled, noisy.sigma) / max(mass.sum(), 1e-9)
    elif filled - mass.sum() > Z_CLEAR * sigma:
        mass = _widened(mass, noisy)
    return quantizer, _bridged(Density(edges, mass), noisy)


def zoom(quantizer: Quantizer, density: Density, budget: ColumnBudget) -> Density:
    """Count again in narrower ranges while one holds most of the rows, as years or latitudes do."""
    for _ in range(_MOST_ZOOMS):
        ranges = density.mass[~density.points] if quantizer.bounded else _rejoined(density)
        # A faint column cannot afford to look twice unless one range holds nearly everything.
        most = 0.4 if ranges.sum() > _AMPLE_SNR * budget.sigma else 0.75
        crowded = ranges.max(initial=0) > max(most * ranges.sum(), 0.05 * density.mass.sum())
        if has_few_ticks(density) or not crowded:
            break
        edges = quantizer.edges(quantile_cuts(density, _ZOOM_CELLS, least_mass=0))
        noisy = budget.count(quantizer.partition(edges), budget.price(1 / 200, most=0.15))
        finer = density.reweighted(edges, _thresholded(noisy, 1e-3))
        # Pieces too faint to see mean that the rows are spread out after all.
        if finer.mass[~finer.points].sum() < 0.7 * ranges.sum():
            break
        density = finer
    return density


def has_few_ticks(density: Density) -> bool:
    """Whether the rows lie on so few ticks that each can have a cell."""
    return bool(density.widths[density.mass > 0].sum() <= MOST_UNIT_CELLS)


def quantile_cuts(density: Density, pieces: int, least_mass: float) -> Ints:
    """Cut into ranges of about equal mass that grow lighter toward the tails."""
    occupied = density.mass > 0
    starts, ends = density.edges[:-1][occupied], density.edges[1:][occupied]
    if has_few_ticks(density):
        return np.concatenate([starts, *map(np.arange, starts, ends + 1)])
    ranges = Density(density.edges, density.mass * ~density.points)
    tails = 0.5 ** np.arange(1, 7) / pieces
    tails = tails[tails * ranges.mass.sum() > least_mass]
    pieces = max(2, round(pieces * math.sqrt(ranges.mass.sum() / density.mass.sum())))
    levels = np.concatenate([tails, np.arange(1, pieces) / pieces, 1 - tails])
    points = starts[ends - starts == 1]
    return np.concatenate([ranges.quantiles(levels), density.support_edges, points, points + 1])


def _grid(quantizer: Quantizer) -> Ints:
    """Logarithmic about zero, with even cells too between bounds."""
    doubling, near_zero = _DOUBLING, np.array([-1, 0, 1, 2])
    if not quantizer.bounded:
        if (
            quantizer.quantity.notation.type in ("date", "datetime")
            and not quantizer.quantity.since
        ):
            # Dates do not crowd around 1970, so narrow cells there would only hide births in noise.
            doubling = doubling[doubling * quantizer.step > _FINEST_DATE_CELL]
            return quantizer.edges(-doubling, doubling)
        return quantizer.edges(-doubling, near_zero, doubling)
    doubling = doubling[doubling > (quantizer.high - quantizer.low) / 2**14]
    even = np.linspace(quantizer.low, quantizer.high, 9)
    return quantizer.edges(-doubling, near_zero, doubling, even, np.array([quantizer.low + 1]))


def _rejoined(density: Density) -> Floats:
    """The mass of each range, taking those that only a spike parts as one."""
    spike = density.points & (density.mass > 0)
    starts = ~spike & ~np.append(False, spike[:-1])
    return np.bincount(np.cumsum(starts), density.mass * ~density.points).astype(np.float64)


def _thresholded(noisy: NoisyCounts, false_alarms: float, in_threes: bool = False) -> Floats:
    """Cells that are clear alone, or `in_threes` as a low hump is, and the likely ones beside."""
    counts = noisy.values[1:]
    least = critical_z(len(counts), false_alarms) * noisy.sigma
    seeds = counts > least
    if in_threes:
        seeds |= (_in_threes(counts) > least) & (counts > 2 * noisy.sigma)
    return counts * hysteresis(seeds, counts > 2 * noisy.sigma)


def _in_threes(counts: Floats) -> Floats:
    """Each count with its two neighbours, scaled to have the noise of one."""
    return np.convolve(counts, np.ones(3))[1:-1] / math.sqrt(3)


def _widened(mass: Floats, noisy: NoisyCounts) -> Floats:
    """Take in the faint cells near the clear ones, when many rows are unaccounted for."""
    counts = noisy.values[1:]
    near = np.convolve(mass > 0, np.ones(3))[1:-1] > 0
    return np.asarray(np.maximum(counts, 0) * hysteresis(near, counts > noisy.sigma))


def _bridged(density: Density, noisy: NoisyCounts) -> Density:
    """Fill each hole that is too narrow to have shown, as the grid's cells near zero are."""
    mass, widths = density.mass.copy(), density.widths
    found = np.flatnonzero((mass > 0) & ~density.points)
    for left, right in itertools.pairwise(found):
        hole = left + 1 + np.flatnonzero(mass[left + 1 : right] == 0)
        fill = widths[hole] * min(mass[left] / widths[left], mass[right] / widths[right])
        narrow = widths[hole].sum() <= 2 * (widths[left] + widths[right])
        shortfall = fill.sum() - noisy.values[1:][hole].sum()
        if narrow and shortfall < 2 * noisy.sigma * math.sqrt(len(hole)):
            mass[hole] = fill
    return Density(density.edges, mass)


def _best_guess(noisy: NoisyCounts, edges: Ints, bounded: bool) -> Floats:
    """Where the rows probably are, when no cell is clear. Without bounds, perhaps nowhere."""
    heights = noisy.values[1:] / noisy.sigma
    if bounded:
        return np.asarray(np.maximum(heights, 1e-3) ** 2)
    # Rows usually fill a few neighbouring cells, and small values are likelier than vast ones.
    together = _in_threes(heights)
    penalty = 2.5 + np.log2(np.maximum(-edges[:-1], edges[1:])) / 12
    margin = np.maximum(heights, together) - penalty
    seeds = (margin > 0) & (margin == margin.max())
    return np.asarray(np.maximum(heights, 0) * hysteresis(seeds, heights > 1))


@dataclass(frozen=True)
class Spikes:
    """Exact values that many rows share, such as 0, 40 hours or 999, with their noisy counts."""

    counts: dict[float, int]
    sigma: float
    threshold: float = 0

    def gathered(self, quantizer: Quantizer, density: Density) -> Density:
        """Move each spike's rows from the range that it lies in to a cell of its own."""
        ticks = np.array(list(map(quantizer.tick, self.counts)), dtype=np.int64)
        counts = np.array(list(self.counts.values()), dtype=np.float64)
        cell = np.searchsorted(density.edges, ticks, side="right") - 1
        taken = np.bincount(cell, counts, len(density.mass))
        rest = density.mass - taken
        # Nothing may be invented around a sentinel such as -1, or between codes.
        bare = self._negligible(rest, taken, 1 + np.bincount(cell, minlength=len(rest)))
        bare |= self._negligible(rest.sum(), taken.sum(), len(counts) + np.count_nonzero(rest))
        rest = np.where(bare, 0, np.maximum(rest, 0.02 * density.mass))
        spiked = Density(density.edges, rest).split(np.concatenate([ticks, ticks + 1]))
        if not quantizer.bounded:
            for at in np.unique(cell):
                here = cell == at
                spiked = self._tapered(
                    spiked, density.edges[at : at + 2], ticks[here], counts[here]
                )
        np.add.at(spiked.mass, np.searchsorted(spiked.edges, ticks), counts)
        return spiked

    def _tapered(self, rest: Density, ends: Ints, ticks: Ints, counts: Floats) -> Density:
        """Neighbouring spikes that only just pass are the crest of a hump, and the rest its tails.

        Left spread between the grid's `ends`, those would be body temperatures of 25 to 51.
        """
        apart = np.abs(ticks[:, None] - ticks)
        in_crest = ((apart > 0) & (apart <= _NEIGHBOURING_TICKS)).any(axis=1)
        if not (counts[in_crest] < 2 * self.threshold).any():
            return rest
        crest = ticks[in_crest]
        rows = rest.mass[slice(*np.searchsorted(rest.edges, ends))].sum()
        # A tail that starts at the threshold's height needs this scale to hold all those rows.
        scale = max(rows / self.threshold, 1)
        reach = np.rint(scale * np.arange(2 * _TAIL_SCALES + 1) / 2).astype(np.int64)
        fine = rest.split(np.append(crest.min() - reach, crest.max() + 1 + reach).clip(*ends))
        inside = slice(*np.searchsorted(fine.edges, ends))
        starts, widths = fine.edges[inside], fine.widths[inside]
        distance = np.maximum(crest.min() - starts - widths, starts - crest.max() - 1).clip(0)
        shape = widths * np.exp(-distance / scale) * (distance < reach[-1])
        fine.mass[inside] = rows * shape / shape.sum()
        return fine

    def _negligible(self, rest: ArrayLike, spiked: ArrayLike, terms: ArrayLike) -> Bools:
        """Whether `rest`, a sum of so many noisy `terms`, may be noise and is small anyway."""
        most = np.minimum(Z_CLEAR * self.sigma * np.sqrt(terms), np.divide(spiked, 10))
        return np.asarray(np.less(rest, most))


def find_spikes(quantizer: Quantizer, density: Density, budget: ColumnBudget) -> Spikes:
    """The values whose noisy counts pass a threshold. None are sought if none could pass."""
    cost = max(budget.price(1 / 60, most=0.25), budget.price(1 / 250, most=0.12))
    sigma = budget.sigma * math.sqrt(budget.left / cost)
    # A spike holds no more than its range does, so there may be none tall enough to be released.
    if 0 < density.mass.max() < _Z_WORTH_ASKING * sigma:
        return Spikes({}, sigma)
    spikes = _ask(quantizer, budget, cost)
    # Several spikes that hold many of the rows suggest codes, of which more are worth column.
    coded = len(spikes.counts) > 2 and sum(spikes.counts.values()) > 0.3 * density.mass.sum()
    if coded and budget.left > 4 * cost:
        return _ask(quantizer, budget, budget.left / 2)
    return spikes


def _ask(quantizer: Quantizer, budget: ColumnBudget, cost: float) -> Spikes:
    found = budget.keys(quantizer.quantity, cost)
    values = [
        value for value in map(float, found.counts) if quantizer.least <= value <= quantizer.most
    ]
    commonest = sorted(values, key=lambda value: -found.counts[value])[:_MOST_SPIKES]
    return Spikes({value: found.counts[value] for value in commonest}, found.sigma, found.threshold)
