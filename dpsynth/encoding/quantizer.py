"""The number line in whole ticks: a column's quantizer, how its step is found, and densities."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.encoding.noisy_counts import ColumnBudget, significant
from dpsynth.private.expressions import MAX_TICK, Quantity, Ranges
from dpsynth.private.mechanisms import NoisyCounts
from dpsynth.private.spellings import NUMBER_STEPS, TIME_STEPS, Steps
from dpsynth.schema.notation import SECONDS_PER_DAY, TIME_TYPES

MOST_UNIT_CELLS = 128
"""Up to this many ticks get a cell each."""
_TAIL_DECAY = 0.2
_TAIL_REACH = 5
"""A tail that was not foreseen falls by that factor with each cell, for this many cells."""


@dataclass(frozen=True)
class Quantizer:
    """A quantity from `least` to `most`, in whole steps ("ticks") from zero."""

    quantity: Quantity
    step: float
    least: float
    most: float
    bounded: bool
    """Whether both ends mean something, rather than being the limits of the type."""

    @property
    def low(self) -> int:
        """The first tick. A difference keeps -1 for rows that have no start."""
        return -1 if self.quantity.since else math.ceil(self._ticks(self.least))

    @property
    def high(self) -> int:
        """The last tick."""
        return math.floor(self._ticks(self.most))

    @property
    def origin(self) -> int:
        """The tick nearest zero."""
        return self.tick(0)

    def tick(self, value: float) -> int:
        """The tick nearest to a value, within the ends."""
        return min(max(round(value / self.step), self.low), self.high)

    def edges(self, *cuts: Ints | Floats) -> Ints:
        """These cuts, the two ends, and a cell for `origin`."""
        ends = np.array([self.low, self.origin, self.origin + 1, self.high + 1])
        inner = np.concatenate([part.astype(np.int64) for part in cuts])
        return np.union1d(inner.clip(self.low, self.high + 1), ends)

    def partition(self, edges: Ints) -> Ranges:
        """The query that counts the rows between these edges."""
        return Ranges(self.quantity, edges[1:-1], self.step)

    def fitted(self) -> "Quantizer":
        """With the nearest step that has a tick between the ends, and can count that far."""
        nearest_zero = max(self.least, -self.most, 0)
        coarse = [step for step in NUMBER_STEPS if step >= nearest_zero / 2**50]
        finest = min(coarse, default=10.0 ** math.ceil(math.log10(nearest_zero + 1) - 15))
        finer = [step for step in reversed(coarse) if step < self.step]
        quantizers = [replace(self, step=step) for step in (max(self.step, finest), *finer)]
        # Bounds that no step fits between are met when values are clamped to them.
        pinned = replace(quantizers[-1], most=self.least + quantizers[-1].step * 1.5)
        return next(
            (quantizer for quantizer in quantizers if quantizer.low <= quantizer.high), pinned
        )

    def _ticks(self, value: float) -> Fraction:
        """Exactly, since an exclusive bound is only one float away from a tick."""
        ticks, most = Fraction(str(value)) / Fraction(str(self.step)), Fraction(MAX_TICK)
        return min(max(ticks, -most), most)


@dataclass(frozen=True)
class StepCounts:
    """For each step, how many values it is the largest to divide."""

    partition: Steps
    noisy: NoisyCounts

    def common_step(self, rows: float) -> float | None:
        """The largest step that divides all but a negligible share of the values."""
        counts = significant(self.noisy, 1e-4)
        if not counts[:-1].any():
            return None
        finest = int(np.flatnonzero(counts)[0])
        # Coarse steps divide some values by chance, so this one must account for most rows.
        counts[finest : finest + 3] = self.noisy.values[finest : finest + 3]
        return self.partition.steps[finest] if rows - counts.sum() < counts[:-1].sum() / 3 else None

    def without(self, spikes: Mapping[float, int], sigma: float) -> "StepCounts":
        """As if the rows of these spikes, each counted with noise `sigma`, had no step."""
        cells = self.partition.cells_of(np.array(list(spikes)))
        taken = np.bincount(cells, list(spikes.values()), self.partition.size)
        counts = self.noisy.values - taken
        counts[-1] += taken.sum()
        noise = math.sqrt(self.noisy.sigma**2 + np.bincount(cells).max() * sigma**2)
        return replace(self, noisy=NoisyCounts(counts, noise))


def find_quantizer(
    quantity: Quantity, low: float | None, high: float | None, budget: ColumnBudget
) -> tuple[Quantizer, StepCounts | None]:
    """The quantizer for these bounds, and the counts that chose its step, if any were bought."""
    notation = quantity.notation
    least, most = notation.within(low, high)
    bounded = notation.type == "time" or None not in (low, high)
    quantizer = Quantizer(quantity, 1.0, least, max(least, most), bounded)
    if notation.type == "date":
        return replace(quantizer, step=SECONDS_PER_DAY), None
    if notation.type == "integer" and most - least < MOST_UNIT_CELLS:
        return quantizer, None
    steps = Steps(quantity, TIME_STEPS if notation.type in TIME_TYPES else NUMBER_STEPS)
    cost = max(budget.price(1 / 40, most=0.15), budget.price(1 / 200, most=0.04))
    counts = StepCounts(steps, budget.count(steps, cost))
    step = counts.common_step(budget.rows) or _likely_step(quantizer)
    if notation.type == "integer" or notation.places:
        step = max(step, float(f"1e-{notation.places or 0}"))
    return replace(quantizer, step=step).fitted(), counts


def _likely_step(quantizer: Quantizer) -> float:
    notation, span = quantizer.quantity.notation, quantizer.most - quantizer.least
    if notation.type != "number":
        return 1.0
    if notation.places:
        return float(f"1e-{notation.places}")
    power = math.floor(math.log10(span)) - 4 if quantizer.bounded and span else -4
    return max(float(f"1e{min(power, 0)}"), NUMBER_STEPS[0])


@dataclass(frozen=True)
class Density:
    """Cell i holds `mass[i]` rows, on the whole ticks from `edges[i]` to `edges[i + 1] - 1`."""

    edges: Ints
    mass: Floats

    @property
    def widths(self) -> Floats:
        """The ticks in each cell."""
        return np.diff(self.edges).astype(np.float64)

    @property
    def points(self) -> Bools:
        """Which cells are one tick wide."""
        return np.asarray(np.diff(self.edges) == 1)

    @property
    def support_edges(self) -> Ints:
        """The edges at which rows begin or end."""
        return self.edges[np.diff(self.mass > 0, prepend=False, append=False)]

    def split(self, cuts: Ints) -> "Density":
        """The same rows in cells that also end at `cuts`."""
        edges = np.union1d(self.edges, cuts.clip(self.edges[0], self.edges[-1]))
        cell = np.searchsorted(self.edges, edges[:-1], side="right") - 1
        start, end = (self._share_below(ticks, cell) for ticks in (edges[:-1], edges[1:]))
        return Density(edges, self.mass[cell] * np.maximum(end - start, 0))

    def quantiles(self, levels: Floats) -> Ints:
        """The cuts that come closest to leaving each of these shares of the rows below them."""
        sixteenths = self.edges[:-1, None] + np.outer(self.widths, np.arange(1, 16) / 16)
        fine = self.split(np.rint(sixteenths).astype(np.int64).ravel())
        below = np.concatenate([[0], np.cumsum(fine.mass)])
        targets = levels * below[-1]
        cell = (np.searchsorted(below, targets) - 1).clip(0, len(fine.mass) - 1)
        within = (targets - below[cell]) / np.maximum(fine.mass[cell], 1e-300)
        return np.asarray(fine.edges[cell] + np.rint(within * fine.widths[cell]).astype(np.int64))

    def reweighted(self, edges: Ints, mass: Floats) -> "Density":
        """Give the ranges between `edges` a new mass, and keep the shape within each.

        Rows that turn up where none were expected are taken for a tail that thins out quickly.
        """
        fine = self.split(edges)
        cell = np.searchsorted(edges, fine.edges[:-1], side="right") - 1
        position = np.arange(len(fine.mass))
        distance = np.abs(position[:, None] - np.flatnonzero(fine.mass > 0)).min(
            axis=1, initial=len(position)
        )
        tail = np.where(distance <= _TAIL_REACH, _TAIL_DECAY ** distance.clip(max=_TAIL_REACH), 0)
        shape = np.where(np.bincount(cell, fine.mass)[cell] > 0, fine.mass, tail)
        total = np.maximum(np.bincount(cell, shape)[cell], 1e-300)
        return Density(fine.edges, mass[cell] * shape / total)

    def _share_below(self, ticks: Ints, cell: Ints) -> Floats:
        """A cubic through each cell, sloped toward its neighbours' heights so that tails taper."""
        height = self.mass / self.widths
        beside = np.concatenate([height[:1], height, height[-1:]])
        # A spike says nothing of the height next to it.
        is_point = np.concatenate([[False], self.points, [False]])
        left, right = (
            np.where(
                is_point[side], 1, 2 * beside[side] / np.maximum(beside[side] + height, 1e-300)
            )
            for side in (slice(-2), slice(2, None))
        )
        t = (ticks - self.edges[cell]) / self.widths[cell]
        return np.asarray(
            t * t * (3 - 2 * t) + t * (1 - t) * (left[cell] * (1 - t) - right[cell] * t)
        )
