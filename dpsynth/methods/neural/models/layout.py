"""How a table looks to a network. All of it comes from noisy histograms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dpsynth.arrays import Floats, Ints

SCALAR, MODE, LABEL = range(3)
_STORED = ("shares", "vectors", "places", "kinds")


@dataclass(frozen=True, eq=False)
class Layout:
    """Rows pass between networks as one-hots of their bins, or as a chance for each bin."""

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
        shares = np.repeat(1 / np.array(widths), widths) if shares is None else shares
        vectors = np.eye(len(shares))
        return cls(widths, shares, vectors, vectors, np.full(len(shares), LABEL))

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Floats], widths: Sequence[int]) -> "Layout":
        if "layout.vectors" not in tensors:
            return cls.one_hot(widths)
        shares, vectors, places, kinds = (tensors[f"layout.{name}"] for name in _STORED)
        return cls(widths, shares, vectors, places, kinds.astype(np.intp))

    def tensors(self) -> dict[str, Floats]:
        return {f"layout.{name}": getattr(self, name) for name in _STORED}

    @property
    def bins(self) -> int:
        return len(self.shares)

    @property
    def size(self) -> int:
        """The length of an encoded row."""
        return len(self.kinds)

    @property
    def column_of_bin(self) -> Ints:
        return np.repeat(np.arange(len(self.widths)), self.widths)

    @property
    def column_of_place(self) -> Ints:
        return np.asarray(self.column_of_bin[np.abs(self.vectors).argmax(axis=0)])
