"""The three tables as one: training rows, then held-back rows, then synthetic rows.

Its checks say whether the held-back people could be a random part of the members' population.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats

from audits.arrays import Bools, Ints, fingerprints, rank_within
from audits.columns import Column, Labels, Numbers, join
from audits.errors import AuditError

_ROLES = ("real", "held-back", "synthetic")
_FEWEST_IDENTIFIERS = 50
"""With fewer rows, values may all differ by chance. Set by hand."""
_LEVEL, REFUSAL_LEVEL = 0.001, 1e-9
"""How often a random split may be doubted, and refused."""
_FEWEST_EXPECTED = 10  # in a cell, for Pearson's test to hold


@dataclass(frozen=True, eq=False)
class Timeline:
    """The rows as histories: whose each row is, and which comes before it.

    Rows without a time come last in their history, and ties keep the table's order.
    """

    time: Numbers
    owners: Ints
    """Of every row. Synthetic people are numbered after real ones, whatever they are called."""
    positions: Ints
    previous: Ints
    """It means nothing for a row at position 0."""

    @classmethod
    def of(cls, person: Column, time: Column, real_owners: Ints) -> "Timeline":
        """Order each person's rows by `time`. `real_owners` covers the rows that are real."""
        if not isinstance(time, Numbers):
            raise AuditError(
                f"The time {time.name!r} does not hold numbers, dates or times in the real table. "
                "Declare its type, or choose another column."
            )
        if person.gaps[len(real_owners) :].any():
            raise AuditError(
                f"Some synthetic rows have no {person.name!r}, so they are part of no history. "
                "Fill it in, or leave out the time."
            )
        names = person.values[len(real_owners) :]
        owners = np.concatenate([real_owners, real_owners.max() + 1 + pd.factorize(names)[0]])
        order, positions = rank_within(owners, time.values)
        return cls(time, owners, positions, order[np.argsort(order) - 1])

    def lengths(self, rows: Ints) -> Ints:
        """How many of these rows each of their owners has."""
        counts = np.bincount(self.owners[rows])
        return counts[counts > 0]

    def later(self, rows: Ints) -> Ints:
        """Those of these rows that follow another."""
        return rows[self.positions[rows] > 0]


@dataclass(frozen=True, eq=False)
class Tables:
    """The joined columns, and the numbers of each table's rows in them."""

    columns: Sequence[Column]
    identifiers: Sequence[Column]
    """Columns that name rows instead of describing them, and so are left out of distances."""
    real: Ints
    holdout: Ints
    synthetic: Ints
    owners: Ints
    """The person of each real and held-back row."""
    timeline: Timeline | None = None

    @classmethod
    def of(
        cls,
        frames: Sequence[pd.DataFrame],
        person: str | None,
        identifiers: Collection[str],
        target: str | None = None,
        time: str | None = None,
    ) -> "Tables":
        """Check and join the real, held-back and synthetic frames."""
        frames = [frame.rename(columns=str) for frame in frames]
        _check(frames, person)
        if time is not None:
            _check_time(frames, person, time)
        first, second, third = np.cumsum([len(frame) for frame in frames])
        real, holdout = np.arange(first), np.arange(first, second)
        joined = [
            join(name, [_column_or_gaps(frame, name) for frame in frames])
            for name in frames[0].columns
        ]
        named = {column.name for column in joined if _names_rows(column)} | set(identifiers)
        naming = [column for column in joined if column.name in (named - {target, time}) | {person}]
        columns = [column for column in joined if column not in naming]
        _require(frames[2], [column.name for column in columns], "synthetic")
        if not columns:
            raise AuditError("Every column is an identifier, so there is nothing to compare.")
        owners: Ints = np.arange(second)
        by_name, timeline = {column.name: column for column in joined}, None
        if person is not None:
            owners = _owners(by_name[person], first)
            if time is not None:
                timeline = Timeline.of(by_name[person], by_name[time], owners)
        return cls(columns, naming, real, holdout, np.arange(second, third), owners, timeline)

    @cached_property
    def is_member(self) -> Bools:
        """For each person, whether the synthesizer was given their rows."""
        return np.bincount(self.owners[self.real], minlength=self.owners.max() + 1) > 0

    @property
    def sides(self) -> tuple[Ints, Ints]:
        """The members, and the held-back people."""
        return np.flatnonzero(self.is_member), np.flatnonzero(~self.is_member)

    @property
    def compared(self) -> tuple[Ints, Ints, Ints]:
        """The real rows, and the synthetic and held-back rows that are compared with them."""
        return self.real, self.synthetic, self.holdout

    @property
    def people_rows(self) -> Ints:
        """The rows of real people, held back or not."""
        return np.arange(len(self.owners))

    def anyone(self, rows: Ints) -> Bools:
        """For each person, whether any of these rows is theirs."""
        return np.bincount(self.owners[rows], minlength=len(self.is_member)) > 0

    def one_row_each(self, random: np.random.Generator) -> Ints:
        """A random row of each person, for tests that need people to count alike."""
        order = random.permutation(len(self.owners))
        chosen = np.empty(len(self.is_member), dtype=np.intp)
        chosen[self.owners[order]] = order
        return chosen


def _check(frames: Sequence[pd.DataFrame], person: str | None) -> None:
    names = list(frames[0].columns)
    if person is not None and person not in names:
        raise AuditError(f"The real table has no column {person!r} to identify people.")
    for role, frame in zip(_ROLES, frames, strict=True):
        if not len(frame):
            raise AuditError(f"The {role} table has no rows. Check that it is the right file.")
        if not frame.columns.is_unique:
            raise AuditError(f"The {role} table has two columns of one name. Rename one.")
    _require(frames[1], names, "held-back")
    if len(frames[0]) > _FEWEST_IDENTIFIERS and frames[0].equals(frames[1]):
        raise AuditError(
            "The real and the held-back table hold the same rows. The holdout must be of people "
            "whom the synthesizer never saw."
        )


