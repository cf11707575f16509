"""Measures a column of numbers or times: first where the rows lie, then how many lie where."""

import math
from dataclasses import dataclass

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.encoding.allowance import Allowance
from dpsynth.encoding.density import Density
from dpsynth.encoding.evidence import CLEAR, PHANTOM, bar, believed, smooth_faint, spread
from dpsynth.encoding.findings import Measured
from dpsynth.encoding.histograms import RangeHistogram
from dpsynth.private.columns import Quantity
from dpsynth.private.keys import Values
from dpsynth.private.mechanisms import NoisyCounts
from dpsynth.private.partitions import MAX_TICK, MISSING, Ranges
from dpsynth.private.spellings import NUMBER_STEPS, TIME_STEPS, Steps
from dpsynth.tables.notation import SECONDS_PER_DAY, TIME_TYPES

MOST_UNIT_CELLS = 128
_MOST_SPIKES = 64
_MOST_ZOOMS = 3
_YEARS_1_TO_9999 = (-62_135_510_400.0, 253_402_128_000.0)


@dataclass(frozen=True)
class Ruler:
    """A quantity, its step, and the ticks from `low` to `high` that it may take."""

    quantity: Quantity
    step: float
    low: int
    high: int
    bounded: bool

    def tick(self, value: float) -> int:
        return min(max(round(value / self.step), self.low), self.high)

    def edges(self, *cuts: Ints | Floats) -> Ints:
        inner = np.concatenate([np.rint(part).astype(np.int64) for part in cuts])
        return np.union1d(inner.clip(self.low, self.high + 1), [self.low, self.high + 1])

    def partition(self, edges: Ints) -> Ranges:
        return Ranges(self.quantity, self.step, edges[1:-1])


def measure_ranges(
    quantity: Quantity, low: float | None, high: float | None, allowance: Allowance
) -> Measured:
    ruler = _ruler(quantity, low, high, allowance)
    if ruler.high - ruler.low < MOST_UNIT_CELLS:
        edges = np.arange(ruler.low, ruler.high + 2)
        return _measure(ruler, Density(edges, np.ones(len(edges) - 1)), edges, (), allowance)
    density = _locate(ruler, allowance)
    spikes = () if _few_ticks(density) else _find_spikes(ruler, allowance)
    ticks = np.array([ruler.tick(spike) for spike in spikes], dtype=np.int64)
    spike_edges = np.concatenate([ticks, ticks + 1])
    for _ in range(_MOST_ZOOMS):
        crowded = density.mass[~density.points].max(initial=0) > 0.4 * density.mass.sum()
        if _few_ticks(density) or not crowded:
            break
        edges = ruler.edges(_cuts(density, 32, least_mass=0), spike_edges)
        noisy = allowance.count(ruler.partition(edges), allowance.price(1 / 200, most=0.15))
        if (mass := _located(noisy, bar(len(edges), 1e-3))).any():
            density = density.reweighted(edges, mass)
    density = _with_spikes(density, ticks, list(spikes.values()) if spikes else [])
    pieces = round(2 * (density.mass.sum() / allowance.sigma) ** 0.4)
    cuts = _cuts(density, min(max(pieces, 4), 256), least_mass=CLEAR * allowance.sigma)
    return _measure(ruler, density, ruler.edges(cuts, spike_edges), tuple(spikes), allowance)


def spread_of(measured: Measured) -> float:
    """The width of the middle four fifths of the values."""
    histogram = measured.histogram
    if not isinstance(histogram, RangeHistogram) or not histogram.mass[1:].any():
        return math.inf
    low, high = Density(histogram.edges, histogram.mass[1:]).quantiles(np.array([0.1, 0.9]))
    return float(high - low) * histogram.step


def _ruler(
    quantity: Quantity, low: float | None, high: float | None, allowance: Allowance
) -> Ruler:
    bounded = low is not None and high is not None
    value_type = quantity.notation.type
    least, most = (-math.inf, math.inf)
    if value_type in TIME_TYPES:
        least, most = (0, SECONDS_PER_DAY - 1e-6) if value_type == "time" else _YEARS_1_TO_9999
    low, high = least if low is None else low, most if high is None else high
    step = _find_step(quantity, high - low, allowance)
    for step in (step, *reversed(NUMBER_STEPS)):  # noqa: B020
        first, last = np.clip([low / step - 1e-9, high / step + 1e-9], -MAX_TICK, MAX_TICK)
        if math.ceil(first) <= math.floor(last):
            break
    return Ruler(quantity, step, math.ceil(first), max(math.ceil(first), math.floor(last)), bounded)


def _find_step(quantity: Quantity, span: float, allowance: Allowance) -> float:
    """The largest step that divides all but a negligible share of the values."""
    value_type, places = quantity.notation.type, quantity.notation.places
    if value_type == "date":
        return SECONDS_PER_DAY
    if value_type == "integer" and span < MOST_UNIT_CELLS:
        return 1.0
    steps = TIME_STEPS if value_type in TIME_TYPES else NUMBER_STEPS
    noisy = allowance.count(Steps(quantity, steps), allowance.price(1 / 80, most=0.15))
    counts = believed(noisy, 1e-4)
    finest = 1.0 if value_type == "integer" else 0.0
    # Coarse steps divide some values by chance, so a step must account for nearly every row.
    if counts[:-1].any() and allowance.rows - counts.sum() < counts[:-1].sum() / 3:
        return max(finest, steps[np.flatnonzero(counts)[0]])
    if value_type != "number":
        return 1.0
    if places is not None:
        return float(f"1e-{places}")
    return float(f"1e{min(0, math.floor(math.log10(span)) - 4)}") if 0 < span < math.inf else 1e-4


