"""Scores from -1 to 1, for a group's statistics and for a model's guesses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dpsynth.arrays import Bools, Floats
from dpsynth.private.scores.grades import Grid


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
