"""How like the real table the synthetic one is. Held-back rows show what sampling alone does."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial.distance import jensenshannon

from audits.arrays import Floats, Ints, at_most, joint_cells
from audits.binning import choose_groups, total_variation
from audits.columns import OTHERS, Column, Labels, Numbers
from audits.tables import Tables

MOST_ROWS, MOST_ASSOCIATED_COLUMNS = 100_000, 40  # limits on time
_BARS = 20
_CELLS_A_COLUMN = 128  # cells are int8
_SMALL_GROUP, _FEWEST_IN_A_GROUP, _MOST_GROUPS = 0.05, 30, 200
"""A label is rare under this share, and measurable from this many rows. Set by hand."""


@dataclass(frozen=True)
class Shape:
    """Shares of the rows: for `labels`, or for the ranges between `edges`."""

    real: list[float]
    synthetic: list[float]
    labels: list[str] | None = None
    edges: list[float] | None = None


@dataclass(frozen=True)
class ColumnFidelity:
    """How one column's synthetic values differ from its real ones."""

    name: str
    kind: str
    """`label`, `number`, or `time` for seconds since 1970."""
    jensen_shannon: float
    """The divergence in bits, from 0 to 1, over labels or deciles and gaps."""
    wasserstein: float | None
    """In the real column's standard deviations."""
    missing: tuple[float, float]
    """The share of real and of synthetic rows."""
    shape: Shape


@dataclass(frozen=True)
class Error:
    """A measure of the synthetic rows, and the same of the held-back rows."""

    synthetic: float
    holdout: float


@dataclass(frozen=True)
class Associations:
    """How strongly each pair of columns goes together. A constant column goes with nothing."""

    names: list[str]
    real: list[list[float]]
    synthetic: list[list[float]]
    distance: Error
    """The L2 distance from the real matrix."""


@dataclass(frozen=True)
class Group:
    """The rows with one rare label."""

    column: str
    label: str
    real_share: float
    synthetic_share: float
    error: Error
    """The mean total variation of the other columns within the group; 1 if it has no rows."""


@dataclass(frozen=True)
class Fidelity:
    """Errors in the columns, the marginals, the associations and the small groups."""

    columns: list[ColumnFidelity]
    marginal_error: dict[str, Error]
    """Mean total variation, by the number of columns in a marginal."""
    associations: Associations
    small_groups: list[Group]
    """The worst first."""

    @classmethod
    def of(cls, tables: Tables, random: np.random.Generator) -> "Fidelity":
        """Measure them on up to `MOST_ROWS` random rows of each table."""
        parts = [at_most(MOST_ROWS, rows, random) for rows in tables.compared]
        orders = range(1, min(len(tables.columns), 3) + 1)
        associated = tables.columns[:MOST_ASSOCIATED_COLUMNS]
        return cls(
            [_column(column, *parts[:2]) for column in tables.columns],
            {str(order): _marginal_error(tables, order, parts, random) for order in orders},
            _associations(associated, parts),
            _small_groups(associated, parts),
        )


def _column(column: Column, real: Ints, synthetic: Ints) -> ColumnFidelity:
    size = int(column.cells.max()) + 1
    shares = [np.bincount(column.cells[r], minlength=size) / len(r) for r in (real, synthetic)]
    divergence = float(np.nan_to_num(jensenshannon(shares[0], shares[1], base=2))) ** 2
    missing = float(column.gaps[real].mean()), float(column.gaps[synthetic].mean())
    if isinstance(column, Labels):
        shape = _label_shape(column.cell_names, np.array(shares))
        return ColumnFidelity(column.name, "label", divergence, None, missing, shape)
    filled = [v[~np.isnan(v)] for v in (column.values[real], column.values[synthetic])]
    moved = None
    if all(map(len, filled)):
        moved = float(stats.wasserstein_distance(*filled)) / column.scale.spread
    edges = _edges(column)
    bars = [
        (np.histogram(values.clip(edges[0], edges[-1]), edges)[0] / len(rows)).tolist()
        for values, rows in zip(filled, (real, synthetic), strict=True)
    ]
    kind, shape = "time" if column.is_time else "number", Shape(bars[0], bars[1], edges=edges)
    return ColumnFidelity(column.name, kind, divergence, moved, missing, shape)


