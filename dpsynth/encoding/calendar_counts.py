"""Measures the calendar of a column of dates or timestamps, with one noisy count for each part.

A part whose counts differ from what the histogram predicts gets factors, by raking. One whose cycle
is too short for the period's bins to follow becomes a column for the methods.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.encoding.binning import BinnedColumn, Codebook, Resolution, bin_column
from dpsynth.encoding.calendar import (
    CYCLES,
    HOUR,
    Calendar,
    Slots,
    part_name,
)
from dpsynth.encoding.histograms import Measurement, RangeHistogram
from dpsynth.encoding.noisy_counts import ROUNDING, Z_CLEAR
from dpsynth.encoding.periods import (
    SIGMAS_TO_A_CELL,
    find_slots,
    period_cuts,
    ranges_of,
    split,
    trim,
)
from dpsynth.private.expressions import MISSING, Apply, Lookup, Quantity, Ranges
from dpsynth.private.table import PrivateTable
from dpsynth.schema.fields import Field
from dpsynth.schema.notation import SECONDS_PER_DAY, Notation

# All were set by hand, on the shapes in tests/encoding/test_calendar.py.
_PRECISION, _LEAST_SHARE, _MOST_SHARE = 1 / 600, 0.02, 0.1
"""A count's σ as a share of the rows, and the limits on its share of one column's budget."""
_FEWEST_CYCLES, _FEWEST_RELATED = 1.5, 3
"""With fewer cycles the histogram shows a part by itself, and the period's bins its relations."""
_UNEVEN = 0.1
"""The share of rows out of their even places, past which any part is worth relating."""
_GENERATION = 25 * 365
"""Dates over more days than this are like births, whose even parts relate to nothing."""
_IMPORTANCE = 0.25
"""Of a part, so that a timestamp's parts take little from the other columns' relations."""
_Z_FAINT = 2.0
_RAKINGS, _EM_STEPS = 12, 60


@dataclass(frozen=True)
class MeasuredCalendar:
    """A column's histogram with its calendar applied, and what else binning and decoding need."""

    measurement: Measurement
    cuts: Ints | None = None
    """Where to cut the period's bins, so that they hold whole cycles."""
    calendar: Calendar | None = None
    columns: tuple[BinnedColumn, ...] = ()
    """The parts that the methods are to model."""


def has_calendar(measured: Measurement) -> bool:
    """Whether the histogram is of dates or timestamps themselves, and not of differences."""
    quantity = measured.quantity
    if quantity is None or quantity.since or measured.guessed:
        return False
    return quantity.notation.type in ("date", "datetime") and any(measured.histogram.mass[1:])


def measure_calendar(
    table: PrivateTable, measured: Measurement, budget: float, resolution: Resolution, relate: bool
) -> MeasuredCalendar:
    """Spend at most 60% of `budget` on a column's years and parts.

    Unless `relate`, parts only shape the column's own values, and the methods get none of them.
    """
    quantity, rows = measured.quantity, float(measured.histogram.mass[1:].sum())
    assert quantity is not None
    needed = (table.max_rows / (_PRECISION * rows)) ** 2
    cost = min(max(needed, _LEAST_SHARE * budget), _MOST_SHARE * budget)
    sigma = table.max_rows / math.sqrt(cost) + ROUNDING
    if rows < SIGMAS_TO_A_CELL * sigma:
        return MeasuredCalendar(measured)
    measured = trim(table, measured, cost, sigma)
    measured, slots, days = find_slots(measured, rows / sigma)
    unit = slots.histogram.step * slots.stride
    parts = [part for part, cycle in CYCLES.items() if days > _FEWEST_CYCLES * cycle]
    parts = [part for part in parts if part != "time" or unit < SECONDS_PER_DAY]

    weights = slots.weights({})
    queries = {part: _query(quantity, slots, part) for part in parts}
    targets: dict[str, Floats] = {}
    factors: dict[str, Floats] = {}
    for part, query in queries.items():
        # A histogram that has begun to show a part, in its spikes, must not hide it from the test.
        shown = _unevenness(slots, weights, part) > _UNEVEN
        expected = rows * _even(slots, part) if shown else _totals(slots, part, weights)
        if (found := _uneven(table.count(query, cost).values[1:], expected, sigma)) is not None:
            targets[part] = found
            weights, factors = _raked(slots, targets)
    minutes = _minutes(table, quantity, unit, rows, cost, sigma) if "time" in parts else np.ones(1)

    count = min(resolution.ranges, max(1, int(rows / resolution.least_mass / 2)))
    related = [
        part
        for part in parts
        if relate
        and days > _FEWEST_RELATED * CYCLES[part]
        and ((part != "day" and days < _GENERATION) or _unevenness(slots, weights, part) > _UNEVEN)
    ]
    if not (related or targets or len(minutes) > 1):
        return MeasuredCalendar(measured)
    binned = {p: _bin_part(queries[p], p, slots, weights, sigma, resolution) for p in related}
    binned = {part: pair for part, pair in binned.items() if pair[0].size > 1}
    cuts = period_cuts(slots, weights, next(iter(binned), None), count)
    histogram, _ = ranges_of(measured := split(measured, cuts))
    mass = np.bincount(np.searchsorted(histogram.edges, slots.edges[:-1], "right"), weights)
    histogram = replace(histogram, mass=np.append(histogram.mass[MISSING], mass[1:]))
    codebooks = {part: codebook for part, (codebook, _) in binned.items()}
    calendar = Calendar(replace(slots, histogram=histogram), factors, minutes, codebooks)
    columns = (replace(c, name=part_name(quantity.column, p)) for p, (_, c) in binned.items())
    return MeasuredCalendar(replace(measured, histogram=histogram), cuts, calendar, tuple(columns))


