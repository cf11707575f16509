"""Brief releases whose outcomes are repeatable, and synthesizers that cheat."""

import itertools
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa

from dpsynth.fit.config import HELD_BACK
from dpsynth.private import noise
from dpsynth.sampling.model import Model

BRIEF = {"steps": 3, "components": 4}
BRIEF_OPTIONS = "--set steps=3 --set components=4"
LOOSE = """
privacy = { max_membership_advantage = 0.5, max_closeness_excess = 0.5, max_copy_excess = 0.5 }
accuracy = { max_one_way_error = 0.5, max_two_way_error = 0.8 }
"""
WARDS = ["east", "west", "north"]
SCHEMA = {
    "fields": [
        {"name": "age", "type": "integer", "constraints": {"minimum": 0, "maximum": 110}},
        {"name": "ward", "type": "string", "constraints": {"enum": [*WARDS, "closed"]}},
        {"name": "cost", "type": "number", "constraints": {"minimum": 0, "maximum": 5000}},
        {"name": "admitted", "type": "date"},
        {"name": "smoker", "type": "boolean"},
    ]
}


def stays(count, seed=0):
    """Hardly two rows are alike. Age settles the ward."""
    random = np.random.default_rng(seed)
    age = random.integers(18, 90, count)
    cost = random.uniform(500, 3000, count).round(2)
    return pd.DataFrame(
        {
            "age": age,
            "ward": np.array(WARDS)[age // 30],
            "cost": np.where(random.random(count) < 0.05, np.nan, cost),
            "admitted": [
                date(2023, 1, 1) + timedelta(int(d)) for d in random.integers(0, 730, count)
            ],
            "smoker": random.random(count) < age / 150,
        }
    )


def fix_noise(patch):
    """Seed the noise, the holdout and the sampling, so that no verdict can be a false alarm."""
    seeds, sample = itertools.count(), Model.sample
    patch.setattr(noise, "secret_key", lambda: 1 + next(seeds))
    patch.setattr(
        Model, "sample", lambda model, rows, where, seed: sample(model, rows, where, seed or 1)
    )


def tamper(patch, change):
    """Have `change` turn the synthetic table into another, given the members' row numbers."""
    tossed, coins, sample = [], noise.coins, Model.sample

    def watching(*arguments):
        tossed.append(coins(*arguments))
        return tossed[-1]

    def cheating(model, *arguments):
        # The first toss of a release is the holdout's.
        return change(sample(model, *arguments), np.flatnonzero(tossed[0] >= HELD_BACK))

    patch.setattr(noise, "coins", watching)
    patch.setattr(Model, "sample", cheating)


def copier(truth):
    """A tenth of the rows become members' values from `truth`, in the output's own types."""

    def copy(synthetic, members):
        rows = members[: len(synthetic) // 10]
        columns = []
        for field in synthetic.schema:
            kind = getattr(field.type, "value_type", field.type)
            own = synthetic[field.name].cast(kind).combine_chunks()
            if field.name in truth:
                stolen = pa.array(truth[field.name].iloc[rows]).cast(kind, safe=False)
                own = pa.concat_arrays([stolen, own[len(rows) :]])
            columns.append((field.with_type(kind), own))
        fields, arrays = zip(*columns, strict=True)
        return pa.Table.from_arrays(arrays, schema=pa.schema(fields))

    return copy


def shuffle(synthetic, members):
    random = np.random.default_rng(0)
    columns = [column.take(random.permutation(len(column))) for column in synthetic.columns]
    return pa.Table.from_arrays(columns, schema=synthetic.schema)


def by_name(outcome):
    return {criterion.name: criterion for criterion in outcome.criteria}


def unmet(outcome):
    return {c.name: c.verdict for c in outcome.criteria if c.verdict != "pass"}
