"""One criterion of a policy, and how a noisy measurement meets it or not."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, NamedTuple

from dpsynth.arrays import Floats
from dpsynth.private.expressions import Whole
from dpsynth.private.mechanisms import NoisyCounts
from dpsynth.private.table import PrivateTable
from dpsynth.private.vectors import Vector

Verdict = Literal["pass", "fail", "inconclusive"]
CONFIDENCE, Z = 0.99, 2.576
_COUNTING = 0.15
"""The weight of a split's count of its people, beside the gate's others. Set by hand."""


class Estimate(NamedTuple):
    """A noisy value, and the ends of its interval at `CONFIDENCE`."""

    value: float
    low: float
    high: float

    @classmethod
    def about(cls, value: float, sigma: float, least: float, most: float) -> "Estimate":
        """The estimate from a normal error of `sigma`, kept between `least` and `most`."""
        ends = value, value - Z * sigma, value + Z * sigma
        return cls(*(float(min(max(end, least), most)) for end in ends))


UNKNOWN = Estimate(math.nan, math.nan, math.nan)
"""The estimate where too few people were counted to tell them from the noise."""
ERROR_REMEDY = "Use a larger ε, fewer columns or a fuller schema."
_TOO_THIN = (
    "Too few people were measured to tell them from the noise. It would take many more people, a "
    "larger ε or fewer criteria to settle it. Another try is another charge."
)


def is_lost_in_noise(count: float, sigma: float) -> bool:
    """Whether a noisy count is within two half-widths of zero, so too small to divide by."""
    return bool(count <= max(2 * Z * sigma, 0.5))


@dataclass(frozen=True)
class Criterion:
    """One limit of a policy, what was found, the verdict and, unless it passed, a remedy."""

    name: str
    description: str
    verdict: Verdict
    threshold: float | str
    value: float | str | None
    interval: tuple[float, float] | None = None
    """Only for what was measured on the data. It allows for the noise."""
    is_minimum: bool = False
    remedy: str | None = None

    @classmethod
    def of_fact(
        cls,
        name: str,
        description: str,
        holds: bool,
        threshold: float | str,
        value: float | str,
        remedy: str,
    ) -> "Criterion":
        """A criterion on a public fact, which passes if it `holds` and otherwise fails."""
        value = "inf" if value == math.inf else value
        verdict: Verdict = "pass" if holds else "fail"
        return cls(name, description, verdict, threshold, value, remedy=None if holds else remedy)

    @classmethod
    def measured(
        cls,
        name: str,
        description: str,
        threshold: float,
        estimate: Estimate,
        remedy: str,
        is_minimum: bool = False,
    ) -> "Criterion":
        """A criterion on a noisy estimate. It passes or fails only if its whole interval does."""
        value, low, high = estimate
        made = partial(cls, name, description, threshold=threshold, is_minimum=is_minimum)
        if math.isnan(value):
            return made("inconclusive", value=None, remedy=_TOO_THIN)
        met = [end >= threshold if is_minimum else end <= threshold for end in (low, high)]
        verdict: Verdict = "pass" if all(met) else "inconclusive" if any(met) else "fail"
        advice = {"pass": None, "fail": remedy, "inconclusive": _settling(threshold, estimate)}
        return made(verdict, value=value, interval=(low, high), remedy=advice[verdict])

    @classmethod
    def unmeasurable(cls, name: str, threshold: float, reason: str) -> "Criterion":
        """An inconclusive criterion, with `reason` as its remedy."""
        return cls(
            name, "It could not be measured.", "inconclusive", threshold, None, remedy=reason
        )


def _settling(threshold: float, estimate: Estimate) -> str:
    value, low, high = estimate
    times = (max(high - value, value - low) / max(abs(threshold - value), 1e-9)) ** 2
    needed = f"about {math.ceil(times) + 1} times as many" if times < 20 else "many more"
    return (
        f"The interval straddles the limit. It would take {needed} people, a larger ε, fewer "
        "criteria or a looser limit to settle it. Another try is another charge."
    )


def verdict_of(criteria: Iterable[Criterion]) -> Verdict:
    """The worst of the criteria's verdicts."""
    found = {criterion.verdict for criterion in criteria}
    return "fail" if "fail" in found else "inconclusive" if "inconclusive" in found else "pass"


class Split:
    """The members or the held-back people, with their budget shared among named queries."""

    def __init__(self, table: PrivateTable, weights: Mapping[str, float]) -> None:
        self.table, self.by_person, self._weights = table, table.capped(1), weights
        self._unit = table.remaining.mu_squared / (sum(weights.values()) + _COUNTING)
        self.people = self.by_person.count(Whole(), _COUNTING * self._unit)

    def cost(self, query: str) -> float:
        """That query's share of the budget."""
        return self._weights[query] * self._unit

    @cached_property
    def rows(self) -> NoisyCounts:
        """The noisy count of the rows that are within each person's cap."""
        return self.table.count(Whole(), self.cost("rows"))


def mean_error(
    table: PrivateTable,
    vector: Vector,
    synthetic_mean: Floats,
    count: NoisyCounts,
    row_bound: float,
    unit: float,
    cost: float,
) -> Estimate:
    """The L1 error of a vector's mean over `count` real rows, as a share of `unit`."""
    rows = max(float(count.values[0]), 1)
    total = table.l1_error(vector, rows * synthetic_mean, table.max_rows * row_bound, cost)
    if is_lost_in_noise(count.values[0], count.sigma):
        return UNKNOWN
    error = total.over(rows * unit)
    return Estimate.about(error.values[0], math.hypot(error.sigma, count.sigma / rows), 0, 1)
