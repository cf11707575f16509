"""Fits the histogram of dates or timestamps to the calendar: its ends, slots and bins."""

import math
from dataclasses import replace

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.encoding.calendar import HOUR, Slots, local_seconds, spiked_cells
from dpsynth.encoding.histograms import Density, Measurement, RangeHistogram
from dpsynth.encoding.noisy_counts import Z_CLEAR, critical_z
from dpsynth.private.expressions import Ranges
from dpsynth.private.table import PrivateTable
from dpsynth.schema.notation import SECONDS_PER_DAY

SIGMAS_TO_A_CELL = 12
"""The rows that a count's average cell should hold, in units of its noise. Set by hand."""
_MOST_SLOTS, _MOST_UNITS = 2**20, 200  # limits on time and memory


def ranges_of(measured: Measurement) -> tuple[RangeHistogram, Ranges]:
    """The histogram and the partition of a measurement that is known to be of ranges."""
    assert isinstance(measured.histogram, RangeHistogram)
    assert isinstance(measured.partition, Ranges)
    return measured.histogram, measured.partition


def split(measured: Measurement, cuts: Ints) -> Measurement:
    """The same measurement, in cells that also end at `cuts`."""
    histogram, partition = ranges_of(measured)
    rows, noise = (
        Density(histogram.edges, values[1:]).split(cuts)
        for values in (histogram.mass, measured.variance)
    )
    mass = np.append(histogram.mass[0], rows.mass)
    return replace(
        measured,
        histogram=replace(histogram, edges=rows.edges, mass=mass),
        partition=replace(partition, cuts=rows.edges[1:-1]),
        variance=np.append(measured.variance[0], noise.mass),
    )


def trim(table: PrivateTable, measured: Measurement, cost: float, sigma: float) -> Measurement:
    """Cut each tail at a new year, month or day, if counts show rows just inside and none beyond.

    The unit is the shortest of the three that holds rows enough. Spikes are never cut.
    """
    histogram, partition = ranges_of(measured)
    ends = _bulk(histogram)[[0, -1]].astype(np.int64).astype("datetime64[s]")
    most = min(histogram.mass[1:].sum() / (SIGMAS_TO_A_CELL * sigma), _MOST_UNITS)
    for unit in "DMY":
        first, last = ends.astype(f"datetime64[{unit}]")
        if (last - first).astype(int) < most:
            break
    seconds = np.arange(first, last + 2).astype("datetime64[s]").astype(np.float64)
    seconds = 2 * seconds - local_seconds(seconds, histogram.notation.zone)
    cuts = np.unique(np.ceil(seconds / histogram.step).astype(np.int64))
    counts = table.count(replace(partition, cuts=cuts), cost).values[1:]
    units = np.searchsorted(cuts, histogram.edges[:-1], "right")
    counts -= np.bincount(units, histogram.mass[1:] * spiked_cells(histogram), len(counts))
    kept = histogram.edges[[0, -1]]
    for end, side in enumerate((1, -1)):
        if empty := _empty_before_edge(counts[::side] / sigma):
            kept[end] = cuts[::side][empty - 1]
    histogram, _ = ranges_of(cut := split(measured, kept))
    starts, spiked = histogram.edges[:-1], spiked_cells(histogram)
    body = histogram.mass[1:] * ~spiked
    inside = body * ((starts >= kept[0]) & (starts < kept[1]))
    if not inside.any():
        return measured
    mass = np.where(spiked, histogram.mass[1:], inside * body.sum() / inside.sum())
    return replace(cut, histogram=replace(histogram, mass=np.append(histogram.mass[0], mass)))


def _empty_before_edge(z: Floats) -> int:
    """How many of the first counts, in units of noise, are empty, if a sharp edge follows them.

    It is sharp if the rows that their noise could hide are fewer than half of a unit's past it.
    """
    empty = int(np.argmax(z > critical_z(len(z), 0.01)))
    hidden = Z_CLEAR * math.sqrt(empty)
    return empty if z[:empty].sum() < hidden < z[empty : empty + 2].max() / 2 else 0


def find_slots(measured: Measurement, snr: float) -> tuple[Measurement, Slots, float]:
    """Slots as narrow as noise and memory allow, and the days that most of the rows span."""
    histogram, _ = ranges_of(measured)
    step, (low, median, high) = float(histogram.step), _bulk(histogram)
    filled = np.flatnonzero(histogram.mass[1:])
    first = max(histogram.edges[filled[0]] * step, 2 * low - high)
    last = min(histogram.edges[filled[-1] + 1] * step, 2 * high - low + step)
    unit, width = histogram.notation.grid or step, SECONDS_PER_DAY
    if unit < SECONDS_PER_DAY:
        for_noise = SECONDS_PER_DAY * SIGMAS_TO_A_CELL / snr
        least = max(unit, for_noise, 4 * (last - first) / _MOST_SLOTS)
        width = next((width for width in (HOUR // 4, HOUR // 2) if width >= least), HOUR)
    reach = width * _MOST_SLOTS / 2
    ticks = np.rint(np.clip([first, last], median - reach, median + reach) / step).astype(np.int64)
    measured = split(measured, ticks)
    slots = Slots(ranges_of(measured)[0], tuple((ticks * step).tolist()), width)
    return measured, slots, float(high - low) / SECONDS_PER_DAY


def period_cuts(slots: Slots, weights: Floats, part: str | None, count: int) -> Ints:
    """Cuts for about `count` bins of equal mass, each where a cycle of `part` starts."""
    weights = weights * (slots.free | (weights < weights.sum() / count))  # heavy spikes stand apart
    below = np.cumsum(weights)[:-1] / max(weights.sum(), 1e-300)
    possible = np.abs(below - 0.5) < 0.5 - 0.5 / count
    if part:
        possible &= (slots.parts[part][1:] == 0) & (slots.parts[part][:-1] > 0)
    at = np.flatnonzero(possible)
    if not len(at):
        return at
    nearest = np.abs(below[at, None] - np.arange(1, count) / count).argmin(axis=0)
    return np.asarray(slots.edges[1 + at[np.unique(nearest)]])


def _bulk(histogram: RangeHistogram) -> Floats:
    """The first percentile, the median and the last percentile, in seconds."""
    density = Density(histogram.edges, histogram.mass[1:])
    # A stand-in such as 9999-12-31 says nothing of where the other dates lie.
    mass = np.where(density.points, density.mass.clip(max=density.mass.sum() / 500), density.mass)
    ticks = Density(density.edges, mass).quantiles(np.array([0.01, 0.5, 0.99]))
    return np.asarray(ticks * float(histogram.step))
