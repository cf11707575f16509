"""Measures the table's size, and chooses the cap on each person's rows."""

import math
from dataclasses import dataclass

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.encoding.noisy_counts import Z_STRICT, hysteresis
from dpsynth.private.expressions import MISSING, Bins, Crossed, GroupSize, Labels, Ranges, Whole
from dpsynth.private.table import PrivateTable

_COUNT_SHARE = 0.005
_SIZES_SHARE = 0.02
"""Of the fit's budget: for the row count, and for the histogram of rows per person."""
_FEWEST = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024)
"""People are counted in classes, by how many rows they have."""
_MOST_ROWS_OF_NOISE = 10_000
_WORTH_A_RECOUNT = 0.05
"""The share of the rows that a class must seem to hold, to be counted again when in doubt."""
_MOST_EXTRA_NOISE = 1.5
"""How many times noisier a fit may be made, to drop no more rows than a policy allows."""


@dataclass(frozen=True, eq=False)
class GroupSizes:
    """About how many people have from `fewest` to `most` rows, class by class."""

    fewest: Ints
    people: Floats

    @property
    def most(self) -> Ints:
        """The most rows that a person in each class has."""
        return np.append(self.fewest[1:] - 1, self.fewest[-1])

    @property
    def typical(self) -> Floats:
        """The geometric mean of each class's two ends."""
        return np.asarray(np.sqrt(self.fewest * self.most))

    def dropped(self, cap: int) -> float:
        """The rows that a cap leaves out."""
        return float(self.people @ ((self.typical - cap) * (self.fewest > cap)))


@dataclass(frozen=True)
class RowCount:
    """Noisy counts. `kept_rows` is what is left of `rows` once each person's are capped."""

    people: float
    rows: float
    kept_rows: float
    sigma: float
    """The noise in `kept_rows`."""
    sizes: GroupSizes | None = None
    unidentified: float = 0.0
    """The rows that have no identifier, each of which counts as a person."""

    def dropped_share(self, cap: int) -> float:
        """The share of the rows that a cap leaves out."""
        return min(self.sizes.dropped(cap) / self.rows, 1.0) if self.sizes else 0.0


def count_rows(
    table: PrivateTable,
    columns: int,
    person: str | None,
    max_rows: int | None,
    most_dropped: float = 1,
) -> tuple[PrivateTable, RowCount]:
    """Returns the table with each person's rows capped, and what was counted.

    `most_dropped` is a share of the rows, which a cap that is chosen here tries to keep to.
    """
    budget = table.remaining.mu_squared
    sizes, unidentified = None, 0.0
    if person is not None:
        sizes, unidentified = _count_sizes(table, person, max_rows, _SIZES_SHARE * budget)
        table = table.capped(max_rows or _best_cap(sizes, columns, budget, most_dropped))
    noisy = table.count(Whole(), _COUNT_SHARE * budget)
    kept_rows = max(float(noisy.values[0]), 1.0)
    rows = kept_rows + (sizes.dropped(table.max_rows) if sizes else 0)
    if kept_rows < Z_STRICT * noisy.sigma:  # noise alone must not order millions of rows
        rows = min(rows, _MOST_ROWS_OF_NOISE)
    people = float(sizes.people.sum()) if sizes else 0
    return table, RowCount(people or kept_rows, rows, kept_rows, noisy.sigma, sizes, unidentified)


def _count_sizes(
    table: PrivateTable, person: str, max_rows: int | None, cost: float
) -> tuple[GroupSizes, float]:
    """The people by their number of rows, and how many of them are a row with no identifier.

    A few people may hold many of the rows, so a class that is in doubt is counted again.
    """
    fewest, people = np.union1d(_FEWEST, [(max_rows or 0) + 1]), table.capped(1)
    identified, by_size = Labels(person, ()), Ranges(GroupSize(), fewest[1:])
    # The first class holds the unidentified, and the rest are those of `fewest`.
    cells = np.outer(np.arange(identified.size) != MISSING, np.arange(by_size.size))
    classes = Bins(Crossed(identified, by_size), cells.ravel())
    noisy = people.count(classes, cost)
    counts, sigma = noisy.values, noisy.sigma
    rows = counts * (counts > 2 * sigma) * np.append(1, fewest)
    if np.any((counts < Z_STRICT * sigma) & (rows > _WORTH_A_RECOUNT * rows.sum())):
        counts = (counts + 2 * people.count(classes, 2 * cost).values) / 3
        sigma /= math.sqrt(3)
    unidentified, counts = float(counts[0] * (counts[0] > Z_STRICT * sigma)), counts[1:]
    counts *= hysteresis(counts > Z_STRICT * sigma, counts > 2 * sigma)
    counts[0] += unidentified
    return GroupSizes(fewest, counts), unidentified


def _best_cap(sizes: GroupSizes, columns: int, budget: float, most_dropped: float) -> int:
    """Trade bias for variance: a low cap favours people with few rows, a high one adds noise."""
    caps = sizes.most
    kept = np.maximum(np.minimum(sizes.typical, caps[:, None]) @ sizes.people, 1)
    dropped = 1 - kept / kept[-1]
    noise = 0.7 * np.sqrt(math.sqrt(columns) * 10 * caps / (kept * math.sqrt(budget)))
    error = np.hypot(0.25 * dropped, noise)
    allowed = (dropped <= most_dropped) & (noise <= _MOST_EXTRA_NOISE * noise[error.argmin()])
    return int(caps[np.where(allowed | ~allowed.any(), error, np.inf).argmin()])
