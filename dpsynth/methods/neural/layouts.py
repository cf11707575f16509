"""Lays the columns' encodings side by side, as a network sees them."""

import numpy as np
from scipy.linalg import block_diag

from dpsynth.arrays import Floats
from dpsynth.encoding.binning import BinnedColumn
from dpsynth.methods.base import Task
from dpsynth.methods.neural.encodings import vectorise
from dpsynth.methods.neural.models.layout import LABEL, MODE, SCALAR, Layout

_MOST_CLASSES = 3


def lay_out(task: Task, encoding: str) -> Layout:
    parts = [vectorise(column, encoding) for column in task.columns]
    kinds = []
    for column, part in zip(task.columns, parts, strict=True):
        flag = LABEL if column.edges is None else MODE
        kinds += [flag] * part.flags.shape[1] + [SCALAR] * part.scalars.shape[1]
    shares = np.concatenate([column.shares for column in task.columns])
    vectors = block_diag(*(np.hstack([part.flags, part.scalars]) for part in parts))
    places = block_diag(*(np.hstack([part.flags, part.scores]) for part in parts))
    ranks = None if task.target is None else _ranks(task.columns[task.target])
    return Layout(task.widths, shares, vectors, places, np.array(kinds), task.target, ranks)


def _ranks(column: BinnedColumn) -> Floats | None:
    """None for labels, and for numbers of so few values that they are classes."""
    if column.edges is None or column.size <= _MOST_CLASSES:
        return None
    middles = np.cumsum(column.cells) - column.cells / 2
    in_bins = np.bincount(column.bins.bin_of_cell, column.cells * middles)
    return np.asarray(in_bins / column.counts / column.counts.sum())
