"""Buys noisy counts from one column's budget, and tells their signal from their noise."""

from dataclasses import dataclass, field, replace
from statistics import NormalDist

import numpy as np

from accounting import Cost
from dpsynth.arrays import Bools, Floats
from dpsynth.private.expressions import Expression, Partition
from dpsynth.private.mechanisms import NoisyCounts, NoisyKeys
from dpsynth.private.table import PrivateTable

Z_CLEAR = 3.0
"""The z-score above which one count is *clear* of the noise. Below it, the count is *faint*."""
Z_STRICT = 4.5
"""The same for missing values and pooled labels, which a table without them must not gain."""
_OUTLIER_SHARE = 0.002
_LEAST_SHARE = 0.02
"""Of a column's budget, for any one question."""
ROUNDING = 0.125
"""Noise is rounded, which may add half a row: this much more σ covers that at a threshold of 4σ."""
_MOST_KEY_QUERIES = 6  # labels, a layout, and two for spikes: of values and of differences


@dataclass
class Reserve:
    """The μ² that is set aside for whichever columns prove hardest to measure."""

    left: float = 0.0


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
    reserve: Reserve = field(default_factory=Reserve)

    def __post_init__(self) -> None:
        self.left = self.total.mu_squared

    @property
    def sigma(self) -> float:
        """The noise on a histogram that takes all that is left."""
        return float(self.table.max_rows / self.left**0.5)

    def price(self, precision: float, most: float) -> float:
        """The μ² that makes σ about `precision` of the rows, up to a share `most` of the total."""
        needed = (self.table.max_rows / (precision * self.rows)) ** 2
        share = min(max(needed / self.total.mu_squared, _LEAST_SHARE), most)
        return min(share * self.total.mu_squared, self.left / 2)

    def part(self, share: float) -> "ColumnBudget":
        """Split off a share of what is left, as a budget of its own."""
        cost = share * self.left
        self.left -= cost
        return replace(self, total=Cost(cost, self.total.delta))

    def draw_on_reserve(self, times: float) -> None:
        """Add this many times the column's budget, or else half of what the reserve has left."""
        extra = min(times * self.total.mu_squared, self.reserve.left / 2)
        self.reserve.left -= extra
        self.left += extra

    def count(self, partition: Partition, cost: float) -> NoisyCounts:
        """Spend μ² = `cost` on a noisy count of each of the partition's cells."""
        self.left -= cost
        noisy = self.table.count(partition, cost)
        return NoisyCounts(noisy.values, noisy.sigma + ROUNDING)

    def keys(self, key: Expression, cost: float) -> NoisyKeys:
        """Spend μ² = `cost` on the keys whose noisy counts pass a threshold."""
        self.left -= cost
        return self.table.keys(key, Cost(cost, self.total.delta / _MOST_KEY_QUERIES))


def critical_z(cells: int, false_alarms: float) -> float:
    """The z-score that noise passes in any of `cells` with probability `false_alarms`."""
    return -NormalDist().inv_cdf(false_alarms / cells)


def outlier_tolerance(rows: float) -> float:
    """How many odd cells a column may have without their changing what it is taken for."""
    return max(1, _OUTLIER_SHARE * rows)


def significant(noisy: NoisyCounts, false_alarms: float = 1e-3) -> Floats:
    """The counts, with zero for each that noise or a few outliers could have made."""
    z = critical_z(len(noisy.values), false_alarms)
    least = outlier_tolerance(noisy.values.sum()) + noisy.sigma * z
    return np.where(noisy.values > least, noisy.values, 0.0)


def significant_spellings(noisy: NoisyCounts) -> Floats:
    """As `significant`, but far stricter with a minority, which can change a column's type."""
    counts, sure = significant(noisy), significant(noisy, 1e-8)
    return np.where(counts > counts.sum() / 4, counts, sure)


def hysteresis(seeds: Bools, possible: Bools) -> Bools:
    """Hysteresis thresholding: the runs of `possible` cells that hold one of the `seeds`."""
    possible = possible | seeds
    run = np.cumsum(~possible)
    return possible & np.isin(run, run[seeds])


def project_to_simplex(counts: Floats, total: float) -> Floats:
    """The non-negative counts that sum to `total` and are nearest in Euclidean distance."""
    falling = np.sort(counts)[::-1]
    lowering = np.max((np.cumsum(falling) - total) / np.arange(1, len(counts) + 1))
    return np.asarray(np.maximum(counts - lowering, 0.0))
