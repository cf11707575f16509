"""The shape of histories: how long they are, when their rows happen, and what never changes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from dpsynth.arrays import Floats, Ints, evenly
from dpsynth.encoding.binning import Codebook
from dpsynth.encoding.histograms import RangeHistogram
from dpsynth.encoding.noisy_counts import project_to_simplex
from dpsynth.methods.base import Task
from dpsynth.methods.settings import Settings
from dpsynth.private.expressions import (
    Apply,
    Expression,
    GroupSize,
    Lagged,
    Least,
    Lookup,
    Previous,
    Quantity,
    Ranges,
    Unchanged,
)
from dpsynth.private.mechanisms import NoisyCounts

NO_TIME = -1
LONGEST = 64
_NUDGE = 1e-6  # of a stride, so that rounding does not put a value before its own place
# Set by hand on the panel table.
_LENGTHS, _GAPS, _FIRST_TIMES, _CHANGES = 0.04, 0.03, 0.01, 0.07  # shares of the budget
_CLEAR = 3.5  # in standard deviations of the noise
_RAKINGS, _RAKED_PEOPLE = 8, 8000
_EXCEPTIONS, _MOST_EXCEPTIONS = 0.01, 0.1  # shares of people for whom a fixed column may change


@dataclass(frozen=True, eq=False)
class Support:
    """The times that the noisy histogram allows, numbered in order. A number is a *place*.

    Run i has `counts[i]` values, `stride` ticks apart from tick `starts[i]`. A tick is `step` long.
    """

    starts: Floats
    counts: Ints
    stride: float
    step: float

    @cached_property
    def ends(self) -> Ints:
        """The place after each run's last."""
        return np.cumsum(self.counts)

    @property
    def size(self) -> int:
        """The number of places."""
        return int(self.ends[-1])

    def runs(self, places: Ints) -> Ints:
        """The run that holds each place."""
        return np.searchsorted(self.ends, places, side="right")

    def values(self, places: Ints) -> Floats:
        """The time at each place."""
        runs, step = self.runs(places), Fraction(str(self.step))
        ticks = self.starts[runs] + (places - (self.ends - self.counts)[runs]) * self.stride
        return ticks * float(step.numerator) / float(step.denominator)


@dataclass(frozen=True, eq=False)
class Timeline:
    """When a person's rows happen: how many there are, the first one's time, and the gaps."""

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
        """The mean number of rows of a person."""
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
        """The time column's bin at each place."""
        return np.where(places == NO_TIME, NO_TIME, self.bin_of_run[self.support.runs(places)])

    def _starts(self, latest: Ints, random: np.random.Generator) -> Ints:
        edges, below = np.append(0, self.support.ends), np.append(0, np.cumsum(self.first))
        spots = random.random(len(latest)) * np.interp(latest + 1, edges, below)
        return np.asarray(np.minimum(np.interp(spots, below, edges).astype(np.int64), latest))

    def tensors(self) -> dict[str, Floats]:
        """What a model file keeps. The fields' names are part of its format."""
        support = self.support
        own = {name: value for name, value in vars(self).items() if name != "support"}
        parts: dict[str, Any] = own | {"starts": support.starts, "counts": support.counts}
        parts["scale"] = np.array([support.stride, support.step])
        return {f"timeline.{name}": value for name, value in parts.items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Floats]) -> "Timeline":
        """The inverse of `tensors`."""

        def part(name: str) -> Floats:
            return tensors[f"timeline.{name}"]

        bin_of_run, gap_edges, counts = (
            part(name).astype(np.int64) for name in ("bin_of_run", "gap_edges", "counts")
        )
        support = Support(part("starts"), counts, *part("scale").tolist())
        return cls(support, bin_of_run, part("first"), part("lengths"), gap_edges, part("gaps"))


@dataclass(frozen=True)
class SequenceSpec:
    """Which columns make rows into histories."""

    person: str
    time: str
    codebook: Codebook
    """That of the time column."""
    columns: Sequence[str]
    longest: int | None
    """The most rows of a history, if the user said."""


