"""Turns a column's bins back into values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpsynth.arrays import Floats, Ints, choose
from dpsynth.encoding.histograms import Histogram, RangeHistogram
from dpsynth.private.expressions import MISSING

_NO_START = 1
"""In a histogram of gaps, the cell of the rows that have nothing to measure from."""


@dataclass(frozen=True, eq=False)
class Codebook:
    histogram: Histogram
    bin_of_cell: Ints
    required: bool
    since: str | None = None
    """The column past which the histogram measures this one, if any."""
    bounds: tuple[float | None, float | None] = (None, None)
    """As declared."""

    @property
    def size(self) -> int:
        return int(self.bin_of_cell.max()) + 1

    @property
    def limits(self) -> tuple[float, float]:
        """What the bounds and the type allow."""
        return self.histogram.notation.within(*self.bounds)

    @cached_property
    def weights(self) -> Floats:
        """For each bin, the chance of each fine cell."""
        mass = self.filled.copy() if self.histogram.mass[1:].any() else np.zeros(len(self.filled))
        mass[MISSING] = 0 if self.required else self.histogram.mass[MISSING]
        weights = mass * (self.bin_of_cell == np.arange(self.size)[:, None])
        # A bin with no value of its own, such as a required column's gaps, borrows from the rest.
        weights[weights.sum(axis=1) == 0] = self.filled
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def cells(self, bins: Ints, random: np.random.Generator) -> Ints:
        return choose(self.weights, bins, random.random(len(bins)))

    def cells_of(self, values: Floats) -> Ints:
        if isinstance(self.histogram, RangeHistogram):  # histories give a time for every row
            cells = np.searchsorted(
                self.histogram.edges[1:-1], np.rint(values / self.histogram.step), "right"
            )
            return np.where(np.isnan(values), MISSING, 1 + cells)
        distinct, index = np.unique(values, return_inverse=True)
        return np.array([self.histogram.chance_of(value).argmax() for value in distinct])[index]

    def draw_filled(self, count: int, random: np.random.Generator) -> Floats:
        """Values from the whole column, none of them missing."""
        cells = choose(self.filled[None, :], np.zeros(count, np.intp), random.random(count))
        return self.histogram.draw(cells, random)

    @cached_property
    def filled(self) -> Floats:
        """The mass of the cells that hold a value."""
        mass = self.histogram.mass.copy()
        mass[[MISSING, _NO_START] if self.since else MISSING] = 0
        return mass if mass.any() else self.histogram.last_resort.astype(np.float64)
