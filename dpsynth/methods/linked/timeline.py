"""The values that a column can take, as far as its noisy histogram shows, numbered in order."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from dpsynth.arrays import Floats, Ints, evenly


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

    def runs(self, places: Ints) -> Ints:
        return np.searchsorted(self.ends, places, side="right")

    def values(self, places: Ints) -> Floats:
        runs, step = self.runs(places), Fraction(str(self.step))
        ticks = self.starts[runs] + (places - (self.ends - self.counts)[runs]) * self.stride
        return ticks * float(step.numerator) / float(step.denominator)


# MERGED: When a person's rows happen: how many there are, the first one's time, and the gaps.
NO_TIME = -1


@dataclass(frozen=True, eq=False)
class Timeline:
    support: Support
    bin_of_run: Ints
    first: Floats
    """The weight of each of the support's runs as a first time, where the history fits after it."""
    lengths: Floats
    """The share of people with one row, two rows and so on."""
    gap_edges: Ints
    gaps: Floats
    """The share of gaps in each range, counted in possible times."""

    @property
    def mean_length(self) -> float:
        return float(self.lengths @ np.arange(1, len(self.lengths) + 1))

    def draw(self, people: int, random: np.random.Generator) -> Ints:
        """A row of strictly rising places in the support for each person, padded with `NO_TIME`."""
        lengths = random.permutation(evenly(self.lengths, people, random)) + 1
        present = np.arange(len(self.lengths)) < lengths[:, None]
        ranges = random.choice(len(self.gaps), present.shape, p=self.gaps)
        waits = (random.integers(self.gap_edges[ranges], self.gap_edges[ranges + 1]) - 1) * present
        waits[:, 0] = 0
        # A history that would outlast the column's range is squeezed into it.
        room = self.support.size - lengths
        squeeze = np.minimum(room / waits.sum(axis=1).clip(min=1), 1)
        waited = (waits.cumsum(axis=1) * squeeze[:, None]).astype(np.int64)
        starts = self._starts(room - waited[:, -1], random)
        return np.where(present, starts[:, None] + waited + np.arange(len(self.lengths)), NO_TIME)

    def bins(self, places: Ints) -> Ints:
        return np.where(places == NO_TIME, NO_TIME, self.bin_of_run[self.support.runs(places)])

    def _starts(self, latest: Ints, random: np.random.Generator) -> Ints:
        edges, below = np.append(0, self.support.ends), np.append(0, np.cumsum(self.first))
        spots = random.random(len(latest)) * np.interp(latest + 1, edges, below)
        return np.asarray(np.minimum(np.interp(spots, below, edges).astype(np.int64), latest))

    def tensors(self) -> dict[str, Floats]:
        support = self.support
        own = {name: value for name, value in vars(self).items() if name != "support"}
        parts: dict[str, Any] = own | {"starts": support.starts, "counts": support.counts}
        parts["scale"] = np.array([support.stride, support.step])
        return {f"timeline.{name}": value for name, value in parts.items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Floats]) -> "Timeline":
        def part(name: str) -> Floats:
            return tensors[f"timeline.{name}"]

        bin_of_run, gap_edges, counts = (
            part(name).astype(np.int64) for name in ("bin_of_run", "gap_edges", "counts")
        )
        support = Support(part("starts"), counts, *part("scale").tolist())
        return cls(support, bin_of_run, part("first"), part("lengths"), gap_edges, part("gaps"))