def _query(quantity: Quantity, slots: Slots, part: str) -> Ranges:
    """The query for a part: that of the slot which holds the row."""
    values = slots.parts[part]
    changes = np.flatnonzero(np.diff(values, prepend=-1))
    runs = Ranges(quantity, slots.edges[changes[1:]], slots.histogram.step)
    return Ranges(
        Lookup(runs, np.append(np.nan, values[changes])), np.arange(1, values.max() + 1), 1
    )


def _uneven(counts: Floats, expected: Floats, sigma: float) -> Floats | None:
    """An estimate of the true counts, or None if a χ² test finds them as expected.

    It is the posterior mean under a prior on each count's ratio to its expectation, which is fitted
    to the counts by EM (Kiefer and Wolfowitz's estimator). The faint cells get zero, unless
    their counts together are clear of the noise.
    """
    possible = expected > 0
    if (cells := int(possible.sum())) < 2:
        return None
    seen, expected = counts[possible], expected[possible]
    spread = 2 / (9 * cells)  # in Wilson and Hilferty's approximation
    statistic = np.mean((seen - expected) ** 2 / (sigma**2 + expected))
    if statistic ** (1 / 3) < 1 - spread + Z_CLEAR * math.sqrt(spread):
        return None
    means = np.outer(expected, np.maximum(seen, 0) / expected)
    squares = ((seen[:, None] - means) / sigma) ** 2
    likelihoods = np.exp((squares.min(axis=1, keepdims=True) - squares) / 2)
    prior = np.ones(cells)
    for _ in range(_EM_STEPS):
        posterior = likelihoods * prior / (likelihoods @ prior)[:, None]
        prior = posterior.mean(axis=0)
    found = np.zeros(len(counts))
    found[possible] = (posterior * means).sum(axis=1)
    faint = possible.copy()
    faint[possible] = found[possible] < np.minimum(sigma, expected / 2)
    found[faint] *= counts[faint].sum() > _Z_FAINT * sigma * math.sqrt(faint.sum())
    return found * expected.sum() / found.sum() if found.any() else None


def _totals(slots: Slots, part: str, weights: Floats) -> Floats:
    return np.bincount(slots.parts[part], weights).astype(np.float64)


def _even(slots: Slots, part: str) -> Floats:
    """A part's shares of the time, leaving out wide slots beyond the span."""
    time = slots.sizes * (slots.free | (slots.sizes == 1))
    return _totals(slots, part, time) / max(time.sum(), 1.0)


def _unevenness(slots: Slots, weights: Floats, part: str) -> float:
    """The total variation distance of a part from an even spread, but for any one heavy value."""
    rows = _totals(slots, part, np.minimum(weights, _UNEVEN / 2 * weights.sum()))
    return float(np.abs(rows / rows.sum() - _even(slots, part)).sum() / 2)


def _raked(slots: Slots, targets: Mapping[str, Floats]) -> tuple[Floats, dict[str, Floats]]:
    """The slots' weights and the parts' factors that give these counts, by iterative scaling."""
    weights = slots.weights({})
    fixed, free = weights * ~slots.free, weights * slots.free
    factors: dict[str, Floats] = {part: np.ones(len(target)) for part, target in targets.items()}
    left = {
        part: np.maximum(target - _totals(slots, part, fixed), 1e-6 * target)
        for part, target in targets.items()
    }
    for part in list(targets) * (_RAKINGS if len(targets) > 1 else 1):
        found = _totals(slots, part, free)
        wanted = left[part] * (found > 0)
        if wanted.any():
            scale = wanted / wanted.sum() * found.sum() / found.clip(1e-300)
            free *= scale[slots.parts[part]]
            factors[part] *= scale
    return fixed + free, factors


def _minutes(
    table: PrivateTable, quantity: Quantity, unit: float, rows: float, cost: float, sigma: float
) -> Floats:
    """The rows in each minute of the hour, or in each step if those are longer."""
    piece = max(unit, 60)
    if piece >= HOUR or HOUR % piece:
        return np.ones(1)
    query = Ranges(Apply("remainder", quantity, HOUR), np.arange(piece, HOUR, piece))
    counts = table.count(query, cost).values[1:]
    found = _uneven(counts, np.full(len(counts), rows / len(counts)), sigma)
    return np.ones(1) if found is None else found


def _bin_part(
    query: Ranges, part: str, slots: Slots, weights: Floats, sigma: float, resolution: Resolution
) -> tuple[Codebook, BinnedColumn]:
    mass = np.append(slots.histogram.mass[MISSING], _totals(slots, part, weights))
    histogram = RangeHistogram(Notation("integer"), mass, 1.0, np.arange(len(mass)), ())
    measured = Measurement(histogram, query, np.full(len(mass), sigma**2))
    codebook, column = bin_column(Field(part), measured, resolution)
    # Links are for the gaps of the column itself, which its parts would compete with.
    return codebook, replace(
        column, drawn=np.append(False, column.drawn[1:]), importance=_IMPORTANCE
    )