def learn_timeline(
    task: Task, spec: SequenceSpec, budget: float, settings: Settings, random: np.random.Generator
) -> tuple[Timeline, float]:
    """Measure a timeline for a share of `budget`, and the share of people that it cuts short."""
    table, codebook = task.table, spec.codebook
    time, people = Quantity(spec.time, codebook.histogram.notation), table.capped(1)
    support, cell_of_run, mass = _support(codebook)
    longest = min(spec.longest or LONGEST, LONGEST, support.size)
    sizes = people.count(Ranges(GroupSize(), np.arange(2, longest + 2)), _LENGTHS * budget)
    sizes = NoisyCounts(sizes.values[1:], sizes.sigma)
    lengths = _lengths(NoisyCounts(np.add.reduceat(sizes.values, range(longest)), sizes.sigma))
    cut_short = float(_shares(sizes)[-1]) if sizes.values[-1] > _CLEAR * sizes.sigma else 0.0
    reach = max(support.size, 2)
    edges = np.unique(np.append(np.geomspace(1, reach, 24).round(), range(1, min(reach, 4))))
    edges = edges.astype(np.int64)
    place = _place(time, support)
    gaps = table.count(
        Ranges(Apply("subtract", place, Previous(place)), edges[1:-1]), _GAPS * budget
    )
    gap_shares = _shares(NoisyCounts(gaps.values[1:], gaps.sigma))
    timeline = Timeline(
        support, codebook.bin_of_cell[cell_of_run], mass, lengths, edges, gap_shares
    )
    column = next((column for column in task.columns if column.name == spec.time), None)
    if column is None:
        return timeline, cut_short
    firsts = people.count(Lagged(column.bins, 0), _FIRST_TIMES * budget)
    first_bins = _shares(NoisyCounts(firsts.values[:-1], firsts.sigma))
    simulated = settings.scaled(_RAKED_PEOPLE, least=1000)
    return _raked(timeline, first_bins, simulated, random), cut_short


def _place(time: Quantity, support: Support) -> Expression:
    """The place of each row's time among the possible ones, or of the one before it."""
    strides = Apply("add", Apply("divide", time, support.step * support.stride), _NUDGE)
    starts = support.starts / support.stride
    run = Ranges(strides, starts[1:])
    start, last, before = (
        Lookup(run, np.append(np.nan, values))
        for values in (starts, support.counts - 1, support.ends - support.counts)
    )
    within = Apply("floor", Apply("subtract", strides, start))
    return Apply("add", before, Apply("clip", within, 0, last))


def _support(codebook: Codebook) -> tuple[Support, Ints, Floats]:
    """The time's possible values in runs, with each run's fine cell and mass."""
    histogram, mass = codebook.histogram, codebook.filled
    cells = np.flatnonzero(mass)
    if not isinstance(histogram, RangeHistogram):
        cells = cells[~np.isnan(histogram.value_of_cell[cells])]
        cells = cells[np.argsort(histogram.value_of_cell[cells])]
        support = Support(histogram.value_of_cell[cells], np.ones(len(cells), np.int64), 1e-6, 1)
        return support, cells, mass[cells]
    cells = cells[cells < len(histogram.number_edges)]  # a word is no time
    stride = round((histogram.notation.grid or histogram.step) / histogram.step)
    starts, ends = (-(-histogram.edges[at] // stride) for at in (cells - 1, cells))
    if not (kept := ends > starts).any():
        stride, starts, ends, kept = 1, histogram.edges[cells - 1], histogram.edges[cells], ~kept
    support = Support((starts * float(stride))[kept], (ends - starts)[kept], stride, histogram.step)
    return support, cells[kept], mass[cells[kept]]


def _lengths(counts: NoisyCounts) -> Floats:
    """The share of each length, up to the longest that stands out from the noise."""
    beyond = np.cumsum(counts.values[::-1])[::-1]
    noise = counts.sigma * np.sqrt(np.arange(len(beyond), 0, -1))
    clear = (counts.values > _CLEAR * counts.sigma) | (beyond > _CLEAR * noise)
    longest = int(np.flatnonzero(np.append(True, clear[1:]))[-1]) + 1
    # The rest join the last, as far as they stand out from their own noise.
    rest = max(beyond[longest] - noise[longest], 0) if longest < len(beyond) else 0
    values = counts.values[:longest] + rest * (np.arange(longest) == longest - 1)
    return _shares(NoisyCounts(values, counts.sigma))


def _shares(counts: NoisyCounts) -> Floats:
    """The nearest counts with the same total and none below zero, as shares."""
    kept = project_to_simplex(counts.values, max(counts.values.sum(), counts.sigma, 1))
    return np.asarray(kept / kept.sum())


def _raked(
    timeline: Timeline, first_bins: Floats, people: int, random: np.random.Generator
) -> Timeline:
    """Long histories must start early, so the measured starts need weights that allow for it."""
    for _ in range(_RAKINGS):
        drawn = timeline.bins(timeline.draw(people, random)[:, 0])
        shares = np.bincount(drawn, minlength=len(first_bins)) / people
        first = timeline.first * ((first_bins + 0.002) / (shares + 0.002))[timeline.bin_of_run]
        timeline = replace(timeline, first=first / first.sum())
    return timeline


def fixed_columns(task: Task, spec: SequenceSpec, timeline: Timeline, budget: float) -> list[str]:
    """The columns that change for so few people that noise or typing errors could explain it."""
    candidates = [name for name in spec.columns if name not in (spec.time, spec.person)]
    could_change = task.people * (1 - timeline.lengths[0])
    fixed, people = [], task.table.capped(1)
    for name in candidates:
        counts = people.count(Least(Unchanged(name)), _CHANGES * budget / len(candidates))
        margin = min(3 * counts.sigma / max(could_change, 1), _MOST_EXCEPTIONS)
        if counts.values[0] < math.hypot(_EXCEPTIONS, margin) * could_change:
            fixed.append(name)
    return fixed
