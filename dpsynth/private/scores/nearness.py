"""How near a real row is to the synthetic ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from audits.arrays import fingerprints
from dpsynth.arrays import Floats, Ints
from dpsynth.private.scores.grades import Grid

_QUERY_BLOCK, _REFERENCE_BLOCK = 256, 8192


@dataclass(frozen=True, eq=False)
class Embedding:
    """Gives rows small whole coordinates, so that float32 finds their distances exactly."""

    grid: Grid
    points: Sequence[Floats]
    """For each column, a point for each of its cells."""

    def __call__(self, rows: Floats) -> Floats:
        parts = [points[cells] for points, cells in zip(self.points, self.grid(rows), strict=True)]
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def least_squares(self, rows: Floats, others: Floats) -> Floats:
        """Each row's squared distance to the closest of `others`."""
        points = self(rows)
        queries = np.column_stack([-2 * points, np.ones(len(points), np.float32)])
        least = np.full(len(points), np.inf, np.float32)
        room = np.empty((_QUERY_BLOCK, _REFERENCE_BLOCK), np.float32)
        for start in range(0, len(others), _REFERENCE_BLOCK):
            block = self(others[start : start + _REFERENCE_BLOCK])
            block = np.column_stack([block, np.square(block).sum(axis=1)])
            for first in range(0, len(points), _QUERY_BLOCK):
                some = slice(first, first + _QUERY_BLOCK)
                out = room[: len(queries[some]), : len(block)]
                least[some] = np.minimum(least[some], np.matmul(queries[some], block.T, out).min(1))
        return np.asarray(least + np.square(points).sum(axis=1))


@dataclass(frozen=True, eq=False)
class Nearness:
    """The first of the rising radii within which a synthetic row lies, or one more if none."""

    embedding: Embedding
    synthetic: Floats
    squared_radii: Floats

    @property
    def size(self) -> int:
        return len(self.squared_radii) + 1

    def __call__(self, rows: Floats) -> Ints:
        return np.searchsorted(
            self.squared_radii, self.embedding.least_squares(rows, self.synthetic)
        )


@dataclass(frozen=True, eq=False)
class Repeated:
    """0 for a row that the synthetic table repeats, and 1 for any other."""

    synthetic: Floats
    size = 2

    def __call__(self, rows: Floats) -> Ints:
        ours, theirs = (
            fingerprints(np.nan_to_num(values, nan=np.inf) for values in table.T)
            for table in (rows, self.synthetic)
        )
        return 1 - pd.Index(ours).isin(theirs)
