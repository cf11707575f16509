"""An account's state, which is nothing but its entries added up."""

import json
import math
from dataclasses import dataclass, field
from decimal import ROUND_FLOOR, Context

from accounting.gdp import CURVE_SHARE, DEFAULT_DELTA, fit_epsilon, fit_mu
from accounting.ledger.chain import Record

DEFAULT_CAP = 10.0


@dataclass
class Balance:
    name: str
    cap_epsilon: float = DEFAULT_CAP
    delta: float = DEFAULT_DELTA
    mu_squared: float = 0.0
    slivers: float = 0.0
    unit: str | None = None
    column_sets: set[frozenset[str]] = field(default_factory=set)
    records: list[Record] = field(default_factory=list)

    def post(self, record: Record) -> None:
        self.records.append(record)
        details = json.loads(record.details)
        if record.kind == "budget":
            self.cap_epsilon, self.delta = float(details["epsilon"]), details["delta"]
        if record.kind == "charge":
            self.unit = details["unit"]
        if "columns" in details:
            self.column_sets.add(frozenset(details["columns"]))
        # Any kind may spend, so that this version never overlooks what a later one charged.
        self.mu_squared += float(details.get("mu_squared", 0))
        self.slivers += details.get("sliver", 0)

    @property
    def is_open(self) -> bool:
        """An account that only notes a refused release has no budget that another could dodge."""
        return any(record.kind in ("charge", "budget") for record in self.records)

    @property
    def spent_epsilon(self) -> float:
        """For display: nine digits, so that one fit of ε=1 reads 1.0. Decisions compare μ²."""
        return float(f"{fit_epsilon(math.sqrt(self.mu_squared), self.delta):.9g}")

    @property
    def mu_squared_left(self) -> float:
        if self.cap_epsilon == math.inf:
            return math.inf
        return max(0.0, fit_mu_squared(self.cap_epsilon, self.delta) - self.mu_squared)

    def can_afford(self, epsilon: float, delta: float) -> bool:
        return fit_mu_squared(epsilon, delta) <= self.mu_squared_left

    def largest_epsilon(self, delta: float) -> float:
        """The largest ε of four significant digits that one more fit at `delta` can have."""
        if self.cap_epsilon == math.inf:
            return math.inf
        exact = fit_epsilon(math.sqrt(self.mu_squared_left), delta)
        four_digits = Context(prec=4, rounding=ROUND_FLOOR)
        # Starting a hair above lets an untouched cap of 10 read 10, and not 9.999.
        start = four_digits.create_decimal_from_float(exact * (1 + 1e-6))
        candidates = float(start), float(four_digits.next_minus(start))
        return next((e for e in candidates if e > 0 and self.can_afford(e, delta)), 0.0)

    def next_sliver(self, delta: float) -> float:
        """Never more than a hundredth of what is left for slivers, so some is always left."""
        left = (1 - CURVE_SHARE) * self.delta - self.slivers
        return min(min(delta, self.delta) / 1000, max(0.0, left) / 100)


def fit_mu_squared(epsilon: float, delta: float) -> float:
    return fit_mu(epsilon, delta) ** 2
