"""Pays to learn the table's size, and settles how many of one person's rows may count."""

import math
from dataclasses import dataclass

import numpy as np

from dpsynth.encoding.evidence import CLEAR, spread
from dpsynth.private.partitions import Whole
from dpsynth.private.table import PrivateTable

_COUNT_SHARE = 0.005
_SIZES_SHARE = 0.02
_SIZES = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024])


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
    people = rows = 0.0
    if grouped:
        noisy = table.count_people(_SIZES.tolist(), _SIZES_SHARE * budget)
        there = spread(noisy.values > (CLEAR + 1) * noisy.sigma, noisy.values > 2 * noisy.sigma)
        counts = noisy.values * there
        sizes = np.sqrt(_SIZES * np.append(_SIZES[1:] - 1, _SIZES[-1]))
        people, rows = counts.sum(), counts @ sizes
        caps = np.append(_SIZES[1:] - 1, _SIZES[-1])
        kept = np.maximum(np.minimum(sizes, caps[:, None]) @ counts, 1)
        # Dropped rows tilt the table toward people with few; each row kept raises the noise.
        bias = 0.25 * (1 - kept / max(rows, 1))
        noise = 0.7 * np.sqrt(math.sqrt(columns) * 10 * caps / (kept * math.sqrt(budget)))
        table.limit_rows(max_rows or int(caps[np.hypot(bias, noise).argmin()]))
    noisy = table.count([Whole()], _COUNT_SHARE * budget)
    kept_rows = max(float(noisy.values[0]), 1.0)
    return Census(float(people or kept_rows), max(float(rows), kept_rows), kept_rows, noisy.sigma)
