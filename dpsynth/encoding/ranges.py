"""Measures a column of numbers or times: first where the rows lie, then how many lie where."""

import math
from dataclasses import replace

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.encoding.histograms import Density, Measurement, RangeHistogram
from dpsynth.encoding.locating import find_spikes, has_few_ticks, locate, quantile_cuts, zoom
from dpsynth.encoding.noisy_counts import (
    Z_CLEAR,
    Z_STRICT,
    ColumnBudget,
    critical_z,
    shrunk_toward,
    smoothed,
)
from dpsynth.encoding.quantizer import MOST_UNIT_CELLS, Quantizer, find_quantizer
from dpsynth.private.expressions import MISSING, Quantity

_MOST_TICKS_COUNTED_ONCE = 32


def measure_ranges(
    quantity: Quantity, low: float | None, high: float | None, budget: ColumnBudget
) -> Measurement:
    """Spend all of `budget` on a histogram of the quantity, whose bounds may be open."""
    quantizer, steps = find_quantizer(quantity, low, high, budget)
    if quantizer.high - quantizer.low < MOST_UNIT_CELLS:
        edges = np.arange(quantizer.low, quantizer.high + 2)
        return _measure(quantizer, Density(edges, np.ones(len(edges) - 1)), (), None, budget)
    quantizer, density = locate(quantizer, budget)
    values, grid = tuple[float, ...](), None
    if not (density.mass.any() and has_few_ticks(density)):
        spikes = find_spikes(quantizer, density, budget)
        if values := tuple(spikes.counts):
            density = spikes.gathered(quantizer, density)
            if steps:
                grid = steps.without(spikes.counts, spikes.sigma).common_step(budget.rows)
    return _measure(quantizer, zoom(quantizer, density, budget), values, grid, budget)


def outer_deciles(measured: Measurement) -> tuple[float, float]:
    """The first and the ninth decile, or infinities if nothing is known of them."""
    histogram = measured.histogram
    if measured.guessed or not (isinstance(histogram, RangeHistogram) and histogram.mass[1:].any()):
        return -math.inf, math.inf
    low, high = Density(histogram.edges, histogram.mass[1:]).quantiles(np.array([0.1, 0.9]))
    return float(low) * histogram.step, float(high) * histogram.step


def _measure(
    quantizer: Quantizer,
    prior: Density,
    spikes: tuple[float, ...],
    grid: float | None,
    budget: ColumnBudget,
) -> Measurement:
    """Spend all that is left on one histogram, as fine as its noise allows."""
    pieces = round(2 * (prior.mass.sum() / budget.sigma) ** 0.4)
    edges = quantizer.edges(quantile_cuts(prior, min(max(pieces, 4), 256), Z_CLEAR * budget.sigma))
    recount = has_few_ticks(prior) and len(edges) > _MOST_TICKS_COUNTED_ONCE
    noisy = budget.count(quantizer.partition(edges), budget.left / (2 if recount else 1))
    sigma = noisy.sigma
    missing = noisy.values[MISSING] * (noisy.values[MISSING] > Z_STRICT * sigma)
    density = prior.reweighted(edges, _denoised(noisy.values[1:], sigma, edges, prior))

    # The rows that are not missing must be somewhere, even if noise hides most of them.
    unseen = budget.rows - max(noisy.values[MISSING], 0) - density.mass.sum()
    counted = 1 + np.unique(_ranges_of(density, edges)[density.mass > 0]).size
    unseen_sigma = math.hypot(budget.rows_sigma, sigma * math.sqrt(counted))
    guessed = False
    if unseen > Z_STRICT * unseen_sigma + 0.5 or not (missing or density.mass.any()):
        guessed = not (prior.mass.any() or density.mass.any())
        density = _topped_up(density, max(unseen, 1), prior, quantizer)

    variance = sigma**2 * _shares_within(edges, density)
    if recount and density.mass.any():
        density, variance = _recounted(quantizer, density, variance, sigma, budget)

    notation = replace(
        quantizer.quantity.notation, grid=grid if grid and grid > quantizer.step else None
    )
    mass = np.append(missing, density.mass)
    histogram = RangeHistogram(notation, mass, quantizer.step, density.edges, spikes)
    variance = np.append(sigma**2, variance)
    return Measurement(histogram, quantizer.partition(density.edges), variance, guessed=guessed)


def _denoised(counts: Floats, sigma: float, edges: Ints, prior: Density) -> Floats:
    """A count needs little proof where the prior expects rows, and much where it does not."""
    fine = prior.split(edges)
    forecast = np.bincount(_ranges_of(fine, edges), fine.mass).astype(np.float64)
    expected = forecast > 0
    mass = counts * (counts > critical_z(len(counts), 1e-3) * sigma)
    if expected.any():
        mass[expected] = (
            smoothed(counts[expected], sigma)
            if has_few_ticks(prior)
            else shrunk_toward(forecast[expected], counts[expected], sigma)
        )
    return np.asarray(mass)


def _topped_up(density: Density, rows: float, prior: Density, quantizer: Quantizer) -> Density:
    """Add rows where the prior expected some and none were seen, or else wherever seems best."""
    expected = prior.split(density.edges).mass
    places = (expected * (density.mass == 0), density.mass, density.edges[:-1] == quantizer.origin)
    shape = next(place for place in places if place.any())
    return Density(density.edges, density.mass + rows * shape / shape.sum())


def _shares_within(edges: Ints, density: Density) -> Floats:
    """Each cell's share of the counted range that it lies in, and so of that count's noise."""
    ranges = _ranges_of(density, edges)
    return np.asarray(density.mass / np.maximum(np.bincount(ranges, density.mass), 1e-9)[ranges])


def _ranges_of(fine: Density, edges: Ints) -> Ints:
    return np.searchsorted(edges, fine.edges[:-1], side="right") - 1


def _recounted(
    quantizer: Quantizer,
    density: Density,
    variance: Floats,
    first_sigma: float,
    budget: ColumnBudget,
) -> tuple[Density, Floats]:
    """Count again by deciles, spikes and empty stretches, and average the two counts.

    The noise in single ticks adds up along the column, and hides thin tails altogether.
    """
    starts, seen = density.edges[:-1], density.mass > 0
    spiked = density.points & (density.mass > density.mass.sum() / 10)
    tenths = Density(density.edges, density.mass * ~spiked).quantiles(np.arange(1, 10) / 10)
    edges = quantizer.edges(tenths, starts[spiked], starts[spiked] + 1, density.support_edges)
    edges = np.intersect1d(edges, density.edges)
    noisy = budget.count(quantizer.partition(edges), budget.left)
    counts, ranges = noisy.values[1:].clip(min=0), np.searchsorted(edges, starts, "right") - 1

    before, noise = np.bincount(ranges, density.mass), np.bincount(ranges, variance)
    gain = np.where(before > 0, noise / (noise + noisy.sigma**2), counts > Z_STRICT * noisy.sigma)
    after = before + gain * (counts - before)
    # A tail that the first count missed is lower than that count's noise, so it must be this long.
    reach = 1 + after[ranges] / (first_sigma / 2)
    distance = np.abs(starts[:, None] - starts[seen]).min(axis=1)
    shape = np.where(seen, density.mass, np.exp(-distance / reach) * density.points)
    shape /= np.maximum(np.bincount(ranges, shape), 1e-300)[ranges]
    variance = np.where(seen, variance * (1 - gain[ranges]), shape * noisy.sigma**2)
    return Density(density.edges, shape * after[ranges]), variance
