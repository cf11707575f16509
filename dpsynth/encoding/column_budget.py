"""One column's part of the budget, spent question by question."""

from accounting import Cost
from dpsynth.encoding.row_count import RowCount
from dpsynth.private.expressions import Expression, Partition
from dpsynth.private.mechanisms import NoisyCounts, NoisyKeys
from dpsynth.private.table import PrivateTable

_LEAST_SHARE = 0.02
_ROUNDING = 0.125
"""Noise is rounded, which may add half a row: this much more σ covers that at a bar of 4σ."""
_MOST_KEY_QUERIES = 6  # labels, a date's layout, and two for spikes: of values, and of gaps


class ColumnBudget:
    """Easy questions take only what they need, and leave the rest for the column's histogram."""

    def __init__(self, table: PrivateTable, census: RowCount, budget: Cost) -> None:
        self.rows = census.kept_rows
        self.rows_sigma = census.sigma
        self.left = budget.mu_squared
        self._table = table
        self._census = census
        self._budget = budget

    @property
    def sigma(self) -> float:
        """The noise on a histogram that takes all that is left."""
        return float(self._table.max_rows / self.left**0.5)

    def price(self, precision: float, most: float) -> float:
        """The cost of noise near `precision` of the rows, up to the share `most` of the whole."""
        needed = (self._table.max_rows / (precision * self.rows)) ** 2
        share = min(max(needed / self._budget.mu_squared, _LEAST_SHARE), most)
        return min(share * self._budget.mu_squared, self.left / 2)

    def part(self, share: float) -> "ColumnBudget":
        """Hand over a share of what is left."""
        cost = share * self.left
        self.left -= cost
        return ColumnBudget(self._table, self._census, Cost(cost, self._budget.delta))

    def count(self, partition: Partition, cost: float) -> NoisyCounts:
        self.left -= cost
        noisy = self._table.count(partition, cost)
        return NoisyCounts(noisy.values, noisy.sigma + _ROUNDING)

    def keys(self, key: Expression, cost: float) -> NoisyKeys:
        self.left -= cost
        return self._table.keys(key, Cost(cost, self._budget.delta / _MOST_KEY_QUERIES))
