"""The values that a column can take, as far as its noisy histogram shows, numbered in order."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from dpsynth.arrays import Floats, Ints

_SLACK = 1e-6  # of a stride, so that rounding does not put a value before its own place


@dataclass(frozen=True, eq=False)
class Support:
    """Run i has `counts[i]` values, `stride` ticks apart from tick `starts[i]`.

    A tick is `step` long.
    """

    starts: Floats
    counts: Ints
    stride: float
    step: float

    @cached_property
    def ends(self) -> Ints:
        return np.cumsum(self.counts)

    @property
    def size(self) -> int:
        return int(self.ends[-1])

    def places(self, values: Floats) -> Ints:
        """The place of each value, or of the possible one before it."""
        ticks = np.nan_to_num(values) / self.step
        nudged = ticks + _SLACK * self.stride
        runs = (np.searchsorted(self.starts, nudged, side="right") - 1).clip(min=0)
        within = np.floor((ticks - self.starts[runs]) / self.stride + _SLACK)
        within = within.clip(0, self.counts[runs] - 1).astype(np.int64)
        return np.asarray((self.ends - self.counts)[runs] + within)

    def runs(self, places: Ints) -> Ints:
        return np.searchsorted(self.ends, places, side="right")

    def values(self, places: Ints) -> Floats:
        runs, step = self.runs(places), Fraction(str(self.step))
        ticks = self.starts[runs] + (places - (self.ends - self.counts)[runs]) * self.stride
        return ticks * float(step.numerator) / float(step.denominator)
