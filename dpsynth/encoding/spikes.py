"""Pays to learn the exact values that many rows share, such as 0, 40 hours or 999."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.encoding.column_budget import ColumnBudget
from dpsynth.encoding.density import Density
from dpsynth.encoding.evidence import CLEAR
from dpsynth.encoding.quantizer import Quantizer

_MOST_SPIKES = 512
_WORTH_ASKING = 10
_NEIGHBOURING_TICKS = 3
_TAIL_SCALES = 5


@dataclass(frozen=True)
class Spikes:
    counts: dict[float, int]
    sigma: float
    threshold: float = 0

    def gathered(self, ruler: Quantizer, density: Density) -> Density:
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
        if not ruler.bounded:
            for at in np.unique(cell):
                here = cell == at
                spiked = self._tapered(
                    spiked, density.edges[at : at + 2], ticks[here], counts[here]
                )
        np.add.at(spiked.mass, np.searchsorted(spiked.edges, ticks), counts)
        return spiked

    def _tapered(self, rest: Density, ends: Ints, ticks: Ints, counts: Floats) -> Density:
        """Neighbouring spikes that only just pass are the crest of a hump, and the rest its tails.

        Left spread between the grid's `ends`, those would be body temperatures of 25 to 51.
        """
        apart = np.abs(ticks[:, None] - ticks)
        in_crest = ((apart > 0) & (apart <= _NEIGHBOURING_TICKS)).any(axis=1)
        if not (counts[in_crest] < 2 * self.threshold).any():
            return rest
        crest = ticks[in_crest]
        rows = rest.mass[slice(*np.searchsorted(rest.edges, ends))].sum()
        # A tail that starts at the threshold's height needs this scale to hold all those rows.
        scale = max(rows / self.threshold, 1)
        reach = np.rint(scale * np.arange(2 * _TAIL_SCALES + 1) / 2).astype(np.int64)
        fine = rest.split(np.append(crest.min() - reach, crest.max() + 1 + reach).clip(*ends))
        inside = slice(*np.searchsorted(fine.edges, ends))
        starts, widths = fine.edges[inside], fine.widths[inside]
        distance = np.maximum(crest.min() - starts - widths, starts - crest.max() - 1).clip(0)
        shape = widths * np.exp(-distance / scale) * (distance < reach[-1])
        fine.mass[inside] = rows * shape / shape.sum()
        return fine

    def _negligible(self, rest: ArrayLike, spiked: ArrayLike, terms: ArrayLike) -> Bools:
        """Whether `rest`, a sum of so many noisy `terms`, may be noise and is small anyway."""
        most = np.minimum(CLEAR * self.sigma * np.sqrt(terms), np.divide(spiked, 10))
        return np.asarray(np.less(rest, most))


def find_spikes(ruler: Quantizer, density: Density, allowance: ColumnBudget) -> Spikes:
    cost = max(allowance.price(1 / 60, most=0.25), allowance.price(1 / 250, most=0.12))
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


def _ask(ruler: Quantizer, allowance: ColumnBudget, cost: float) -> Spikes:
    found = allowance.keys(ruler.quantity, cost)
    values = [value for value in map(float, found.counts) if ruler.least <= value <= ruler.most]
    commonest = sorted(values, key=lambda value: -found.counts[value])[:_MOST_SPIKES]
    return Spikes({value: found.counts[value] for value in commonest}, found.sigma, found.threshold)
