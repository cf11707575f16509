"""Measures the step of a column of numbers or times, and counts its values in whole steps."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.encoding.noisy_counts import ColumnBudget, significant
from dpsynth.private.expressions import MAX_TICK, Quantity, Ranges
from dpsynth.private.mechanisms import NoisyCounts
from dpsynth.private.spellings import NUMBER_STEPS, TIME_STEPS, Steps
from dpsynth.schema.notation import SECONDS_PER_DAY, TIME_TYPES

MOST_UNIT_CELLS = 128
"""Up to this many ticks get a cell each."""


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