def _locate(ruler: Ruler, allowance: Allowance) -> Density:
    """Count on a public grid: logarithmic about zero, with even cells too between bounds."""
    doubling = 2.0 ** np.arange(2, math.log2(MAX_TICK))
    cuts = [-doubling, np.array([-1, 0, 1, 2]), doubling]
    if ruler.bounded:
        span = ruler.high - ruler.low
        cuts = [part[(np.abs(part) > span / 2**14) | (np.abs(part) <= 1)] for part in cuts]
        cuts += [np.linspace(ruler.low, ruler.high, 9), np.array([ruler.low + 1])]
    edges = ruler.edges(*cuts)
    noisy = allowance.count(ruler.partition(edges), allowance.price(1 / 250, most=0.3))
    # Without bounds a false alarm is a value like 10**17, so it has to be far rarer.
    mass = _located(noisy, bar(len(edges), 1e-2 if ruler.bounded else 1e-6))
    if ruler.bounded and not mass.any():
        mass = np.maximum(noisy.values[1:], 1e-3) ** 2
        mass *= allowance.rows / mass.sum()
    return Density(edges, mass)


def _located(noisy: NoisyCounts, seed_bar: float) -> Floats:
    counts = noisy.values[1:]
    return counts * spread(counts > seed_bar * noisy.sigma, counts > 2 * noisy.sigma)


def _find_spikes(ruler: Ruler, allowance: Allowance) -> dict[float, int]:
    found = allowance.keys(Values(ruler.quantity), allowance.price(1 / 250, most=0.25))
    commonest = sorted(found.counts.items(), key=lambda item: -item[1])[:_MOST_SPIKES]
    return {
        float(value): count
        for value, count in commonest
        if ruler.low <= float(value) / ruler.step + 0.5 < ruler.high + 1
    }


def _with_spikes(density: Density, ticks: Ints, counts: list[int]) -> Density:
    """Gather each spike's rows from the range that it lies in."""
    home = np.searchsorted(density.edges, ticks, side="right") - 1
    rest = density.mass - np.bincount(home, counts, len(density.mass))
    spiked = Density(density.edges, np.maximum(rest, 0.02 * density.mass))
    spiked = spiked.split(np.concatenate([ticks, ticks + 1]))
    np.add.at(spiked.mass, np.searchsorted(spiked.edges, ticks), counts)
    return spiked


def _few_ticks(density: Density) -> bool:
    return bool(density.widths[density.mass > 0].sum() <= MOST_UNIT_CELLS)


def _cuts(density: Density, pieces: int, least_mass: float) -> Ints:
    """Cut into ranges of about equal mass that grow lighter toward the tails."""
    occupied = density.mass > 0
    if _few_ticks(density):
        starts, ends = density.edges[:-1][occupied], density.edges[1:][occupied]
        return np.concatenate([[0, 1], *map(np.arange, starts, ends + 1)])
    ranges = Density(density.edges, density.mass * ~density.points)
    tails = 0.5 ** np.arange(1, 7) / pieces
    tails = tails[tails * ranges.mass.sum() > least_mass]
    pieces = max(2, round(pieces * math.sqrt(ranges.mass.sum() / density.mass.sum())))
    levels = np.concatenate([tails, np.arange(1, pieces) / pieces, 1 - tails])
    points = density.edges[:-1][density.points & occupied]
    return np.concatenate([[0], ranges.quantiles(levels), density.shores, points, points + 1])


def _measure(
    ruler: Ruler, prior: Density, edges: Ints, spikes: tuple[float, ...], allowance: Allowance
) -> Measured:
    noisy = allowance.count(ruler.partition(edges), allowance.left)
    counts, sigma = noisy.values[1:], noisy.sigma
    fine = prior.split(edges)
    cell = np.searchsorted(edges, fine.edges[:-1], side="right") - 1
    expected = np.bincount(cell, fine.mass) > 0
    if _few_ticks(prior):
        mass = np.zeros(len(counts))
        if expected.any():
            mass[expected] = smooth_faint(counts[expected], sigma, CLEAR)
    else:
        mass = counts * (counts > sigma)
    mass[~expected] = (counts * (counts > (CLEAR + 0.5) * sigma))[~expected]
    density = prior.reweighted(edges, mass)
    missing = noisy.values[MISSING] * (noisy.values[MISSING] > PHANTOM * sigma)
    if not density.mass.any() and not missing:
        density = Density(fine.edges, fine.mass * allowance.rows / max(fine.mass.sum(), 1e-9))
    share = density.mass / np.maximum(mass[cell], 1e-9)
    histogram = RangeHistogram(
        ruler.quantity.notation,
        np.concatenate([[missing], density.mass]),
        ruler.step,
        density.edges,
        spikes,
    )
    variance = sigma**2 * np.concatenate([[1], np.minimum(share, 1)])
    return Measured(histogram, ruler.partition(density.edges), variance)
