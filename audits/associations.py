"""How strongly each pair of columns goes together.

Two numbers get Pearson's correlation, two labels Theil's U (how much the column tells of the row),
and one of each the correlation ratio. A constant column goes with nothing.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from audits.arrays import Floats, Ints
from audits.columns import Column, Labels, Numbers


def association_matrix(columns: Sequence[Column], rows: Ints) -> Floats:
    numbers = {at: c.values[rows] for at, c in enumerate(columns) if isinstance(c, Numbers)}
    labels = {
        at: c.cells[rows].astype(np.intp) for at, c in enumerate(columns) if isinstance(c, Labels)
    }
    matrix = np.zeros((len(columns), len(columns)))
    matrix[np.ix_(list(numbers), list(numbers))] = pd.DataFrame(numbers).corr().fillna(0)
    for at, cells in labels.items():
        for other, values in numbers.items():
            matrix[at, other] = matrix[other, at] = correlation_ratio(cells, values)
        for other, given in labels.items():
            if other < at:
                matrix[at, other], matrix[other, at] = theils_u(cells, given)
    np.fill_diagonal(matrix, 1)
    return matrix


def theils_u(first: Ints, second: Ints) -> tuple[float, float]:
    """The share of the first's entropy that the second explains, and the other way round."""
    own, other, joint = map(_entropy, (first, second, first * (second.max() + 1) + second))
    shared = max(own + other - joint, 0)
    return shared / own if own else 0.0, shared / other if other else 0.0


def correlation_ratio(cells: Ints, values: Floats) -> float:
    filled = ~np.isnan(values)
    if not filled.any() or np.ptp(values[filled]) == 0:
        return 0.0
    cells, centred = cells[filled], values[filled] - values[filled].mean()
    between = np.bincount(cells, centred) ** 2 / np.bincount(cells).clip(min=1)
    return float(np.sqrt(between.sum() / (centred @ centred)))


def _entropy(cells: Ints) -> float:
    return float(special.entr(np.bincount(cells) / len(cells)).sum())
