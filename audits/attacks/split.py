"""Whether the held-back people could be a random part of the same population as the members."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from audits.arrays import Bools, Ints, fingerprints
from audits.columns import Column
from audits.errors import AuditError
from audits.tables import FEWEST_IDENTIFIERS, Tables, names_rows

_LEVEL, REFUSAL_LEVEL = 0.001, 1e-9
"""How often a random split may be doubted, and refused."""
_FEWEST_EXPECTED = 10  # in a cell, for Pearson's test to hold


def refuse_shared_people(tables: Tables) -> None:
    """Raise if more people have an equal across the split than a random split would give."""
    columns = [column for column in tables.columns if not _numbers_each_table(column, tables)]
    if not columns or len(tables.real) < FEWEST_IDENTIFIERS:  # too few to recognise row numbers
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
    return bool(is_dense) and names_rows(replace(column, people_rows=len(tables.real)))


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
