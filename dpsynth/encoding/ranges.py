"""Measures a column of numbers or times: first where the rows lie, then how many lie where."""

import math
from dataclasses import replace

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.encoding.column_budget import ColumnBudget
from dpsynth.encoding.density import Density
from dpsynth.encoding.evidence import CLEAR, PHANTOM, bar, shrunk_toward, smooth_faint
from dpsynth.encoding.findings import Measured
from dpsynth.encoding.histograms import RangeHistogram
from dpsynth.encoding.locating import cuts, few_ticks, locate, zoom
from dpsynth.encoding.quantizer import MOST_UNIT_CELLS, Quantizer, find_ruler
from dpsynth.encoding.recounting import recounted
from dpsynth.encoding.spikes import find_spikes
from dpsynth.private.expressions import MISSING, Quantity

_MOST_TICKS_COUNTED_ONCE = 32


def measure_ranges(
    quantity: Quantity, low: float | None, high: float | None, allowance: ColumnBudget
) -> Measured:
    ruler, steps = find_ruler(quantity, low, high, allowance)
    if ruler.high - ruler.low < MOST_UNIT_CELLS:
        edges = np.arange(ruler.low, ruler.high + 2)
        return _measure(ruler, Density(edges, np.ones(len(edges) - 1)), (), None, allowance)
    ruler, density = locate(ruler, allowance)
    values, grid = tuple[float, ...](), None
    if not (density.mass.any() and few_ticks(density)):
        spikes = find_spikes(ruler, density, allowance)
        if values := tuple(spikes.counts):
            density = spikes.gathered(ruler, density)
            if steps:
                grid = steps.without(spikes.counts, spikes.sigma).common_step(allowance.rows)
    return _measure(ruler, zoom(ruler, density, allowance), values, grid, allowance)


def spread_of(measured: Measured) -> float:
    low, high = middle_of(measured)
    return high - low


def middle_of(measured: Measured) -> tuple[float, float]:
    """The ends of the middle four fifths of the values."""
    histogram = measured.histogram
    if measured.guessed or not (isinstance(histogram, RangeHistogram) and histogram.mass[1:].any()):
        return -math.inf, math.inf
    low, high = Density(histogram.edges, histogram.mass[1:]).quantiles(np.array([0.1, 0.9]))
    return float(low) * histogram.step, float(high) * histogram.step


def _measure(
    ruler: Quantizer,
    prior: Density,
    spikes: tuple[float, ...],
    grid: float | None,
    allowance: ColumnBudget,
) -> Measured:
    """Spend all that is left on one histogram, as fine as its noise allows."""
    pieces = round(2 * (prior.mass.sum() / allowance.sigma) ** 0.4)
    edges = ruler.edges(cuts(prior, min(max(pieces, 4), 256), CLEAR * allowance.sigma))
    recount = few_ticks(prior) and len(edges) > _MOST_TICKS_COUNTED_ONCE
    noisy = allowance.count(ruler.partition(edges), allowance.left / (2 if recount else 1))
    sigma = noisy.sigma
    missing = noisy.values[MISSING] * (noisy.values[MISSING] > PHANTOM * sigma)
    density = prior.reweighted(edges, _denoised(noisy.values[1:], sigma, edges, prior))

    # The rows that are not missing must be somewhere, even if noise hides most of them.
    unseen = allowance.rows - max(noisy.values[MISSING], 0) - density.mass.sum()
    counted = 1 + np.unique(_ranges_of(density, edges)[density.mass > 0]).size
    doubt = math.hypot(allowance.rows_sigma, sigma * math.sqrt(counted))
    guessed = False
    if unseen > PHANTOM * doubt + 0.5 or not (missing or density.mass.any()):
        guessed = not (prior.mass.any() or density.mass.any())
        density = _topped_up(density, max(unseen, 1), prior, ruler)

    variance = sigma**2 * _shares_within(edges, density)
    if recount and density.mass.any():
        density, variance = recounted(ruler, density, variance, sigma, allowance)

    notation = replace(ruler.quantity.notation, grid=grid if grid and grid > ruler.step else None)
    mass = np.append(missing, density.mass)
    histogram = RangeHistogram(notation, mass, ruler.step, density.edges, spikes)
    variance = np.append(sigma**2, variance)
    return Measured(histogram, ruler.partition(density.edges), variance, guessed=guessed)


def _denoised(counts: Floats, sigma: float, edges: Ints, prior: Density) -> Floats:
    """A count needs little proof where the prior expects rows, and much where it does not."""
    fine = prior.split(edges)
    forecast = np.bincount(_ranges_of(fine, edges), fine.mass).astype(np.float64)
    expected = forecast > 0
    mass = counts * (counts > bar(len(counts), 1e-3) * sigma)
    if expected.any():
        mass[expected] = (
            smooth_faint(counts[expected], sigma)
            if few_ticks(prior)
            else shrunk_toward(forecast[expected], counts[expected], sigma)
        )
    return np.asarray(mass)


def _topped_up(density: Density, rows: float, prior: Density, ruler: Quantizer) -> Density:
    """Add rows where the prior expected some and none were seen, or else wherever seems best."""
    expected = prior.split(density.edges).mass
    places = (expected * (density.mass == 0), density.mass, density.edges[:-1] == ruler.home)
    shape = next(place for place in places if place.any())
    return Density(density.edges, density.mass + rows * shape / shape.sum())


def _shares_within(edges: Ints, density: Density) -> Floats:
    """Each cell's share of the counted range that it lies in, and so of that count's noise."""
    ranges = _ranges_of(density, edges)
    return np.asarray(density.mass / np.maximum(np.bincount(ranges, density.mass), 1e-9)[ranges])


def _ranges_of(fine: Density, edges: Ints) -> Ints:
    return np.searchsorted(edges, fine.edges[:-1], side="right") - 1
