"""One column's part of the budget, spent question by question."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from accounting import Cost
from dpsynth.arrays import Bools, Floats
from dpsynth.private.expressions import Expression, Partition
from dpsynth.private.mechanisms import NoisyCounts, NoisyKeys
from dpsynth.private.table import PrivateTable

_LEAST_SHARE = 0.02
_ROUNDING = 0.125
"""Noise is rounded, which may add half a row: this much more σ covers that at a bar of 4σ."""
_MOST_KEY_QUERIES = 6  # labels, a date's layout, and two for spikes: of values, and of gaps


@dataclass
class ColumnBudget:
    """One column's part of the budget, which keeps track of the μ² that is `left`.

    Easy questions take only what they need, and leave the rest for the column's histogram.
    """

    table: PrivateTable
    total: Cost
    rows: float
    """The table's noisy row count."""
    rows_sigma: float

    def __post_init__(self) -> None:
        self.left = self.total.mu_squared

    @property
    def sigma(self) -> float:
        """The noise on a histogram that takes all that is left."""
        return float(self.table.max_rows / self.left**0.5)

    def price(self, precision: float, most: float) -> float:
        """The cost of noise near `precision` of the rows, up to the share `most` of the whole."""
        needed = (self.table.max_rows / (precision * self.rows)) ** 2
        share = min(max(needed / self.total.mu_squared, _LEAST_SHARE), most)
        return min(share * self.total.mu_squared, self.left / 2)

    def part(self, share: float) -> "ColumnBudget":
        """Hand over a share of what is left."""
        cost = share * self.left
        self.left -= cost
        return replace(self, total=Cost(cost, self.total.delta))

    def count(self, partition: Partition, cost: float) -> NoisyCounts:
        self.left -= cost
        noisy = self.table.count(partition, cost)
        return NoisyCounts(noisy.values, noisy.sigma + _ROUNDING)

    def keys(self, key: Expression, cost: float) -> NoisyKeys:
        self.left -= cost
        return self.table.keys(key, Cost(cost, self.total.delta / _MOST_KEY_QUERIES))


Z_CLEAR = 3.0
"""Standard deviations above zero at which one count is significant."""
Z_STRICT = 4.5
"""The same for missing values and pooled labels, which a table without them must not gain."""
_STRAY_SHARE = 0.002
_TOWERING = 16


def critical_z(cells: int, false_alarms: float) -> float:
    """The height, in standard deviations, that noise passes in any of `cells` with that chance."""
    return -NormalDist().inv_cdf(false_alarms / cells)


def tolerance(rows: float) -> float:
    """How many odd cells a column may have without their changing what it is taken for."""
    return max(1, _STRAY_SHARE * rows)


def significant(noisy: NoisyCounts, false_alarms: float = 1e-3) -> Floats:
    """The counts, with zero for each that noise or a few stray cells could have made."""
    least = tolerance(noisy.values.sum()) + noisy.sigma * critical_z(
        len(noisy.values), false_alarms
    )
    return np.where(noisy.values > least, noisy.values, 0.0)


def significant_spellings(noisy: NoisyCounts) -> Floats:
    """A minority spelling can change a whole column's type, so it needs far more proof."""
    counts, sure = significant(noisy), significant(noisy, 1e-8)
    return np.where(counts > counts.sum() / 4, counts, sure)


def hysteresis(seeds: Bools, possible: Bools) -> Bools:
    """The runs of `possible` cells that hold a seed. A neighbour needs less proof than a loner."""
    possible = possible | seeds
    run = np.cumsum(~possible)
    return possible & np.isin(run, run[seeds])


def project_to_simplex(counts: Floats, total: float) -> Floats:
    """The nearest non-negative counts that sum to `total`: all are lowered alike, or raised."""
    falling = np.sort(counts)[::-1]
    lowering = np.max((np.cumsum(falling) - total) / np.arange(1, len(counts) + 1))
    return np.asarray(np.maximum(counts - lowering, 0.0))


def shrunk_toward(forecast: Floats, counts: Floats, sigma: float) -> Floats:
    """Average counts with an independent forecast of them, as far as the two prove to agree."""
    surprise = counts - forecast
    usual = np.abs(surprise) < Z_CLEAR * sigma
    misfit = max(
        float(np.mean(np.minimum(surprise**2, (2 * Z_CLEAR * sigma) ** 2))), 1.4 * sigma**2
    )
    estimate = counts - usual * surprise * sigma**2 / misfit
    return np.asarray(estimate * (estimate > sigma / 2))


def smooth_faint(counts: Floats, sigma: float) -> Floats:
    """Estimate counts in ordered cells: keep clear ones, and average faint ones with their like.

    Noise in a long thin tail would otherwise add up to more rows than the tail holds.
    """
    seed_bar = critical_z(len(counts), 2e-3)
    clear = counts > seed_bar * sigma
    # A tail runs on from a low count. Beside a towering one may lie a code that no one has.
    low = clear & (counts < _TOWERING * sigma)
    clear |= hysteresis(low, counts > 2 * sigma)
    position = np.arange(len(counts))
    kernel = np.exp(-0.5 * ((position[:, None] - position) / 2.5) ** 2) * ~clear
    # Faint cells on the two sides of a clear one are still neighbours, as around a spike.
    kernel /= np.maximum(kernel.sum(axis=1, keepdims=True), 1e-300)
    average = kernel @ counts
    deviation = sigma * np.sqrt((kernel**2).sum(axis=1))
    there = hysteresis(low | (average > seed_bar * deviation), average > deviation)
    return np.where(clear, _evened(counts, sigma, clear), average * there)


def _evened(counts: Floats, sigma: float, clear: Bools) -> Floats:
    """Draw each count toward its neighbours', as far as they prove to forecast it."""
    offsets = np.arange(len(counts))[:, None] - np.arange(len(counts))
    kernel = np.exp(-0.5 * (offsets / 1.5) ** 2) * (offsets != 0) * (counts < _TOWERING * sigma)
    forecast = kernel @ counts / np.maximum(kernel.sum(axis=1), 1e-300)
    evened, low = counts.copy(), clear & (counts < _TOWERING * sigma)
    if low.any():
        evened[low] = shrunk_toward(forecast[low], counts[low], sigma)
    return evened
