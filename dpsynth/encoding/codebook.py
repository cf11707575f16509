"""Turns a column's bins back into values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.encoding.histograms import Histogram
from dpsynth.private.partitions import MISSING
from dpsynth.randomness import choose


@dataclass(frozen=True, eq=False)
class Codebook:
    histogram: Histogram
    bin_of_cell: Ints
    required: bool
    since: str | None = None
    """The column past which the histogram measures this one, if any."""
    bounds: tuple[float | None, float | None] = (None, None)
    """As declared. Values that are worked out from another column's are held to them."""

    @property
    def size(self) -> int:
        return int(self.bin_of_cell.max()) + 1

    @cached_property
    def weights(self) -> Floats:
        """For each bin, the chance of each fine cell."""
        mass = self.histogram.mass.copy()
        if self.required or not mass.any():
            mass[MISSING] = not mass[1:].any()
        weights = mass * (self.bin_of_cell == np.arange(self.size)[:, None])
        # A required column's gaps are filled from the whole of it.
        weights[weights.sum(axis=1) == 0] = mass
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def draw(self, bins: Ints, random: np.random.Generator) -> Floats:
        cells = choose(self.weights, bins, random.random(len(bins)))
        return self.histogram.draw(cells, random)
