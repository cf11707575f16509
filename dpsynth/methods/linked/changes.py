"""Noisy counts of how each column moves from one row to the next, and of its first values."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dpsynth.arrays import Ints
from dpsynth.encoding.binning import BinnedColumn
from dpsynth.methods.base import Task
from dpsynth.private.expressions import Bins, Crossed, Lagged

_STRIDES = np.array([-4, -2, -1, 0, 1, 2, 3, 5])  # where each class of a number's moves begins
_CLEAR_CELL = 4  # in noises
_FLOOR = 0.01


class Changes:
    """Each moving column's pairs of consecutive bins, in as many cells as the noise allows."""

    def __init__(self, task: Task, moving: Sequence[int], budget: float) -> None:
        starts = np.cumsum([0, *task.widths])
        self._bins = int(starts[-1])
        pairs, cells, shares, known = [], [], [], 0
        sigma = task.table.max_rows * (len(moving) / budget) ** 0.5
        for at in moving:
            column = task.columns[at]
            cell_of_pair = _cells(column, task.rows / column.size**2 > _CLEAR_CELL * sigma)
            partition = Bins(Crossed(Lagged(column.bins), column.bins), cell_of_pair.ravel())
            shares.append(task.table.count(partition, budget / len(moving)).values / task.rows)
            own = np.arange(starts[at], starts[at + 1])
            pairs.append((np.append(own, self._bins)[:, None] * self._bins + own).ravel())
            cells.append(known + cell_of_pair.ravel())
            known += partition.size
        self._pairs, self._cells = (torch.tensor(np.concatenate(p)) for p in (pairs, cells))
        self._shares = torch.tensor(np.concatenate(shares)).float()
        self._weights = 1 / (self._shares.clamp(min=0) + max(_FLOOR, 2 * sigma / task.rows))

    def error(self, before: Tensor, chances: Tensor, weights: Tensor) -> Tensor:
        """`before` is zero for a person's first row."""
        before = torch.cat([before, 1 - before.amax(dim=1, keepdim=True)], dim=1)
        pairs = ((before * weights[:, None]).T @ chances).flatten()[self._pairs]
        shares = torch.zeros_like(self._shares).index_add(0, self._cells, pairs)
        return ((shares - self._shares).square() * self._weights).sum()


def _cells(column: BinnedColumn, in_full: bool) -> Ints:
    """A cell for each previous bin, with "none" last, and each bin."""
    before, now = np.indices((column.size + 1, column.size))
    if in_full:
        return np.asarray(before * column.size + now)
    # A number is told by how far it moved, and anything else by whether it stayed and where it is.
    stride = np.searchsorted(_STRIDES, now - before, side="right")
    other = np.where(before == now, 1, 2) * column.size + len(_STRIDES) + 1
    other += np.where(now < column.ordered, 0, now)
    cells = np.where((before < column.ordered) & (now < column.ordered), stride, other)
    cells = np.where(before == column.size, 4 * column.size + len(_STRIDES) + 1 + now, cells)
    return np.unique(cells, return_inverse=True)[1].reshape(cells.shape)
