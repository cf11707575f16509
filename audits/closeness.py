"""Distance to the closest record, and exact copies, each beside what held-back rows show."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from audits.arrays import Bools, Floats, Ints, at_most, fingerprints
from audits.columns import Labels
from audits.evidence import Contrast, Interval, clopper_pearson
from audits.neighbours import Space
from audits.tables import Tables

MOST_QUERIES = 2000
_LEVELS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Percentiles:
    """The 0th to the 100th, both against the training rows, so that sizes cannot bias them."""

    synthetic: list[float]
    holdout: list[float]


@dataclass(frozen=True)
class Dcr:
    closer_to_training: float
    """The share of synthetic rows whose nearest real row is a training row, were the two real
    tables equal in size. 0.5 is ideal."""
    closer_to_training_interval: Interval
    nearest_to_a_synthetic_row: Contrast
    distance: Percentiles
    neighbour_ratio: Percentiles
    """The distance to the nearest training row over that to the second nearest."""

    @classmethod
    def of(cls, tables: Tables, space: Space, random: np.random.Generator) -> "Dcr":
        synthetic, holdout = (
            at_most(MOST_QUERIES, rows, random) for rows in (tables.synthetic, tables.holdout)
        )
        # In random order, a tie goes to each of the tied rows equally often.
        nearest = space.nearest(synthetic, random.permutation(tables.people_rows)).rows[:, 0]
        share = float(np.mean(nearest < len(tables.real)))
        # The rows that are nearest to one person stand or fall together, so count as fewer trials.
        trials = len(nearest) ** 2 / np.square(np.bincount(tables.owners[nearest])).sum()
        low, high = clopper_pearson(share * trials, trials)
        distances = space.nearest(np.concatenate([synthetic, holdout]), tables.real, 2).distances
        first, second = distances.T
        ratios = np.divide(first, second, out=np.ones(len(first)), where=second > 0)
        return cls(
            _at_equal_sizes(share, tables),
            (_at_equal_sizes(low, tables), _at_equal_sizes(high, tables)),
            Contrast.of(tables.anyone(nearest), tables.is_member),
            _percentiles(first, len(synthetic)),
            _percentiles(ratios, len(synthetic)),
        )


def _at_equal_sizes(share: float, tables: Tables) -> float:
    training, held = share / len(tables.real), (1 - share) / len(tables.holdout)
    return training / (training + held)


def _percentiles(values: Floats, synthetic: int) -> Percentiles:
    return Percentiles(*(np.quantile(p, _LEVELS).tolist() for p in np.split(values, [synthetic])))


@dataclass(frozen=True)
class Copies:
    synthetic_rows: int
    """How many equal a training row in every column that is no identifier."""
    expected_rows: float
    """How many would, at the rate at which held-back rows do."""
    people: Contrast
    """Who has a row that the synthetic table repeats."""
    identifiers: Contrast | None
    """Who has a name, an address or other unique text that the synthetic table repeats."""

    @classmethod
    def of(cls, tables: Tables) -> "Copies":
        keys = fingerprints(column.values for column in tables.columns)
        in_training = _among(keys, keys[tables.real])
        rate = in_training[tables.holdout].mean()
        texts = [column.values for column in tables.identifiers if isinstance(column, Labels)]
        named = [_repeated(tables, values) & (values[tables.people_rows] > 0) for values in texts]
        return cls(
            int(in_training[tables.synthetic].sum()),
            float(rate * len(tables.synthetic)),
            _of_people(tables, _repeated(tables, keys)),
            _of_people(tables, np.any(named, axis=0)) if named else None,
        )


def _repeated(tables: Tables, keys: Ints) -> Bools:
    return _among(keys[tables.people_rows], keys[tables.synthetic])


def _of_people(tables: Tables, rows: Bools) -> Contrast:
    return Contrast.of(tables.anyone(np.flatnonzero(rows)), tables.is_member)


def _among(keys: Ints, others: Ints) -> Bools:
    return pd.Index(keys).isin(others)
