"""Expressions that compare a real row with the synthetic table, or with a model trained on it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from audits.arrays import REFERENCE_BLOCK, fingerprints, smallest
from dpsynth.arrays import Floats, Ints
from dpsynth.private.expressions import Column, Expression, Partition, side_by_side
from dpsynth.private.rows import Rows


@dataclass(frozen=True, eq=False)
class NearestDistance(Expression):
    """The squared distance to the nearest `reference` row, which is given by its cells.

    `points` holds each column's coordinates for each cell. They are small whole numbers, so that
    float32 finds every distance exactly, whichever rows share a block.
    """

    columns: Sequence[Partition]
    points: Sequence[Floats]
    reference: Ints

    def __post_init__(self) -> None:
        if [len(points) for points in self.points] != [column.size for column in self.columns]:
            raise ValueError("Every cell needs a point.")

    def evaluate(self, rows: Rows) -> Column:
        return Column.of(self.of_cells(side_by_side(self.columns, rows)))

    def of_cells(self, cells: Ints) -> Floats:
        """The same for rows that are given by their cells."""
        points = self.coordinates(cells)
        queries = np.column_stack([-2 * points, np.ones(len(points), np.float32)])
        least = np.full(len(points), np.inf, np.float32)
        for first in range(0, len(self.reference), REFERENCE_BLOCK):
            block = self.coordinates(self.reference[first : first + REFERENCE_BLOCK])
            block = np.column_stack([block, np.square(block).sum(axis=1)])
            least = np.minimum(least, smallest(queries, block, 1)[0][:, 0])
        return np.asarray(least + np.square(points).sum(axis=1))

    def coordinates(self, cells: Ints) -> Floats:
        """Where rows lie, given their cells."""
        parts = [points[column] for points, column in zip(self.points, cells.T, strict=True)]
        return np.concatenate(parts, axis=1, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Novel(Partition):
    """0 for a row whose values equal those of a `reference` row, and 1 for any other."""

    columns: Sequence[Expression]
    reference: Floats
    size = 2

    def evaluate(self, rows: Rows) -> Column:
        ours, theirs = (
            pa.array(fingerprints(np.nan_to_num(column, nan=np.inf) + 0.0 for column in table.T))
            for table in (side_by_side(self.columns, rows), self.reference)
        )
        return Column(np.arange(2), 1 - np.asarray(pc.is_in(ours, theirs), np.intp))


@dataclass(frozen=True, eq=False)
class Predicted(Expression):
    """What scikit-learn's gradient-boosted trees make of a row's cells.

    The trees have no public form as arrays, so they are held as they are, and no other model is.
    """

    columns: Sequence[Partition]
    model: Any = field(metadata={"opaque": True})

    def __post_init__(self) -> None:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        if type(self.model) not in (HistGradientBoostingClassifier, HistGradientBoostingRegressor):
            raise TypeError(f"A query cannot run a {type(self.model).__name__}.")

    def evaluate(self, rows: Rows) -> Column:
        cells = side_by_side(self.columns, rows)
        # A spare row, since the model would refuse a part that has none.
        return Column.of(self.model.predict(np.pad(cells, [(0, 1), (0, 0)]))[:-1].astype(float))
