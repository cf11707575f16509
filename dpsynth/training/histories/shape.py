"""Pays to learn how long histories are, when their rows happen, and which columns never change."""

import math
from dataclasses import replace

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.encoding.codebook import Codebook
from dpsynth.encoding.histograms import RangeHistogram
from dpsynth.models.timeline import Timeline
from dpsynth.private.columns import Quantity
from dpsynth.private.lags import Differs, Gaps, Lagged
from dpsynth.private.mechanisms import NoisyCounts
from dpsynth.private.scores import Flagged
from dpsynth.support import Support
from dpsynth.training.task import Course, Task

LONGEST = 64
_LENGTHS, _GAPS, _FIRST_TIMES, _CHANGES = 0.04, 0.03, 0.01, 0.07
_CLEAR = 3.5  # in noises
_RAKINGS, _RAKED_PEOPLE = 8, 8000
_EXCEPTIONS, _MOST_EXCEPTIONS = 0.01, 0.1


def learn_timeline(
    task: Task, course: Course, budget: float, random: np.random.Generator
) -> tuple[Timeline, float]:
    """Also returns the share of people whose histories are too long for it."""
    table, codebook = task.table, course.codebook
    time = Quantity(course.time, codebook.histogram.notation)
    table.follow(time)
    support, cell_of_run, mass = _support(codebook)
    longest = min(course.longest or LONGEST, LONGEST, support.size)
    sizes = table.count_people(range(1, longest + 2), _LENGTHS * budget)
    lengths = _lengths(NoisyCounts(np.add.reduceat(sizes.values, range(longest)), sizes.sigma))
    cut_short = float(_shares(sizes)[-1]) if sizes.values[-1] > _CLEAR * sizes.sigma else 0.0
    reach = max(support.size, 2)
    edges = np.unique(np.append(np.geomspace(1, reach, 24).round(), range(1, min(reach, 4))))
    edges = edges.astype(np.int64)
    gaps = table.count(Gaps(time, support, edges[:-1]), _GAPS * budget)
    gap_shares = _shares(NoisyCounts(gaps.values[1:], gaps.sigma))
    timeline = Timeline(
        support, codebook.bin_of_cell[cell_of_run], mass, lengths, edges, gap_shares
    )
    column = next((column for column in task.columns if column.name == course.time), None)
    if column is None:
        return timeline, cut_short
    max_rows = table.max_rows
    table.limit_rows(1)  # any row can speak for its owner's first
    firsts = table.count(Lagged(column.bins, 0), _FIRST_TIMES * budget)
    table.limit_rows(max_rows)
    first_bins = _shares(NoisyCounts(firsts.values[:-1], firsts.sigma))
    return _raked(timeline, first_bins, random), cut_short


def _support(codebook: Codebook) -> tuple[Support, Ints, Floats]:
    """The time's possible values in runs, with each run's fine cell and mass."""
    histogram, mass = codebook.histogram, codebook.filled
    cells = np.flatnonzero(mass)
    if not isinstance(histogram, RangeHistogram):
        cells = cells[~np.isnan(histogram.value_of_cell[cells])]
        cells = cells[np.argsort(histogram.value_of_cell[cells])]
        support = Support(histogram.value_of_cell[cells], np.ones(len(cells), np.int64), 1e-6, 1)
        return support, cells, mass[cells]
    stride = round((histogram.notation.grid or histogram.step) / histogram.step)
    starts, ends = (-(-histogram.edges[at] // stride) for at in (cells - 1, cells))
    if not (kept := ends > starts).any():
        stride, starts, ends, kept = 1, histogram.edges[cells - 1], histogram.edges[cells], ~kept
    support = Support((starts * float(stride))[kept], (ends - starts)[kept], stride, histogram.step)
    return support, cells[kept], mass[cells[kept]]


def _lengths(counts: NoisyCounts) -> Floats:
    """Up to the longest that the noise leaves no doubt of."""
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
    ordered, total = np.sort(counts.values)[::-1], max(counts.values.sum(), counts.sigma, 1)
    cut = ((np.cumsum(ordered) - total) / np.arange(1, len(ordered) + 1)).max()
    kept = np.maximum(counts.values - cut, 0)
    return np.asarray(kept / kept.sum())


def _raked(timeline: Timeline, first_bins: Floats, random: np.random.Generator) -> Timeline:
    """Long histories must start early, so the measured starts need weights that allow for it."""
    for _ in range(_RAKINGS):
        drawn = timeline.bins(timeline.draw(_RAKED_PEOPLE, random)[:, 0])
        shares = np.bincount(drawn, minlength=len(first_bins)) / _RAKED_PEOPLE
        first = timeline.first * ((first_bins + 0.002) / (shares + 0.002))[timeline.bin_of_run]
        timeline = replace(timeline, first=first / first.sum())
    return timeline


def fixed_columns(task: Task, course: Course, timeline: Timeline, budget: float) -> list[str]:
    """Those that change for so few people that noise, or a slip of the pen, could explain it."""
    candidates = [name for name in course.columns if name not in (course.time, course.person)]
    could_change = task.people * (1 - timeline.lengths[0])
    fixed = []
    for name in candidates:
        counts = task.table.grade_people(
            [Differs(name)], Flagged(), 1, _CHANGES * budget / len(candidates)
        )
        doubt = min(3 * counts.sigma / max(could_change, 1), _MOST_EXCEPTIONS)
        if counts.values[0] < math.hypot(_EXCEPTIONS, doubt) * could_change:
            fixed.append(name)
    return fixed
