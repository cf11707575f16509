"""The members or the held-back people, behind a private table of their own."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from accounting import Cost
from dpsynth.arrays import Floats
from dpsynth.job import Job
from dpsynth.private.mechanisms import NoisyCounts
from dpsynth.private.partitions import Whole
from dpsynth.private.scores import Marginals, Reading
from dpsynth.private.table import PrivateTable
from dpsynth.releasing.criteria import UNKNOWN, Estimate, is_lost_in_noise
from dpsynth.tables.parts import Parts

_COUNTING = 0.15


class Side:
    """Shares `mu_squared` among the queries named in `weights`, after a count of its people."""

    def __init__(
        self,
        job: Job,
        raw: Parts,
        max_rows: int,
        mu_squared: float,
        weights: Mapping[str, float],
    ) -> None:
        self.table = PrivateTable(raw, job.fields, Cost(mu_squared), job.unit.column)
        self.table.limit_rows(max_rows)
        self._weights = weights
        self._unit = self.table.remaining.mu_squared / (sum(weights.values()) + _COUNTING)
        self.census = self.table.count_people([1], _COUNTING * self._unit)
        self.people = max(float(self.census.values[0]), 1)

    def cost(self, query: str) -> float:
        return self._weights[query] * self._unit

    @cached_property
    def rows(self) -> NoisyCounts:
        """The rows that count, under the cap."""
        return self.table.count(Whole(), self.cost("rows"))

    def misfit(
        self,
        reading: Reading,
        marginals: Marginals,
        synthetic: Floats,
        count: NoisyCounts,
        unit: float,
        cost: float,
    ) -> Estimate:
        """How far `count` real rows are from as many synthetic ones, at `unit` for a wrong row."""
        rows = max(float(count.values[0]), 1)
        expected = np.rint(marginals.counts(synthetic) * (rows / len(synthetic)))
        misfit = self.table.misfit(reading, marginals, expected.astype(np.int64), cost)
        if is_lost_in_noise(count.values[0], count.sigma):
            return UNKNOWN
        error = misfit.over(rows * unit)
        return Estimate.about(error.values[0], math.hypot(error.sigma, count.sigma / rows), 0, 1)
