"""How a fit divides its budget, and the forecast of what that will buy.

Everything follows from public facts and a row count, which is noisy in a fit and rough in a plan.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import accounting
from dpsynth.arrays import Floats
from dpsynth.encoding.binning import Resolution, signal_to_noise
from dpsynth.encoding.columns import budget_weight
from dpsynth.encoding.quantizer import MOST_UNIT_CELLS
from dpsynth.errors import InputError
from dpsynth.fit.config import check_guarantee
from dpsynth.schema.fields import Field
from dpsynth.schema.table_schema import SchemaSource, load_schema
from dpsynth.schema.unit import check_max_rows

# The figures here, and in `BudgetPlan`, were tuned on the tables of docs/benchmarks.md.
_MOST_BINS, _MOST_NEURAL_BINS = 2048, 600
"""Of all columns together."""
AMPLE_SNR, AMPLE_ROWS = 12_000, 200_000
"""A table with more than both is thinned for training."""
_MOST_NEURAL_ROWS = 4_000_000  # whose codes DP-SGD holds in memory
_LEAST_SNR = 120
"""Below about this, benchmark tables come out no closer than their shuffled columns."""
_MEAN_ABSOLUTE_NOISE = math.sqrt(2 / math.pi)
_USUAL_LABELS = 20
_DECILES = 10
_ONE_WAY_SHARE = 0.1
"""About this much of the marginals' budget goes back into each column's own shares."""


@dataclass(frozen=True)
class BudgetPlan:
    """The division of `mu_squared` for a table of about `rows` rows."""

    fields: Sequence[Field]
    rows: float
    mu_squared: float
    max_rows: int = 1

    @property
    def sigma(self) -> float:
        """The noise on each count, were the whole budget spent on one histogram a column."""
        return self.rows / self.snr

    @property
    def snr(self) -> float:
        """The signal-to-noise ratio: the rows, in units of that noise."""
        return signal_to_noise(self.rows, len(self.fields), self.mu_squared, self.max_rows)

    @property
    def mostly_noise(self) -> bool:
        """Whether the output will show little more than each column by itself."""
        return self.snr < _LEAST_SNR

    @property
    def rows_needed(self) -> float:
        """About where a table of these columns stops being mostly noise."""
        return _LEAST_SNR * self.sigma

    @property
    def histogram_share(self) -> float:
        """The column histograms' share of the budget. It grows as the noise does."""
        need = sum(map(budget_weight, self.fields)) / len(self.fields)
        odds = 0.16 * need * (2000 / self.snr) ** 0.6
        return min(max(odds / (1 + odds), 0.15), 0.85)

    def training_share(self, neural: bool) -> float:
        """The share of the people whom a trainer needs. More would cost time and change nothing."""
        wanted = max(AMPLE_SNR * self.sigma, AMPLE_ROWS)
        share = min(wanted, _MOST_NEURAL_ROWS if neural else math.inf) / self.rows
        return share if share < 0.8 else 1.0

    def resolution(self, neural: bool) -> Resolution:
        """How many bins each column may have."""
        # A network is compared on every pair of bins, and gains nothing from very fine ones.
        most = max(2, (_MOST_NEURAL_BINS if neural else _MOST_BINS) // len(self.fields))
        ranges = 20 if self.snr > 8000 and not neural else 10 if self.snr > 200 else 5
        labels = min(max(most, 4 if neural else 8), 128)
        return Resolution(min(ranges, most), labels, least_mass=max(1, 4 * self.sigma))


@dataclass(frozen=True)
class ColumnPlan:
    """The forecast for one column."""

    name: str
    error: float
    """The share of rows expected in the wrong label, or the wrong decile."""
    smallest_group: int
    """About the fewest rows with one value that will keep their relations to other columns."""


@dataclass(frozen=True)
class Plan:
    """The forecast for a fit, as `dpsynth plan` prints it."""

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
    split = BudgetPlan(declared.fields_for(declared.names, {}), rows, mu**2, max_rows_per_person)
    columns = tuple(_plan_column(field, split, delta) for field in split.fields)
    odds = accounting.attacker_odds(mu)
    smallest = max(column.smallest_group for column in columns)
    return Plan(
        epsilon,
        delta,
        rows,
        columns,
        smallest,
        split.mostly_noise,
        odds.auc,
        odds.sentence(),
        declared.unkept(declared.names, {}),
    )


def _plan_column(field: Field, split: BudgetPlan, delta: float) -> ColumnPlan:
    columns = len(split.fields)
    share = split.histogram_share * budget_weight(field) / sum(map(budget_weight, split.fields))
    later = _ONE_WAY_SHARE * (1 - split.histogram_share) / columns
    group = split.resolution(neural=False).least_mass

    def sigma(budget_share: float) -> float:
        return split.max_rows / math.sqrt(budget_share * split.mu_squared)

    if field.labels or field.type == "boolean":
        counts = _falling(len(field.labels or "tf") + (not field.required), split.rows)
        misplaced = np.minimum(_MEAN_ABSOLUTE_NOISE * sigma(share + later), counts).sum() / 2
    elif field.type in ("string", None) and not field.bounds:
        threshold = accounting.key_threshold(sigma(share), delta / 1e4 / columns, split.max_rows)
        counts, group = _falling(_USUAL_LABELS, split.rows), max(group, threshold)
        noise = _MEAN_ABSOLUTE_NOISE * sigma(share + later) / 2
        misplaced = np.where(counts < threshold, counts, noise).sum()
    else:
        span = field.bounds[1] - field.bounds[0] + 1 if len(field.bounds) == 2 else math.inf
        counted = field.type == "integer" and span <= MOST_UNIT_CELLS
        # Other columns spend half on finding their ranges, and count in about two cells a decile.
        cells, noise = (span, sigma(share + later)) if counted else (20, sigma(share / 2 + later))
        misplaced = _MEAN_ABSOLUTE_NOISE * noise * math.sqrt(cells * min(cells, _DECILES)) / 2
    return ColumnPlan(field.name, min(float(misplaced) / split.rows, 1.0), math.ceil(group))


def _falling(labels: int, rows: float) -> Floats:
    """Counts as labels usually have them: the second half as common as the first, and so on."""
    counts = 1 / np.arange(1, labels + 1)
    return np.asarray(rows * counts / counts.sum())
