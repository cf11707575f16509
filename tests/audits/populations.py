"""Simulated people to audit."""

import numpy as np
import pandas as pd


def people(count, seed):
    random = np.random.default_rng(seed)
    skill = random.normal(size=count)
    pay = np.exp(3 + 0.4 * skill + 0.2 * random.normal(size=count)).round(2)
    return pd.DataFrame(
        {
            "age": random.integers(18, 90, count),
            "pay": np.where(random.random(count) < 0.1, np.nan, pay),
            "height": random.normal(170, 9, count).round(1),
            "weight": random.normal(75, 14, count).round(1),
            "hired": pd.Timestamp("2000-01-01")
            + pd.to_timedelta(random.integers(9000, size=count), "D"),
            "trade": random.choice(
                [*"abcdefgh", None], count, p=[0.3, 0.2, 0.2, 0.1, 0.1, 0.04, 0.03, 0.02, 0.01]
            ),
            "senior": np.where(skill + 0.5 * random.normal(size=count) > 0.5, "yes", "no"),
        }
    )


def careers(count, seed, longest=12):
    """Histories whose rows are all commonplace. Jobs and pay persist, and the weather does not."""
    random = np.random.default_rng(seed)
    jobs, pay = random.integers(4, size=(2, count, longest))
    for at in range(1, longest):
        for column in (jobs, pay):
            column[:, at] = np.where(random.random(count) < 0.6, column[:, at - 1], column[:, at])
    lengths = random.integers(longest // 2, longest + 1, count)
    who, year = np.nonzero(np.arange(longest) < lengths[:, None])
    return pd.DataFrame(
        {
            "who": who + seed * count * 10,
            "year": 2000 + year,
            "job": np.array([*"abcd"])[jobs[who, year]],
            "pay": 10 * pay[who, year],
            "weather": random.choice(["dry", "wet"], len(who)),
        }
    )


def three(real=1500, holdout=800, synthetic=1500):
    """Training, held-back and synthetic rows, of which the last are a fresh real sample."""
    return people(real, 1), people(holdout, 2), people(synthetic, 3)
