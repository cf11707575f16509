"""Measures a column of numbers or times, by counting it in rounds that close in on its rows.

The first round counts on a public grid. Each later one cuts at the quantiles of the estimate so
far, as finely as its noise allows and more finely toward the tails. Values that many rows share are
released through a threshold. `density.py` fits one estimate to all of it.
"""

import math
from dataclasses import replace

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.encoding.density import Counts, DensityEstimate
from dpsynth.encoding.histograms import Density, Measurement, RangeHistogram
from dpsynth.encoding.noisy_counts import ROUNDING, Z_CLEAR, Z_STRICT, ColumnBudget
from dpsynth.encoding.quantizer import Quantizer, find_quantizer
from dpsynth.private.expressions import MAX_TICK, MISSING, Quantity, Ranges
from dpsynth.schema.notation import SECONDS_PER_DAY

# Tuned on the numeric columns of the benchmark tables, at ε=1 and ε=10.
_GRID_SHARE, _SPIKES_SHARE, _ROUNDS = 0.22, 0.25, (0.25, 0.35, 1.0)
"""What the first count, the spikes and each later count take of the budget that is then left."""
_FINENESS, _MOST_PIECES, _TAIL_RATIO = 2.0, 48, 3.5
_CROWDED, _ZOOM_PIECES, _MOST_ZOOMS = 0.3, 32, 6
"""A cell with this share of the rows is counted again in so many pieces, up to so many times."""
_FEW_TICKS = 24
"""A column that cannot hold more values than this is counted once, value by value."""
_MOST_SPIKES, _MOST_FITTED_SPIKES = 512, 48
_GENERATION = 20 * 365 * SECONDS_PER_DAY
_SENTINELS = (0, -1, -9, -99, -999, *(10**digits - 1 for digits in range(2, 10)))
"""Values that often mean "none", "unknown" or "this or more", so get cells of their own."""


def measure_ranges(
    quantity: Quantity, low: float | None, high: float | None, budget: ColumnBudget
) -> Measurement:
    """Spend all of `budget` on a histogram of the quantity, whose bounds may be open."""
    quantizer, steps = find_quantizer(quantity, low, high, budget)
    rounds = _Rounds(quantizer, budget)
    if quantizer.high - quantizer.low < _FEW_TICKS:
        rounds.count(np.arange(quantizer.low, quantizer.high + 2), 1)
        return rounds.result(None)
    rounds.count(_grid(quantizer), _GRID_SHARE)
    while rounds.is_out_of_reach:
        rounds = _Rounds(replace(quantizer, step=float(f"{rounds.step * 1000:.0e}")), budget)
        rounds.count(_grid(rounds.quantizer), _GRID_SHARE)
    rounds.find_spikes()
    for at, share in enumerate(_ROUNDS, start=1):
        rounds.count(rounds.next_edges(budget.sigma / math.sqrt(share), at * 0.37 % 1), share)
        if at == 1:
            rounds.zoom()
            budget.draw_on_reserve(rounds.heaviness)
    if not (steps and rounds.released):
        return rounds.result(None)
    return rounds.result(steps.without(rounds.released, rounds.key_sigma).common_step(budget.rows))


def outer_deciles(measured: Measurement) -> tuple[float, float]:
    """The first and the ninth decile, or infinities if nothing is known of them."""
    histogram = measured.histogram
    if measured.guessed or not (isinstance(histogram, RangeHistogram) and histogram.mass[1:].any()):
        return -math.inf, math.inf
    low, high = Density(histogram.edges, histogram.mass[1:]).quantiles(np.array([0.1, 0.9]))
    return float(low) * histogram.step, float(high) * histogram.step


