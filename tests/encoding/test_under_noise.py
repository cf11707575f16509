"""Discovery at ε=1. Any one fit may be unlucky, so each fact must hold in most of seven.

Each fails in fewer than one fit in a hundred, and so in four of seven less than once in a million.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pytest

from dpsynth import Synthesizer
from tests.encoding.fits import fit

ROWS = 30_000
Fit = tuple[Synthesizer, pd.DataFrame]


def real_table() -> pd.DataFrame:
    random = np.random.default_rng(0)
    cost = random.lognormal(7, 1, ROWS).round(2)
    return pd.DataFrame(
        {
            "type_id": random.choice([1, 2, 5, 9], ROWS),
            "year": random.integers(2000, 2020, ROWS),
            "latitude": random.normal(44.97, 0.02, ROWS),
            "cost": np.where(random.random(ROWS) < 0.15, -1, cost),
            "sparse": np.where(random.random(ROWS) < 0.06, random.integers(1, 3, ROWS), np.nan),
            "town": np.where(random.random(ROWS) < 0.2, [f"T{n}" for n in range(ROWS)], "Leeds"),
        }
    )


REAL = real_table()
FACTS: dict[str, Callable[[Synthesizer, pd.DataFrame], object]] = {
    "no invented codes": lambda _, t: set(t.type_id) == {1, 2, 5, 9},
    "a narrow range of integers": lambda _, t: t.year.between(2000, 2019).mean() > 0.98,
    "a narrow range of floats": lambda _, t: t.latitude.between(44.9, 45.04).mean() > 0.95,
    "a spike": lambda _, t: abs((t.cost == -1).mean() - 0.15) < 0.02,
    "the mean of a long tail": lambda _, t: abs(t.cost.mean() / REAL.cost.mean() - 1) < 0.2,
    "a sparse column": lambda _, t: t["sparse"].isin([1, 2]).mean() > 0.03,
    "the pooled share": lambda s, _: abs(s.receipt.columns[-1].pooled_share - 0.2) < 0.03,
    "no invented gaps": lambda _, t: t.drop(columns="sparse").notna().all(axis=None),
}


@pytest.fixture(scope="module")
def fits() -> list[Fit]:
    synthesizers = [fit(REAL, epsilon=1) for _ in range(7)]
    return [(synthesizer, synthesizer.sample()) for synthesizer in synthesizers]


@pytest.mark.parametrize("fact", FACTS)
def test_discovery_sees_through_noise(fact: str, fits: list[Fit]) -> None:
    assert sum(bool(FACTS[fact](*each)) for each in fits) >= 4
