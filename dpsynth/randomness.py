"""Ordinary randomness for sampling from a finished model. None of it protects anyone."""

import numpy as np

from dpsynth.arrays import Floats, Ints


def choose(chances: Floats, rows: Ints, uniform: Floats) -> Ints:
    """For each of `rows`, the column of `chances` on which its `uniform` draw falls."""
    row, column = np.nonzero(chances)
    if len(row) == len(chances):
        return column[rows]
    ends = np.cumsum(chances, axis=1, dtype=np.float64)
    ends = (ends / ends[:, -1:])[row, column] + row
    return column[np.searchsorted(ends, rows + uniform * (1 - 1e-9), side="right")]


def evenly(chances: Floats, count: int, random: np.random.Generator) -> Ints:
    """`count` indices, in rising order, each as often as its chance gives to within one."""
    ends = np.cumsum(chances, dtype=np.float64)
    reached = np.floor(ends / ends[-1] * count + random.random() * (1 - 1e-6)).astype(np.int64)
    return np.repeat(np.arange(len(chances)), np.diff(reached, prepend=0))
