"""Whether synthetic rows expose real ones: by distance, as copies, or by the regulators' risks.

Each is measured on held-back people too. What works as well on them is a fact about the population.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from audits.arrays import Bools, Floats, Ints, at_most, fingerprints
from audits.attacks.evidence import Contrast, Interval, clopper_pearson, corrected
from audits.attacks.neighbours import Search, Space
from audits.binning import equal_mass_cuts, ranges_of
from audits.columns import Column, Labels
from audits.tables import Tables

# Limits on time.
MOST_QUERIES = MOST_PEOPLE_A_SIDE = 2000
# The attacks' settings, set by hand.
_DESCRIPTION_SIZES = (2, 3, 3, 4, 4, 5, 6, 8)
_DESCRIPTION_RANGES = 50
_LINK_CANDIDATES = 2
_NEAR_ENOUGH = 0.05  # of a standard deviation
_LEVELS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Percentiles:
    """The 0th to the 100th, both against the training rows, so that sizes cannot bias them."""

    synthetic: list[float]
    holdout: list[float]


@dataclass(frozen=True)
class Dcr:
    """The distance to the closest record."""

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
        """Measure it from a sample of the synthetic and the held-back rows."""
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
    """Real rows and identifiers that the synthetic table repeats exactly."""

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
        """Count them over all the rows."""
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


@dataclass(frozen=True)
class Risks:
    """Singling out, linkability and inference, as in WP29 Opinion 05/2014."""

    singling_out: Contrast
    """A description that fits one synthetic row fits this person's row, and no other real one."""
    linkability: Contrast | None
    """Two halves of the person's row lead to the same synthetic row. It takes two columns."""
    inference: dict[str, Contrast]
    """By column: the synthetic row that is nearest on the other half has the person's value."""

    @classmethod
    def of(
        cls, tables: Tables, synthetic: Ints, random: np.random.Generator, search: Search | None
    ) -> "Risks":
        """Try each attack, seeking neighbours among the `synthetic` rows."""
        singled_out = Contrast.of(_singled_out(tables, random), tables.is_member)
        if len(tables.columns) < 2:
            return cls(singled_out, None, {})
        people = np.concatenate([at_most(MOST_PEOPLE_A_SIDE, s, random) for s in tables.sides])
        rows, is_member = tables.one_row_each(random)[people], tables.is_member[people]
        shuffled = [tables.columns[at] for at in random.permutation(len(tables.columns))]
        halves = shuffled[::2], shuffled[1::2]
        first, second = (
            Space(h, search).nearest(rows, synthetic, _LINK_CANDIDATES).rows for h in halves
        )
        linked = (first[:, :, None] == second[:, None, :]).any(axis=(1, 2))
        inference = {
            column.name: Contrast.of(
                _agree(column, rows, (second if column in halves[0] else first)[:, 0]), is_member
            )
            for column in tables.columns
        }
        return cls(singled_out, Contrast.of(linked, is_member), inference)

    @property
    def p_values(self) -> dict[str, float]:
        """By risk, with that of inference corrected for the number of columns."""
        found = {"singling out": self.singling_out.p_value}
        if self.linkability:
            found["linkability"] = self.linkability.p_value
            found["inference"] = corrected([c.p_value for c in self.inference.values()])
        return found


def _singled_out(tables: Tables, random: np.random.Generator) -> Bools:
    columns = tables.columns
    alone = np.zeros(len(tables.owners), dtype=bool)
    fine: dict[int, Ints] = {}
    for size in _DESCRIPTION_SIZES:
        chosen = random.permutation(len(columns))[:size].tolist()
        fine |= {at: _described(columns[at]) for at in chosen if at not in fine}
        keys, distinct = pd.factorize(fingerprints(fine[at] for at in chosen))
        real, fake = np.split(keys, [len(alone)])
        once = [np.bincount(part, minlength=len(distinct)) == 1 for part in (real, fake)]
        alone |= (once[0] & once[1])[real]
    return tables.anyone(np.flatnonzero(alone))


def _described(column: Column) -> Ints:
    """The label or the range of each row."""
    if isinstance(column, Labels):
        return column.values
    return ranges_of(column.values, equal_mass_cuts(column.typical, _DESCRIPTION_RANGES))


def _agree(column: Column, rows: Ints, guesses: Ints) -> Bools:
    truth, guessed = column.values[rows], column.values[guesses]
    if isinstance(column, Labels):
        return np.asarray(truth == guessed)
    near = np.abs(truth - guessed) <= _NEAR_ENOUGH * column.scale.spread
    return np.asarray(near | (np.isnan(truth) & np.isnan(guessed)))
