"""What a budget is likely to buy, from a schema and a rough size. No data is read."""

import math
from dataclasses import dataclass

import numpy as np

import accounting
from dpsynth.arrays import Floats
from dpsynth.encoding.columns import weight
from dpsynth.encoding.quantizer import MOST_UNIT_CELLS
from dpsynth.errors import InputError
from dpsynth.fit.budget import BudgetPlan
from dpsynth.fit.config import check_guarantee
from dpsynth.schema.fields import Field
from dpsynth.schema.table_schema import SchemaSource, load_schema
from dpsynth.schema.unit import check_max_rows

_MEAN_ABSOLUTE_NOISE = math.sqrt(2 / math.pi)
_USUAL_LABELS = 20
_DECILES = 10
_ONE_WAY_SHARE = 0.1
"""About this much of the marginals' budget goes back into each column's own shares."""


@dataclass(frozen=True)
class ColumnPlan:
    name: str
    error: float
    """The share of rows expected in the wrong label, or the wrong decile."""
    smallest_group: int
    """About the fewest rows with one value that will keep their relations to other columns."""


@dataclass(frozen=True)
class Plan:
    epsilon: float
    delta: float
    rows: int
    columns: tuple[ColumnPlan, ...]
    smallest_group: int
    mostly_noise: bool
    attacker_auc: float
    odds: str
    notes: tuple[str, ...]


def plan(
    schema: SchemaSource,
    *,
    rows: int,
    epsilon: float,
    delta: float = accounting.DEFAULT_DELTA,
    max_rows_per_person: int = 1,
) -> Plan:
    """Forecast a fit by the default method. It spends nothing."""
    check_guarantee(epsilon, delta)
    check_max_rows(max_rows_per_person)
    if math.isinf(epsilon):
        raise InputError("With an infinite epsilon there is no noise to plan for. Give a number.")
    if not 1 <= rows <= 10**15:
        raise InputError(f"The rough number of rows must be from 1 to 10^15, not {rows!r}.")
    declared = load_schema(schema)
    if not declared.fields:
        raise InputError("The schema lists no fields. Start from what `dpsynth schema` prints.")
    mu = accounting.fit_mu(epsilon, delta)
    budget_plan = BudgetPlan(
        declared.fields_for(declared.names, {}), rows, mu**2, max_rows_per_person
    )
    columns = tuple(_plan_column(field, budget_plan, delta) for field in budget_plan.fields)
    odds = accounting.attacker_odds(mu)
    smallest = max(column.smallest_group for column in columns)
    return Plan(
        epsilon,
        delta,
        rows,
        columns,
        smallest,
        budget_plan.mostly_noise,
        odds.auc,
        odds.sentence(),
        declared.unkept(declared.names, {}),
    )


def _plan_column(field: Field, budget_plan: BudgetPlan, delta: float) -> ColumnPlan:
    columns = len(budget_plan.fields)
    share = budget_plan.histogram_share * weight(field) / sum(map(weight, budget_plan.fields))
    later = _ONE_WAY_SHARE * (1 - budget_plan.histogram_share) / columns
    group = budget_plan.resolution(neural=False).least_mass

    def sigma(budget_share: float) -> float:
        return budget_plan.max_rows / math.sqrt(budget_share * budget_plan.mu_squared)

    if field.labels or field.type == "boolean":
        counts = _falling(len(field.labels or "tf") + (not field.required), budget_plan.rows)
        misplaced = np.minimum(_MEAN_ABSOLUTE_NOISE * sigma(share + later), counts).sum() / 2
    elif field.type in ("string", None) and not field.bounds:
        threshold = accounting.key_threshold(
            sigma(share), delta / 1e4 / columns, budget_plan.max_rows
        )
        counts, group = _falling(_USUAL_LABELS, budget_plan.rows), max(group, threshold)
        noise = _MEAN_ABSOLUTE_NOISE * sigma(share + later) / 2
        misplaced = np.where(counts < threshold, counts, noise).sum()
    else:
        span = field.bounds[1] - field.bounds[0] + 1 if len(field.bounds) == 2 else math.inf
        counted = field.type == "integer" and span <= MOST_UNIT_CELLS
        # Other columns spend half on finding their ranges, and count in about two cells a decile.
        cells, noise = (span, sigma(share + later)) if counted else (20, sigma(share / 2 + later))
        misplaced = _MEAN_ABSOLUTE_NOISE * noise * math.sqrt(cells * min(cells, _DECILES)) / 2
    return ColumnPlan(field.name, min(float(misplaced) / budget_plan.rows, 1.0), math.ceil(group))


def _falling(labels: int, rows: float) -> Floats:
    """Counts as labels usually have them: the second half as common as the first, and so on."""
    counts = 1 / np.arange(1, labels + 1)
    return np.asarray(rows * counts / counts.sum())
