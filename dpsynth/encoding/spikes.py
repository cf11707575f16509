"""Pays to learn the exact values that many rows share, such as 0, 40 hours or 999."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dpsynth.arrays import Bools
from dpsynth.encoding.allowance import Allowance
from dpsynth.encoding.density import Density
from dpsynth.encoding.evidence import CLEAR
from dpsynth.encoding.ruler import Ruler
from dpsynth.private.keys import Values

_MOST_SPIKES = 512
_WORTH_ASKING = 10


@dataclass(frozen=True)
class Spikes:
    counts: dict[float, int]
    sigma: float

    def gathered(self, ruler: Ruler, density: Density) -> Density:
        """Move each spike's rows from the range that it lies in to a cell of its own."""
        ticks = np.array(list(map(ruler.tick, self.counts)), dtype=np.int64)
        counts = np.array(list(self.counts.values()), dtype=np.float64)
        cell = np.searchsorted(density.edges, ticks, side="right") - 1
        taken = np.bincount(cell, counts, len(density.mass))
        rest = density.mass - taken
        # Nothing may be invented around a sentinel such as -1, or between codes.
        bare = self._negligible(rest, taken, 1 + np.bincount(cell, minlength=len(rest)))
        bare |= self._negligible(rest.sum(), taken.sum(), len(counts) + np.count_nonzero(rest))
        rest = np.where(bare, 0, np.maximum(rest, 0.02 * density.mass))
        spiked = Density(density.edges, rest).split(np.concatenate([ticks, ticks + 1]))
        np.add.at(spiked.mass, np.searchsorted(spiked.edges, ticks), counts)
        return spiked

    def _negligible(self, rest: ArrayLike, spiked: ArrayLike, terms: ArrayLike) -> Bools:
        """Whether `rest`, a sum of so many noisy `terms`, may be noise and is small anyway."""
        most = np.minimum(CLEAR * self.sigma * np.sqrt(terms), np.divide(spiked, 10))
        return np.asarray(np.less(rest, most))


def find_spikes(ruler: Ruler, density: Density, allowance: Allowance) -> Spikes:
    cost = allowance.price(1 / 250, most=0.25)
    sigma = allowance.sigma * math.sqrt(allowance.left / cost)
    # A spike holds no more than its range does, so there may be none tall enough to be released.
    if 0 < density.mass.max() < _WORTH_ASKING * sigma:
        return Spikes({}, sigma)
    spikes = _ask(ruler, allowance, cost)
    # Several spikes that hold many of the rows suggest codes, of which more are worth finding.
    coded = len(spikes.counts) > 2 and sum(spikes.counts.values()) > 0.3 * density.mass.sum()
    if coded and allowance.left > 4 * cost:
        return _ask(ruler, allowance, allowance.left / 2)
    return spikes


def _ask(ruler: Ruler, allowance: Allowance, cost: float) -> Spikes:
    found = allowance.keys(Values(ruler.quantity), cost)
    values = [value for value in map(float, found.counts) if ruler.least <= value <= ruler.most]
    commonest = sorted(values, key=lambda value: -found.counts[value])[:_MOST_SPIKES]
    return Spikes({value: found.counts[value] for value in commonest}, found.sigma)