def _check_time(frames: Sequence[pd.DataFrame], person: str | None, time: str) -> None:
    if person in (None, time):
        raise AuditError("A time needs another column as the person, to say whose history it is.")
    if time not in frames[0].columns:
        raise AuditError(f"The real table has no column {time!r} to put rows in order.")
    if person not in frames[2].columns:
        raise AuditError(
            f"The synthetic table lacks {person!r}, so it has no histories. Leave out the time."
        )


def _require(frame: pd.DataFrame, names: Sequence[str], role: str) -> None:
    if absent := [name for name in names if name not in frame.columns]:
        raise AuditError(
            f"The {role} table lacks {', '.join(map(repr, absent[:5]))}. Give all three tables the "
            "same columns, or remove these from the real one."
        )


def _column_or_gaps(frame: pd.DataFrame, name: str) -> "pd.Series":
    return frame[name] if name in frame else pd.Series([None] * len(frame), dtype=object)


def _names_rows(column: Column) -> bool:
    """Whether a column identifies rows: text that seldom repeats, or a serial number."""
    real = slice(column.people_rows)
    filled = column.values[real][~column.gaps[real]]
    if len(filled) < _FEWEST_IDENTIFIERS:
        return False
    if isinstance(column, Labels):
        return bool(np.count_nonzero(np.bincount(filled)) > 0.9 * len(filled))
    dense = not column.is_time and len(filled) - 1 <= np.ptp(filled) < 2 * len(filled)
    return bool(dense and (filled % 1 == 0).all() and len(pd.unique(filled)) == len(filled))


def _owners(column: Column, real_rows: int) -> Ints:
    """A row without an identifier is a person of its own."""
    named = pd.factorize(column.values[: column.people_rows])[0]
    alone = column.gaps[: column.people_rows]
    owners = pd.factorize(np.where(alone, len(named) + np.arange(len(named)), named))[0]
    if owners[real_rows:].min() <= owners[:real_rows].max():
        raise AuditError(
            f"Some people (by {column.name!r}) have rows in both the real and the held-back table. "
            "Hold back whole people, or give none as the person if each row is one."
        )
    return owners


def refuse_shared_people(tables: Tables) -> None:
    """Raise if more people have an equal across the split than a random split would give."""
    columns = [column for column in tables.columns if not _numbers_each_table(column, tables)]
    if not columns or len(tables.real) < _FEWEST_IDENTIFIERS:  # too few to recognise row numbers
        return
    # A person's key covers all their rows, in any order, since those are held back together.
    keys = np.zeros(len(tables.is_member), dtype=np.uint64)
    np.add.at(keys, tables.owners, fingerprints(c.values[: len(tables.owners)] for c in columns))
    if _chance_of_sharing(pd.factorize(keys)[0], tables.is_member) < REFUSAL_LEVEL:
        raise AuditError(
            "The real and the held-back table share far more rows than a random split explains, "
            "as when one is drawn from the other. That would show a false leak. Split people at "
            "random first, make the synthetic table from one part, and give the other as the "
            "holdout."
        )


def _numbers_each_table(column: Column, tables: Tables) -> bool:
    """Row numbers that start again in each table would make twins across the split alone."""
    is_dense = np.ptp(column.values[tables.holdout]) < 2 * len(tables.holdout)
    return bool(is_dense) and _names_rows(replace(column, people_rows=len(tables.real)))


def _chance_of_sharing(groups: Ints, is_member: Bools) -> float:
    """A bound on the chance that a random split puts as many groups on both of its sides."""
    sizes, members = np.bincount(groups), np.bincount(groups, is_member)
    shared = np.count_nonzero((members > 0) & (members < sizes))
    sizes, counts = np.unique(sizes[sizes > 1], return_counts=True)
    share = is_member.mean()
    chances = 1 - share**sizes - (1 - share) ** sizes
    # With a coin for each person the groups are independent, so Chernoff's bound holds at any tilt.
    tilts = np.geomspace(0.001, 20, 100)
    exponents = np.log1p(np.outer(np.expm1(tilts), chances)) @ counts - tilts * shared
    # A split of fixed size is those coins, given their total.
    total = stats.binom.pmf(is_member.sum(), len(is_member), share)
    return float(np.exp(min(exponents.min(), 0)) / total)


def columns_that_differ(tables: Tables, random: np.random.Generator) -> list[str]:
    """The columns in which held-back people are unlike members, beyond chance."""
    rows = tables.one_row_each(random)
    return [
        column.name
        for column in tables.columns
        if _p_value(column.cells[rows], tables.is_member) * len(tables.columns) < _LEVEL
    ]


def _p_value(cells: Ints, is_member: Bools) -> float:
    """Pearson's test, with the cells that are too small for it taken together."""
    smaller_side = min(is_member.mean(), 1 - is_member.mean())
    is_small = np.bincount(cells) * smaller_side < _FEWEST_EXPECTED
    cells = np.where(is_small[cells], 0, cells + 1)
    counts = np.array([np.bincount(cells, side) for side in (is_member, ~is_member)])
    counts = counts[:, counts.sum(axis=0) * smaller_side >= _FEWEST_EXPECTED]
    if counts.shape[1] < 2 or not counts.sum(axis=1).all():
        return 1.0
    return float(stats.chi2_contingency(counts).pvalue)
