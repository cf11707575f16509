"""How a table looks to a network, and the layers that go between bins and encoded rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from dpsynth.arrays import Bools, Floats, Ints

SCALAR, MODE, LABEL = range(3)
_STORED = ("shares", "vectors", "places", "kinds")
# Set by hand.
RARITY_FLOOR = 0.03
"""Added to a bin's share before its feature is scaled by the inverse root."""
_LARGEST_LOGIT = 25.0
_BLOCK_ROWS = 64  # smaller products would be mostly overhead


@dataclass(frozen=True, eq=False)
class Layout:
    """A table's bins and their encoding, all read from noisy histograms.

    Rows pass between networks as one-hots of their bins, or as a probability for each bin.
    """

    widths: Sequence[int]
    """How many bins each column has."""
    shares: Floats
    """Each bin's share of its column."""
    vectors: Floats
    """Each bin's part of an encoded row, so that `rows @ vectors` encodes rows."""
    places: Floats
    """The same, but with each scalar replaced by the normal score of the bin's rank in its mode."""
    kinds: Ints
    """What each place in an encoded row holds: a `SCALAR`, or a `MODE`'s or `LABEL`'s flag."""
    target: int | None = None
    """The column that users will predict."""
    ranks: Floats | None = None
    """If it holds numbers, the share of its rows below the middle of each of its bins."""

    @classmethod
    def one_hot(cls, widths: Sequence[int], shares: Floats | None = None) -> "Layout":
        """A flag for each bin. The shares are uniform unless they are given."""
        shares = np.repeat(1 / np.array(widths), widths) if shares is None else shares
        vectors = np.eye(len(shares))
        return cls(widths, shares, vectors, vectors, np.full(len(shares), LABEL))

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Floats], widths: Sequence[int]) -> "Layout":
        """The inverse of `tensors`. A one-hot layout is not stored."""
        if "layout.vectors" not in tensors:
            return cls.one_hot(widths)
        shares, vectors, places, kinds = (tensors[f"layout.{name}"] for name in _STORED)
        return cls(widths, shares, vectors, places, kinds.astype(np.intp))

    def tensors(self) -> dict[str, Floats]:
        """What a model file keeps."""
        return {f"layout.{name}": getattr(self, name) for name in _STORED}

    @property
    def bins(self) -> int:
        """The number of bins in all columns together."""
        return len(self.shares)

    @property
    def size(self) -> int:
        """The length of an encoded row."""
        return len(self.kinds)

    @property
    def column_of_bin(self) -> Ints:
        """The column that each bin belongs to."""
        return np.repeat(np.arange(len(self.widths)), self.widths)

    @property
    def column_of_place(self) -> Ints:
        """The column that each place in an encoded row belongs to."""
        return np.asarray(self.column_of_bin[np.abs(self.vectors).argmax(axis=0)])


def register_constants(module: nn.Module, **constants: ArrayLike) -> None:
    """Give a module tensors that move with it, but are neither trained nor saved."""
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
            register_constants(self, **{f"from_{top}": matrix[top:bottom, left:right]})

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
        """The squared length of each of the matrix's rows."""
        return torch.cat([block.square().sum(dim=1) for block in self.buffers()])

    def times_transposed(self, values: Tensor) -> Tensor:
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


def softmax_by_column(logits: Tensor, membership: Blocks) -> Tensor:
    """A softmax over each column's bins. `membership` says which column each bin is of."""
    odds = logits.clamp(-_LARGEST_LOGIT, _LARGEST_LOGIT).exp()
    return odds * membership.times_transposed(membership.times(odds).reciprocal())


def draw_bins(probabilities: Tensor, uniform: Tensor) -> Tensor:
    """One-hots, from the columns' probabilities side by side and a uniform draw for each."""
    spots = torch.arange(uniform.shape[-1]) + uniform.clamp(1e-4, 1 - 1e-4)
    bins = torch.searchsorted(probabilities.detach().cumsum(dim=-1), spots)
    return torch.zeros_like(probabilities).scatter_(
        -1, bins.clamp(max=probabilities.shape[-1] - 1), 1.0
    )


class Standardised(nn.Module):
    """Encodes rows, centred on the noisy shares and scaled up where a flag is rare.

    Otherwise most of a clipped gradient would go to the shares, which are known already.
    """

    shares: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        rarity = (np.abs(layout.shares @ layout.vectors) + RARITY_FLOOR) ** -0.5
        self.vectors = Blocks(layout.vectors * np.where(layout.kinds == SCALAR, 1, rarity))
        register_constants(self, shares=layout.shares)

    def forward(self, rows: Tensor) -> Tensor:
        return self.vectors.times(rows - self.shares)


class ToBins(nn.Module):
    """A network's last activation: from an encoded row to a logit for each bin.

    A flag speaks for its bins. A scalar is a place among its mode's bins, by rank rather than by
    value, and favours the bins near that place as sharply as training finds best.
    """

    scalar: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.places, self.squared_places = Blocks(layout.places), Blocks(layout.places**2)
        register_constants(self, scalar=layout.kinds == SCALAR)
        # A layer on a constant input, since that is where DP-SGD can clip plain weights.
        self.tuning = nn.Linear(1, layout.size + layout.bins, bias=False)
        self.tuning.weight.data.zero_()

    def forward(self, encoded: Tensor, by_row: bool = False) -> Tensor:
        tuning = self.tuning(torch.ones(len(encoded) if by_row else 1, 1))
        log_sharpness, bias = tuning.split([self.places.columns, self.places.rows], dim=1)
        sharpness = self.scalar * (2 * log_sharpness).exp()
        bias = bias - self.squared_places.times_transposed(sharpness) / 2
        logits: Tensor = self.places.times_transposed(encoded * (1 + sharpness)) + bias
        return logits


def absolute_layer(inputs: int, outputs: int) -> nn.Module:
    """A layer of absolute values.

    A ReLU is half linear, and a linear function of a row only measures the shares again.
    """
    return nn.Sequential(nn.Linear(inputs, outputs), _Absolute())


class _Absolute(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        return values.abs()
