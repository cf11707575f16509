"""Tensors that follow from a layout, and so are neither trained nor saved."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from dpsynth.arrays import Bools

_BLOCK_ROWS = 64  # smaller products would be mostly overhead


def keep(module: nn.Module, **constants: ArrayLike) -> None:
    for name, values in constants.items():
        module.register_buffer(name, torch.tensor(np.asarray(values)).float(), persistent=False)


class Blocks(nn.Module):
    """A matrix with a block on its diagonal for each column of the table.

    Products skip the zeros between, or their time would grow as the square of the columns.
    """

    def __init__(self, matrix: ArrayLike) -> None:
        super().__init__()
        matrix = np.asarray(matrix)
        self.rows, self.columns = matrix.shape
        corners = _corners(matrix != 0)
        self._heights, self._widths = np.diff(corners, axis=0).T.tolist()
        for (top, left), (bottom, right) in pairwise(corners):
            keep(self, **{f"from_{top}": matrix[top:bottom, left:right]})

    @classmethod
    def membership(cls, widths: ArrayLike) -> "Blocks":
        """For each bin, a one-hot of its column."""
        counts = np.asarray(widths, dtype=np.intp)
        return cls(np.eye(len(counts), dtype=bool).repeat(counts, axis=0))

    def times(self, values: Tensor) -> Tensor:
        """`values @ matrix`"""
        return _side_by_side(values, self._heights, list(self.buffers()))

    @property
    def squared_lengths(self) -> Tensor:
        """Of each row."""
        return torch.cat([block.square().sum(dim=1) for block in self.buffers()])

    def back(self, values: Tensor) -> Tensor:
        """`values @ matrix.T`"""
        return _side_by_side(values, self._widths, [block.T for block in self.buffers()])


def _side_by_side(values: Tensor, sizes: list[int], blocks: Sequence[Tensor]) -> Tensor:
    if len(blocks) == 1:
        return values @ blocks[0]
    # With more than two axes, torch would multiply a slice one row at a time.
    parts = torch.atleast_2d(values).flatten(0, -2).split(sizes, dim=1)
    product = torch.cat(list(map(torch.mm, parts, blocks)), dim=1)
    return product.view(*values.shape[:-1], product.shape[1])


def _corners(filled: Bools) -> list[tuple[int, int]]:
    """Rows and columns at which to cut the matrix, so that no entry falls outside a block."""
    rows, columns = filled.shape
    places = np.broadcast_to(np.arange(columns), filled.shape)
    ends = np.maximum.accumulate(places.max(axis=1, where=filled, initial=-1)) + 1
    starts = np.minimum.accumulate(places.min(axis=1, where=filled, initial=columns)[::-1])[::-1]
    corners = [(0, 0)]
    for row in range(1, rows - _BLOCK_ROWS // 2):
        if row >= corners[-1][0] + _BLOCK_ROWS and ends[row - 1] <= starts[row]:
            corners.append((row, int(ends[row - 1])))
    return [*corners, (rows, columns)]
