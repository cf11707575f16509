"""Pays to learn the table's size, and settles how many of one person's rows may count."""

import math
from dataclasses import dataclass

import numpy as np

from dpsynth.arrays import Floats
from dpsynth.encoding.evidence import PHANTOM, spread
from dpsynth.private.partitions import Whole
from dpsynth.private.table import PrivateTable

_COUNT_SHARE = 0.005
_SIZES_SHARE = 0.02
_FEWEST = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024])
_MOST = np.append(_FEWEST[1:] - 1, _FEWEST[-1])
_TYPICAL = np.sqrt(_FEWEST * _MOST)
"""People are counted in classes, by how many rows they have."""
_MOST_ROWS_OF_NOISE = 10_000


@dataclass(frozen=True)
class Census:
    """Noisy counts. `kept_rows` is what is left of `rows` once each person's are capped."""

    people: float
    rows: float
    kept_rows: float
    sigma: float
    """The noise in `kept_rows`."""


def take_census(table: PrivateTable, columns: int, grouped: bool, max_rows: int | None) -> Census:
    budget = table.remaining.mu_squared
    people: Floats = np.zeros(len(_FEWEST))
    if grouped:
        noisy = table.count_people(_FEWEST.tolist(), _SIZES_SHARE * budget)
        height = noisy.values / noisy.sigma
        people = noisy.values * spread(height > PHANTOM, height > 2)
        table.limit_rows(max_rows or _best_cap(people, columns, budget))
    noisy = table.count(Whole(), _COUNT_SHARE * budget)
    kept_rows = max(float(noisy.values[0]), 1.0)
    rows = kept_rows + float(people @ np.maximum(_TYPICAL - table.max_rows, 0))
    if kept_rows < PHANTOM * noisy.sigma:  # noise alone must not order millions of rows
        rows = min(rows, _MOST_ROWS_OF_NOISE)
    return Census(float(people.sum() or kept_rows), rows, kept_rows, noisy.sigma)


def _best_cap(people: Floats, columns: int, budget: float) -> int:
    """Dropped rows tilt the table toward people with few; each row kept raises the noise."""
    kept = np.maximum(np.minimum(_TYPICAL, _MOST[:, None]) @ people, 1)
    bias = 0.25 * (1 - kept / kept[-1])
    noise = 0.7 * np.sqrt(math.sqrt(columns) * 10 * _MOST / (kept * math.sqrt(budget)))
    return int(_MOST[np.hypot(bias, noise).argmin()])
