"""What the release gate asks of each real row. Every answer depends on that row, its owner's
other rows and public values alone, which are mostly the synthetic table's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from audits.arrays import fingerprints
from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.private.columns import Columns, Quantity
from dpsynth.private.order import NO_ROW
from dpsynth.private.partitions import MISSING, Partition


@dataclass(frozen=True, eq=False)
class Earlier:
    """What `part` reads from the owner's row before this. The table must follow a time."""

    part: Quantity | Partition


@dataclass(frozen=True)
class Length:
    """How many rows the owner has. The table must follow a time."""


Reading = Sequence[Quantity | Partition | Earlier | Length]
"""How to turn some columns into floats: a value, or a label's cell. NaN is missing."""

_QUERY_BLOCK, _REFERENCE_BLOCK = 256, 8192


def read(columns: Columns, reading: Reading, rows: Ints | slice = slice(None)) -> Floats:
    looks_back = any(isinstance(part, Earlier) for part in reading)
    previous = columns.order.previous[rows] if looks_back else rows
    parts = []
    for part in reading:
        if isinstance(part, Earlier):
            parts.append(np.where(previous == NO_ROW, np.nan, _read(columns, part.part, previous)))
        else:
            parts.append(_read(columns, part, rows))
    return np.column_stack(parts)


def _read(columns: Columns, part: Quantity | Partition | Length, rows: Ints | slice) -> Floats:
    if isinstance(part, Quantity):
        values, index = columns.values(part)
    elif isinstance(part, Length):
        index = columns.order.nth(0)
        values = np.bincount(index).astype(np.float64)
    else:
        cells, index = part.assign(columns)
        values = np.where(cells == MISSING, np.nan, cells)
    return values[index[rows]] + 0.0  # never -0.0, whose bits differ


class Score(Protocol):
    @property
    def size(self) -> int:
        """How many grades there are, or how many numbers a row gets."""
        ...

    def __call__(self, rows: Floats) -> Any: ...


@dataclass(frozen=True, eq=False)
class Grid:
    """Each column's cells: those between its cuts, and a last one for gaps."""

    cuts: Sequence[Floats]

    @property
    def widths(self) -> list[int]:
        return [len(cuts) + 2 for cuts in self.cuts]

    def __call__(self, rows: Floats) -> list[Ints]:
        return [
            np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values, side="right"))
            for cuts, values in zip(self.cuts, rows.T, strict=True)
        ]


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


class Flagged:
    """0 for a row that is in any cell of its one column but the first, and 1 for any other."""

    size = 2

    def __call__(self, rows: Floats) -> Ints:
        return np.isnan(rows[:, 0]).astype(np.intp)


@dataclass(frozen=True, eq=False)
class Marginals:
    """Several marginals' counts, end to end. A row adds one to each marginal."""

    grid: Grid
    groups: Sequence[tuple[int, ...]]

    def counts(self, rows: Floats) -> Ints:
        cells, widths = self.grid(rows), self.grid.widths
        tallies = []
        for first, *rest in self.groups:
            joint, size = cells[first], widths[first]
            for column in rest:
                joint, size = joint * widths[column] + cells[column], size * widths[column]
            tallies.append(np.bincount(joint, minlength=size))
        return np.concatenate(tallies)


class Transitions(Marginals):
    """Of the rows that follow another, which are those whose last value is missing."""

    def counts(self, rows: Floats) -> Ints:
        return super().counts(_followers(rows))


@dataclass(frozen=True, eq=False)
class Strides(Marginals):
    """For some columns, the sum of how much further than `usual` a row is from the one before.

    A stride is half the squared difference of two standard ranks, whose mean is 1 less their
    correlation. It is counted in ticks, and a row has no more ticks than there are `groups`.
    """

    TICKS = 64
    scales: Mapping[int, Floats]
    """For each column that is used, each cell's standard rank, or NaN."""
    usual: Mapping[tuple[int, int], float]

    @classmethod
    def of(
        cls, grid: Grid, scales: Mapping[int, Floats], usual: Mapping[tuple[int, int], float]
    ) -> "Strides":
        # Many columns seldom take long strides at once, so each needs less room.
        room = round(cls.TICKS * (1 + 4 / math.sqrt(len(usual))))
        return cls(grid, list(usual) * room, scales, usual)

    def counts(self, rows: Floats) -> Ints:
        cells = self.grid(_followers(rows))
        ranks = {at: scale[cells[at]] for at, scale in self.scales.items()}
        strides = [(ranks[a] - ranks[b]) ** 2 / 2 - usual for (a, b), usual in self.usual.items()]
        ticks = np.nan_to_num(np.column_stack(strides) * self.TICKS, posinf=0, neginf=0)
        excess = np.abs(ticks).sum(axis=1, keepdims=True) / len(self.groups)
        return np.asarray((ticks / np.maximum(excess, 1)).astype(np.int64).sum(axis=0))


def _followers(rows: Floats) -> Floats:
    return rows[np.isnan(rows[:, -1]), :-1]


class Span(NamedTuple):
    """The rows whose value in a column is from `low` to `high`."""

    column: int
    low: float
    high: float


def within(rows: Floats, spans: Sequence[Span]) -> Bools:
    inside = np.ones(len(rows), dtype=bool)
    for column, low, high in spans:
        inside &= (low <= rows[:, column]) & (rows[:, column] <= high)
    return inside


@dataclass(frozen=True)
class GroupMean:
    """1 for a row of the group, and its value, with `values` scaled to run from -1 to 1."""

    group: Sequence[Span]
    values: Span
    size = 2

    def __call__(self, rows: Floats) -> Floats:
        column, low, high = self.values
        inside = within(rows, self.group) & ~np.isnan(rows[:, column])
        scaled = (2 * rows[:, column] - low - high) / (high - low)
        return np.column_stack([inside, np.where(inside, scaled.clip(-1, 1), 0)])


@dataclass(frozen=True)
class GroupShare:
    """1 for a row of the group, and then 1 if it also meets the conditions or -1 if not."""

    group: Sequence[Span]
    conditions: Sequence[Span]
    size = 2

    def __call__(self, rows: Floats) -> Floats:
        inside = within(rows, self.group)
        return np.column_stack([inside, inside * (2.0 * within(rows, self.conditions) - 1)])


@dataclass(frozen=True, eq=False)
class Predicted:
    """1 for a row that has a target, and then 1 if a model's guess is near enough or -1 if not."""

    model: Any
    """Trained on synthetic rows. It is given each row's other columns, as cells of `grid`."""
    grid: Grid
    target: int
    classes: Floats | None
    """The value of each class that it predicts, unless it predicts a number."""
    tolerance: float
    size = 2

    def __call__(self, rows: Floats) -> Floats:
        features = np.delete(np.column_stack(self.grid(rows)), self.target, axis=1)
        truth = rows[:, self.target]
        guesses = self.model.predict(features)
        guesses = guesses if self.classes is None else self.classes[guesses]
        right = np.abs(guesses - truth) <= self.tolerance
        return np.column_stack([~np.isnan(truth), ~np.isnan(truth) * (2.0 * right - 1)])
