"""Whether the held-back people could be a random part of the same population as the members."""

import numpy as np
from scipy import stats

from audits.arrays import Bools, Ints
from audits.tables import Tables

_LEVEL = 0.001
_FEWEST_EXPECTED = 10


def columns_that_differ(tables: Tables, random: np.random.Generator) -> list[str]:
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
