"""Pays to learn roughly where on the number line a column's rows lie."""

import itertools
import math
from dataclasses import replace

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.encoding.column_budget import ColumnBudget
from dpsynth.encoding.density import Density
from dpsynth.encoding.evidence import CLEAR, bar, spread
from dpsynth.encoding.quantizer import MOST_UNIT_CELLS, Quantizer
from dpsynth.private.expressions import MAX_TICK, MISSING
from dpsynth.private.mechanisms import NoisyCounts
from dpsynth.schema.notation import SECONDS_PER_DAY

_DOUBLING = 2 ** np.arange(1, MAX_TICK.bit_length() - 1)
_MOST_ZOOMS = 6
_ZOOM = 32
_FAINT = 150
_GENERATION = 20 * 365 * SECONDS_PER_DAY


def locate(ruler: Quantizer, allowance: ColumnBudget) -> tuple[Quantizer, Density]:
    """Count on a public grid. If rows lie past its last tick, again with a coarser step."""
    while True:
        most = 0.2 if ruler.bounded else 0.3
        cost = max(allowance.price(1 / 60, most=0.3), allowance.price(1 / 250, most))
        edges = _grid(ruler)
        noisy = allowance.count(ruler.partition(edges), cost)
        # Without bounds a false alarm is a value like 10**17, so it has to be far rarer.
        mass = _located(noisy, 3e-3) if ruler.bounded else _located(noisy, 1e-6, in_threes=True)
        far = np.maximum(-edges[:-1], edges[1:]) >= MAX_TICK
        out_of_reach = max(-ruler.least, ruler.most) > MAX_TICK * ruler.step
        if not (out_of_reach and mass[far].sum() > 0.01 * mass.sum()):
            break
        ruler = replace(ruler, step=float(f"{ruler.step * 1000:.0e}"))
    filled = allowance.rows - noisy.values[MISSING]
    doubt = math.hypot(allowance.rows_sigma, noisy.sigma * math.sqrt(1 + np.count_nonzero(mass)))
    if not mass.any():
        mass = _best_guess(noisy, edges, ruler.bounded)
        mass *= max(filled, noisy.sigma) / max(mass.sum(), 1e-9)
    elif filled - mass.sum() > CLEAR * doubt:
        mass = _widened(mass, noisy)
    return ruler, _bridged(Density(edges, mass), noisy)


def zoom(ruler: Quantizer, density: Density, allowance: ColumnBudget) -> Density:
    """Count again in narrower ranges while one holds most of the rows, as years or latitudes do."""
    for _ in range(_MOST_ZOOMS):
        ranges = density.mass[~density.points] if ruler.bounded else _rejoined(density)
        # A faint column cannot afford to look twice unless one range holds nearly everything.
        most = 0.4 if ranges.sum() > _FAINT * allowance.sigma else 0.75
        crowded = ranges.max(initial=0) > max(most * ranges.sum(), 0.05 * density.mass.sum())
        if few_ticks(density) or not crowded:
            break
        edges = ruler.edges(cuts(density, _ZOOM, least_mass=0))
        noisy = allowance.count(ruler.partition(edges), allowance.price(1 / 200, most=0.15))
        finer = density.reweighted(edges, _located(noisy, 1e-3))
        # Pieces too faint to see mean that the rows are spread out after all.
        if finer.mass[~finer.points].sum() < 0.7 * ranges.sum():
            break
        density = finer
    return density


def few_ticks(density: Density) -> bool:
    return bool(density.widths[density.mass > 0].sum() <= MOST_UNIT_CELLS)


def cuts(density: Density, pieces: int, least_mass: float) -> Ints:
    """Cut into ranges of about equal mass that grow lighter toward the tails."""
    occupied = density.mass > 0
    starts, ends = density.edges[:-1][occupied], density.edges[1:][occupied]
    if few_ticks(density):
        return np.concatenate([starts, *map(np.arange, starts, ends + 1)])
    ranges = Density(density.edges, density.mass * ~density.points)
    tails = 0.5 ** np.arange(1, 7) / pieces
    tails = tails[tails * ranges.mass.sum() > least_mass]
    pieces = max(2, round(pieces * math.sqrt(ranges.mass.sum() / density.mass.sum())))
    levels = np.concatenate([tails, np.arange(1, pieces) / pieces, 1 - tails])
    points = starts[ends - starts == 1]
    return np.concatenate([ranges.quantiles(levels), density.shores, points, points + 1])


def _grid(ruler: Quantizer) -> Ints:
    """Logarithmic about zero, with even cells too between bounds."""
    doubling, near_zero = _DOUBLING, np.array([-1, 0, 1, 2])
    if not ruler.bounded:
        if ruler.quantity.notation.type in ("date", "datetime") and not ruler.quantity.since:
            # Dates do not crowd around 1970, so narrow cells there would only hide births in noise.
            doubling = doubling[doubling * ruler.step > _GENERATION]
            return ruler.edges(-doubling, doubling)
        return ruler.edges(-doubling, near_zero, doubling)
    doubling = doubling[doubling > (ruler.high - ruler.low) / 2**14]
    even = np.linspace(ruler.low, ruler.high, 9)
    return ruler.edges(-doubling, near_zero, doubling, even, np.array([ruler.low + 1]))


def _rejoined(density: Density) -> Floats:
    """The mass of each range, taking those that only a spike parts as one."""
    spike = density.points & (density.mass > 0)
    starts = ~spike & ~np.append(False, spike[:-1])
    return np.bincount(np.cumsum(starts), density.mass * ~density.points).astype(np.float64)


def _located(noisy: NoisyCounts, false_alarms: float, in_threes: bool = False) -> Floats:
    """Cells that are clear alone, or `in_threes` as a low hump is, and the likely ones beside."""
    counts = noisy.values[1:]
    least = bar(len(counts), false_alarms) * noisy.sigma
    seeds = counts > least
    if in_threes:
        seeds |= (_in_threes(counts) > least) & (counts > 2 * noisy.sigma)
    return counts * spread(seeds, counts > 2 * noisy.sigma)


def _in_threes(counts: Floats) -> Floats:
    """Each count with its two neighbours, scaled to have the noise of one."""
    return np.convolve(counts, np.ones(3))[1:-1] / math.sqrt(3)


def _widened(mass: Floats, noisy: NoisyCounts) -> Floats:
    """Many rows are unaccounted for, so the faint cells near the clear ones get the benefit."""
    counts = noisy.values[1:]
    near = np.convolve(mass > 0, np.ones(3))[1:-1] > 0
    return np.asarray(np.maximum(counts, 0) * spread(near, counts > noisy.sigma))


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
    doubt = 2.5 + np.log2(np.maximum(-edges[:-1], edges[1:])) / 12
    margin = np.maximum(heights, together) - doubt
    seeds = (margin > 0) & (margin == margin.max())
    return np.asarray(np.maximum(heights, 0) * spread(seeds, heights > 1))