def _label_shape(names: list[str], shares: Floats) -> Shape:
    shown = np.flatnonzero(shares.any(axis=0))
    labels, bars = [names[at] for at in shown[:_BARS]], shares[:, shown[:_BARS]]
    if len(shown) > _BARS:
        labels[-1], bars[:, -1] = OTHERS, shares[:, shown[_BARS - 1 :]].sum(axis=1)
    return Shape(bars[0].tolist(), bars[1].tolist(), labels=labels)


def _edges(column: Numbers) -> list[float]:
    """Even ranges over all but the outer hundredths, which join the end ones."""
    low, high = np.quantile(column.typical, [0.01, 0.99], method="nearest")
    if low == high or (column.typical % 1 == 0).all():
        step = max(np.ceil((high - low + 1) / _BARS), np.spacing(abs(high)) * 4)
        edges = low - 0.5 + step * np.arange(np.ceil((high - low + 1) / step) + 1)
    else:
        edges = np.linspace(low, high, _BARS + 1)
    return [float(edge) for edge in edges]


def _marginal_error(
    tables: Tables, order: int, parts: list[Ints], random: np.random.Generator
) -> Error:
    rows, ends = np.concatenate(parts), np.cumsum([len(part) for part in parts[:2]])
    cells = {column: column.cells[rows] for column in tables.columns}
    errors = []
    for group in choose_groups(tables.columns, order, random):
        joint, size = joint_cells([cells[column] for column in group])
        real, *others = np.split(joint, ends)
        errors.append([total_variation(real, other, size) for other in others])
    return Error(*np.mean(errors, axis=0).tolist())


def _associations(columns: Sequence[Column], parts: list[Ints]) -> Associations:
    real, synthetic, holdout = (_association_matrix(columns, rows) for rows in parts)
    distance = Error(*(float(np.linalg.norm(real - other)) for other in (synthetic, holdout)))
    return Associations([c.name for c in columns], real.tolist(), synthetic.tolist(), distance)


def _small_groups(columns: Sequence[Column], parts: list[Ints]) -> list[Group]:
    groups = []
    cells = [np.column_stack([column.cells[rows] for column in columns]) for rows in parts]
    size = _CELLS_A_COLUMN * len(columns)
    offsets = np.arange(0, size, _CELLS_A_COLUMN)
    for at, column in enumerate(columns):
        if not isinstance(column, Labels) or len(columns) < 2:
            continue
        counts = np.bincount(cells[0][:, at])
        small = (counts >= _FEWEST_IN_A_GROUP) & (counts < _SMALL_GROUP * len(parts[0]))
        for cell in np.flatnonzero(small):
            real, *others = (np.delete(c[c[:, at] == cell] + offsets, at, axis=1) for c in cells)
            errors = [total_variation(real.ravel(), other.ravel(), size) for other in others]
            shares = len(real) / len(parts[0]), len(others[0]) / len(parts[1])
            groups.append(Group(column.name, column.cell_names[cell], *shares, Error(*errors)))
    return sorted(groups, key=lambda g: g.error.holdout - g.error.synthetic)[:_MOST_GROUPS]


def _association_matrix(columns: Sequence[Column], rows: Ints) -> Floats:
    """Pearson's for two numbers, Theil's U for two labels, and else the correlation ratio."""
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
    samples = first, second, joint_cells([first, second])[0]
    own, other, joint = (float(stats.entropy(np.bincount(cells))) for cells in samples)
    shared = max(own + other - joint, 0)
    return shared / own if own else 0.0, shared / other if other else 0.0


def correlation_ratio(cells: Ints, values: Floats) -> float:
    """The root of the share of the values' variance that their cells explain."""
    filled = ~np.isnan(values)
    if not filled.any() or np.ptp(values[filled]) == 0:
        return 0.0
    cells, centred = cells[filled], values[filled] - values[filled].mean()
    between = np.bincount(cells, centred) ** 2 / np.bincount(cells).clip(min=1)
    return float(np.sqrt(between.sum() / (centred @ centred)))
