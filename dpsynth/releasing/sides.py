"""The members or the held-back people, behind a private table of their own."""

from collections.abc import Mapping

from accounting import Cost
from dpsynth.job import Job
from dpsynth.private.table import PrivateTable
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
