"""A block-diagonal matrix, multiplied a few blocks at a time."""

from collections.abc import Sequence

import numpy as np

from dpsynth.arrays import Floats

_WIDTH = 64
"""One product for each small block would be all overhead, and one for the whole all zeros."""


class BlockDiagonal:
    def __init__(self, blocks: Sequence[Floats]) -> None:
        rows, columns = np.cumsum([(0, 0), *(block.shape for block in blocks)], axis=0).T
        self._shape = rows[-1], columns[-1]
        self._pieces: list[tuple[slice, slice, Floats]] = []
        starts = np.flatnonzero(np.diff(columns[:-1] // _WIDTH, prepend=-1))
        for first, end in zip(starts, [*starts[1:], len(blocks)], strict=True):
            top, left = rows[first], columns[first]
            piece = np.zeros((rows[end] - top, columns[end] - left), dtype=np.float32)
            for at in range(first, end):
                down, across = rows[at : at + 2] - top, columns[at : at + 2] - left
                piece[slice(*down), slice(*across)] = blocks[at]
            self._pieces.append((slice(top, rows[end]), slice(left, columns[end]), piece))

    def times(self, matrix: Floats) -> Floats:
        product = np.empty((self._shape[0], matrix.shape[1]), dtype=np.float32)
        for rows, columns, piece in self._pieces:
            np.matmul(piece, matrix[columns], out=product[rows])
        return product

    def transposed_times(self, matrix: Floats) -> Floats:
        product = np.empty((self._shape[1], matrix.shape[1]), dtype=np.float32)
        for rows, columns, piece in self._pieces:
            np.matmul(piece.T, matrix[rows], out=product[columns])
        return product