def _grid(quantizer: Quantizer) -> Ints:
    """Powers of two on both sides of zero, the sentinels, and even cells between any bounds."""
    low, high = quantizer.low, quantizer.high
    doubling = 2 ** np.arange(1, MAX_TICK.bit_length() - 1)
    points = np.array([quantizer.tick(value) for value in _SENTINELS] + [low, high])
    if quantizer.quantity.notation.type in ("date", "datetime") and not quantizer.quantity.since:
        # Dates do not crowd around 1970, so narrow cells there would only hide births in noise.
        doubling, points = doubling[doubling * quantizer.step > _GENERATION], points[-2:]
    if not quantizer.bounded:
        return quantizer.edges(-doubling, doubling, points, points + 1)
    doubling, even = doubling[doubling > (high - low) / 2**12], np.linspace(low, high, 9)
    return quantizer.edges(-doubling, doubling, points, points + 1, even)


def _roundest(low: float, high: float) -> float:
    """The number from `low` to `high` that ends in the most zeros."""
    unit = 10.0 ** math.ceil(math.log10(max(high - low, 1e-30)))
    while (found := math.floor(high / unit) * unit) < low and unit > 1e-30:
        unit /= 10
    return found


class _Rounds:
    """One column's counts so far, and the estimate that they give."""

    def __init__(self, quantizer: Quantizer, budget: ColumnBudget) -> None:
        self.quantizer, self.step, self._budget = quantizer, quantizer.step, budget
        self.released: dict[float, int] = {}
        """The values that passed the threshold, commonest first."""
        self.key_sigma = 0.0
        self._estimate = DensityEstimate(quantizer.edges(np.zeros(0)), quantizer.bounded)
        self._minor: tuple[Ints, Floats] = np.zeros(0, np.int64), np.zeros(0)
        """The ticks and counts of spikes that are too many to fit, and so are taken as released."""
        self._counted: list[Counts] = []
        self._apart: list[Floats] = []
        """Each count's missing cells, and its rows below and above the bounds."""

    @property
    def is_out_of_reach(self) -> bool:
        """Whether many rows lie past the last tick, so that a coarser step is needed."""
        density, quantizer = self._estimate.density, self.quantizer
        far = np.maximum(-density.edges[:-1], density.edges[1:]) >= MAX_TICK
        goes_further = max(-quantizer.least, quantizer.most) > MAX_TICK * self.step
        return goes_further and density.mass[far].sum() > 0.01 * density.mass.sum()

    @property
    def heaviness(self) -> float:
        """Zero unless the tails are heavier than an exponential's, and at most 3.

        It compares the variance with the squared mean deviation, whose ratio is 1.85 for that one.
        """
        density = self._estimate.density
        if np.count_nonzero(density.mass) < 2:
            return 0.0
        centres, shares = density.edges[:-1] + density.widths / 2, density.mass / density.mass.sum()
        deviations = np.abs(centres - shares @ centres)
        return float(np.clip(shares @ deviations**2 / (shares @ deviations + 1) ** 2 - 2, 0, 3))

    def count(self, edges: Ints, share: float) -> None:
        """Spend `share` of what is left on the rows between these edges."""
        partition = Ranges(self.quantizer.quantity, edges, self.step)
        noisy = self._budget.count(partition, share * self._budget.left)
        values, outside = noisy.values[2:-1].copy(), noisy.values[[1, -1]]
        np.add.at(values, [0, -1], outside * (outside > Z_STRICT * noisy.sigma))
        counts = Counts(edges[:-1], edges[1:], values, np.full(len(values), noisy.sigma))
        self._counted.append(counts)
        self._apart.append(np.append(noisy.values[MISSING], outside))
        self._estimate.is_final = share == 1
        self._estimate.update(self._without_minor(counts))

    def find_spikes(self) -> None:
        """Release the values that many rows share. Codes are worth a second, closer look."""
        for share in (_SPIKES_SHARE, 0.6):
            found = self._budget.keys(self.quantizer.quantity, share * self._budget.left)
            least, most = self.quantizer.least, self.quantizer.most
            inside = [(float(v), n) for v, n in found.counts.items() if least <= float(v) <= most]
            self.released = dict(sorted(inside, key=lambda pair: -pair[1])[:_MOST_SPIKES])
            self.key_sigma = found.sigma + ROUNDING
            if not self._holds_codes(fewest=3, share=0.15):
                break
        ticks = np.array(list(map(self.quantizer.tick, self.released)), np.int64)
        ticks, places = np.unique(ticks, return_inverse=True)
        rows = np.bincount(places, list(self.released.values())) * 1.0
        fitted, minor = np.split(np.argsort(-rows, kind="stable"), [_MOST_FITTED_SPIKES])
        self._minor = ticks[minor], rows[minor]
        sigmas = np.full(len(fitted), self.key_sigma)
        # The first count is taken in again, now that it is known what in it was spikes.
        self._estimate = DensityEstimate(self._estimate.edges[[0, -1]], self.quantizer.bounded)
        self._estimate.note(Counts(ticks[fitted], ticks[fitted] + 1, rows[fitted], sigmas), True)
        self._estimate.update(self._without_minor(self._counted[0]))

    def zoom(self) -> None:
        """While a few cells hold most of the rows, as with one day's timestamps, look into them.

        Finding so many rows takes little of the budget.
        """
        budget, estimate = self._budget, self._estimate
        for _ in range(_MOST_ZOOMS):
            last = self._counted[-1]
            cell = np.searchsorted(last.starts, estimate.edges[:-1], "right") - 1
            rows = np.bincount(cell, estimate.body)
            least = _CROWDED * rows.sum() + Z_CLEAR * last.sigmas[0]
            crowded = np.flatnonzero((rows > least) & (last.ends - last.starts > _FEW_TICKS))
            if not len(crowded):
                break
            within = Density(estimate.edges, estimate.body * np.isin(cell, crowded))
            cuts = within.quantiles(np.linspace(1e-9, 1, _ZOOM_PIECES * len(crowded) + 1))
            cost = budget.price(rows[crowded].min() / budget.rows / 15, most=0.08)
            self.count(
                self.quantizer.edges(cuts, last.starts[crowded], last.ends[crowded]),
                cost / budget.left,
            )

    def next_edges(self, sigma: float, phase: float) -> Ints:
        """Where to cut for a count with this noise. `phase` keeps rounds from cutting alike."""
        estimate = self._estimate
        if not (estimate.body.any() or estimate.spikes.any()):
            return _grid(self.quantizer)
        spikes = estimate.edges[:-1][estimate.spikes > 0]
        filled = np.flatnonzero(estimate.density.mass)
        cuts = [estimate.suspects, spikes, spikes + 1, estimate.edges[[filled[0], filled[-1] + 1]]]
        if rows := estimate.body.sum():
            affordable = _FINENESS * (rows / sigma) ** 0.45
            pieces = int(np.clip(affordable, 3, _MOST_PIECES))
            # What the middle has no use for goes into finer tails.
            ratio = max(_TAIL_RATIO ** min(_MOST_PIECES / affordable, 1), 1.6)
            tails = sigma * ratio ** (np.arange(40) + phase) / rows
            tails = tails[tails < 0.6 / pieces]
            levels = np.concatenate([tails, 1 - tails, (np.arange(pieces) + phase) / pieces])
            body = Density(estimate.edges, estimate.body)
            # Values often stop at a round number, as percentages do at 100.
            ends = body.quantiles(np.array([1e-9, 0.15, 0.85, 1])).reshape(2, 2) * self.step
            least, most = (self.quantizer.tick(_roundest(*side)) for side in ends)
            cuts += [body.quantiles(levels), np.array([least, most + 1])]
        return self.quantizer.edges(*cuts)

    def result(self, grid: float | None) -> Measurement:
        """The histogram. `grid` is the step of all values but the spikes, if one is known."""
        budget, quantizer, estimate = self._budget, self.quantizer, self._estimate
        precisions = [counts.sigmas[0] ** -2 for counts in self._counted]
        sigma = sum(precisions) ** -0.5
        missing, *outside = np.average(self._apart, axis=0, weights=precisions)
        filled, has_missing = budget.rows - max(missing, 0), missing > Z_STRICT * sigma
        wanted = filled > Z_STRICT * math.hypot(sigma, budget.rows_sigma) + 0.5 or not has_missing
        if wanted and not estimate.density.mass.any():
            estimate.guess(max(filled, 2 * self._counted[-1].sigmas[0]))
        body = estimate.body
        if estimate.z_of(body) < Z_CLEAR + 0.5 < estimate.z_of(estimate.spikes):
            body = 0 * body  # nothing lies between the spikes
        ticks, rows = self._minor
        cuts = np.append(ticks, ticks + 1)
        smooth = Density(estimate.edges, body).split(cuts)
        edges, spikes = smooth.edges, Density(estimate.edges, estimate.spikes).split(cuts).mass
        spikes[np.searchsorted(edges, ticks)] += rows
        mass = spikes + (_on_spikes(smooth, spikes) if self._holds_codes(8, 0.3) else smooth.mass)
        if guessed := bool(wanted and not mass.any()):
            mass = max(filled, 1) * (edges[:-1] == quantizer.origin)

        cell = np.searchsorted(self._counted[-1].starts, edges[:-1], "right") - 1
        variance = sigma**2 * mass / np.bincount(cell, mass)[cell].clip(1e-9)
        grid = grid if grid and grid > self.step else None
        notation = replace(quantizer.quantity.notation, grid=grid)
        mass = np.append(missing * has_missing, mass)
        histogram = RangeHistogram(notation, mass, self.step, edges, tuple(self.released))
        partition = quantizer.partition(edges)
        measured = Measurement(histogram, partition, np.append(sigma**2, variance), guessed=guessed)
        if guessed or quantizer.quantity.since or not (rows := mass[1:].sum()):
            return measured
        # The ends of the estimate were cuts of the last count, so it shows what lies past them.
        first, last = cell[np.flatnonzero(mass[1:])[[0, -1]]]
        counted = self._counted[-1].values
        clamped = np.array(outside) * (np.array(outside) > Z_STRICT * sigma) / rows
        beyond = clamped + np.array([counted[:first].sum(), counted[last + 1 :].sum()]) / rows
        return replace(
            measured, beyond=tuple(beyond.clip(0, 1).tolist()), clamped=tuple(clamped.tolist())
        )

    def _without_minor(self, counts: Counts) -> Counts:
        ticks, rows = self._minor
        cell, size = np.searchsorted(counts.starts, ticks, "right") - 1, len(counts.starts)
        variances = counts.sigmas**2 + self.key_sigma**2 * np.bincount(cell, minlength=size)
        return replace(
            counts, values=counts.values - np.bincount(cell, rows, size), sigmas=variances**0.5
        )

    def _holds_codes(self, fewest: int, share: float) -> bool:
        """Whether whole numbers that are far apart and not round hold `share` of the rows.

        Amounts heap at round numbers, or fill a stretch. The commonest value, often 0, is left out.
        """
        ticks, rows = np.array(list(self.released)) / self.step, list(self.released.values())
        if self.quantizer.quantity.notation.type != "integer" or len(ticks) < fewest:
            return False
        others = self._budget.rows - max(self._apart[0][0], 0) - rows[0]
        apart = np.median(np.diff(np.sort(ticks))) > 2
        return bool(apart and np.mean(ticks % 5 == 0) < 0.6 and sum(rows[1:]) > share * others)


def _on_spikes(smooth: Density, spikes: Floats) -> Floats:
    """Share each cell's rows between the spikes on its two sides, so as to keep their mean."""
    centres, at = smooth.edges[:-1] + (smooth.widths - 1) / 2, np.flatnonzero(spikes)
    place = np.interp(centres, centres[at], np.arange(len(at)))
    lower, size = place.astype(np.intp), len(spikes)
    upper_share, upper = place - lower, np.minimum(lower + 1, len(at) - 1)
    shared = np.append(smooth.mass * (1 - upper_share), smooth.mass * upper_share)
    return np.bincount(at[np.append(lower, upper)], shared, size).astype(np.float64)
