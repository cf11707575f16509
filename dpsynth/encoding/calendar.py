"""The calendar of a column of dates or timestamps: its parts, and how they decode to one value.

The column's histogram says roughly when its rows happen (the *period*). A *part* is a place in a
cycle, such as the weekday. Time is cut into *slots*, in each of which every part is constant. A
slot's weight is the histogram's density times one factor for each part, so a value is a slot drawn
by weight, among those that suit the bins that a model gave to the period and the parts.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.arrays import Bools, Floats, Ints, choose
from dpsynth.encoding.binning import Codebook
from dpsynth.encoding.histograms import RangeHistogram
from dpsynth.schema.notation import SECONDS_PER_DAY

HOUR = 3600
CYCLES = {"month": 365.25, "day": 30.44, "weekday": 7.0, "time": 1.0}
"""The parts, and about how many days each takes to come round."""


@dataclass(frozen=True, eq=False)
class Slots:
    """A histogram's cells, cut every `width` seconds of local time within `span`, in seconds."""

    histogram: RangeHistogram
    span: tuple[float, float]
    width: int

    @property
    def stride(self) -> int:
        """The ticks from one possible value to the next."""
        return round((self.histogram.notation.grid or self.histogram.step) / self.histogram.step)

    @cached_property
    def edges(self) -> Ints:
        """In ticks. The first value of a day has a slot to itself: midnight may mean "no time"."""
        zone, step = self.histogram.notation.zone, self.histogram.step
        first = self.span[0] - local_seconds(np.array(self.span[:1]), zone)[0] % self.width
        seconds = np.arange(first + self.width, self.span[1], self.width)
        ticks = np.ceil(seconds / (step * self.stride) - 1e-6).astype(np.int64) * self.stride
        midnights = ticks[local_seconds(seconds, zone) % SECONDS_PER_DAY == 0]
        cuts = np.concatenate([self.histogram.edges, ticks, midnights + self.stride])
        cuts = np.sort(cuts.clip(*self.histogram.edges[[0, -1]]))
        return np.asarray(cuts[np.append(True, cuts[1:] > cuts[:-1])])

    @cached_property
    def cells(self) -> Ints:
        """The histogram's cell that holds each slot."""
        return np.searchsorted(self.histogram.edges, self.edges[:-1], "right")

    @cached_property
    def sizes(self) -> Floats:
        """How many possible values each slot holds."""
        return np.diff(-(-self.edges // self.stride)).astype(np.float64)

    @cached_property
    def free(self) -> Bools:
        """The slots that the parts reweigh: all but spikes, and cells outside the span."""
        histogram = self.histogram
        first, last = np.rint(np.array(self.span) / histogram.step)
        starts, ends = histogram.edges[:-1], histogram.edges[1:]
        free = (starts >= first) & (ends <= last) & ~spiked_cells(histogram)
        return np.asarray((free & (np.bincount(self.cells, self.sizes)[1:] > 0))[self.cells - 1])

    @cached_property
    def parts(self) -> dict[str, Ints]:
        """Each part of each slot, from 0."""
        histogram = self.histogram
        local = local_seconds(self.edges[:-1] * float(histogram.step), histogram.notation.zone)
        days, clock = np.divmod(local, SECONDS_PER_DAY)
        dates = days.astype(np.int64).astype("datetime64[D]")
        months = dates.astype("datetime64[M]")
        day, is_last = (dates - months).astype(np.int64), dates + 1 == months + 1
        is_midnight = clock < min(histogram.step * self.stride / 2, self.width)
        return {
            "month": months.astype(np.int64) % 12,
            # The last day of February, and a 30th that ends its month, come after the 31st.
            "day": np.where(is_last & (day < 30), 31 + (day == 29), day),
            "weekday": (days.astype(np.int64) + 3) % 7,
            "time": np.where(is_midnight, 0, 1 + clock // self.width).astype(np.int64),
        }

    def weights(self, factors: Mapping[str, Floats]) -> Floats:
        """Each cell's rows, shared among its slots by their sizes and their parts' factors."""
        shape = self.sizes.copy()
        for part, factor in factors.items():
            shape *= factor[self.parts[part]]
        shape = np.where(self.free, shape, np.diff(self.edges))
        totals = np.bincount(self.cells, shape).clip(1e-300)
        return np.asarray(self.histogram.mass[self.cells] * (shape / totals[self.cells]))


@dataclass(frozen=True, eq=False)
class Calendar:
    """What is known of a column's parts, and the codebooks of those that a model has codes for."""

    slots: Slots
    factors: Mapping[str, Floats]
    minutes: Floats
    """The weights of the equal pieces of an hour. One piece means an even spread."""
    codebooks: Mapping[str, Codebook]

    @cached_property
    def _weights(self) -> Floats:
        return self.slots.weights(self.factors)

    def factors_at(self, values: Floats) -> Floats:
        """How many times likelier each value is than if its cell were spread evenly."""
        at = self._slots_of(values)
        even = self.slots.weights({})[at]
        return np.where(np.isnan(values), 1.0, self._weights[at] / even.clip(1e-300))

    def likelihoods(self, part: str, values: Floats) -> Floats:
        """For each of a part's bins, how many times likelier it makes each of these values."""
        bins = self._bins(part)
        own = bins[self._slots_of(values)]
        shares = np.bincount(bins, self._weights, self.codebooks[part].size) / self._weights.sum()
        ratios = (np.arange(len(shares))[:, None] == own) / shares.clip(1e-9)[:, None]
        return np.where(np.isnan(values), 1.0, ratios)

    def draw(
        self, cells: Ints, periods: Ints, wanted: Mapping[str, Ints], random: np.random.Generator
    ) -> Floats:
        """A value for each row, in the period of its cell and, if possible, its `wanted` bins.

        `periods` has a number for each cell, and a value may move among those with the same one.
        """
        values = self.slots.histogram.draw(cells, random)
        slots = np.flatnonzero(self._weights)
        weights = self._weights[slots]
        known, group_of_slot = np.unique(periods[self.slots.cells[slots]], return_inverse=True)
        rows = np.flatnonzero(~np.isnan(values) & np.isin(periods[cells], known))
        if not len(rows):
            return values
        groups = np.searchsorted(known, periods[cells[rows]])
        for part, codebook in self.codebooks.items():
            size = codebook.size
            pairs = group_of_slot * size + self._bins(part)[slots]
            joint = np.bincount(pairs, weights, len(known) * size).reshape(-1, size)
            bins = _coupled(joint * 1.0, groups, wanted[part][rows], random)
            known, group_of_slot = np.unique(pairs, return_inverse=True)
            groups = np.searchsorted(known, groups * size + bins)
        order = np.argsort(group_of_slot, kind="stable")
        ends = np.cumsum((weights / np.bincount(group_of_slot, weights)[group_of_slot])[order])
        spots = groups + 1e-7 + random.random(len(rows)) * (1 - 2e-7)
        chosen = slots[order[np.searchsorted(ends, spots)]]
        free = self.slots.free[chosen]
        values[rows[free]] = self._within(chosen[free], random)
        values[rows[~free]] = self.slots.histogram.draw(self.slots.cells[chosen[~free]], random)
        return values

    def _slots_of(self, values: Floats) -> Ints:
        ticks = np.rint(np.nan_to_num(values) / self.slots.histogram.step)
        return np.asarray(np.searchsorted(self.slots.edges[1:-1], ticks, "right"))

    def _bins(self, part: str) -> Ints:
        return np.asarray(self.codebooks[part].bin_of_cell[1 + self.slots.parts[part]])

    def _within(self, chosen: Ints, random: np.random.Generator) -> Floats:
        """A possible value in each slot, by inverting the distribution of minutes."""
        histogram, stride = self.slots.histogram, self.slots.stride
        first, end = (-(-self.slots.edges[chosen + side] // stride) for side in (0, 1))
        per_hour = HOUR / (histogram.step * stride)
        origin = np.floor(first / per_hour) * per_hour
        knots = np.linspace(0, 2 * per_hour, 2 * len(self.minutes) + 1)
        below = np.append(0, np.cumsum(np.tile(self.minutes + 1e-9, 2)))
        low, high = (np.interp(side - origin, knots, below) for side in (first, end))
        drawn = origin + np.interp(low + random.random(len(chosen)) * (high - low), below, knots)
        return histogram.value_at(np.floor(drawn).clip(first, end - 1) * stride)


def part_name(column: str, part: str) -> str:
    """What methods and links call a column's part. No header spells it."""
    return f"{column}\0{part}"


def spiked_cells(histogram: RangeHistogram) -> Bools:
    """Which of the cells that hold values are a spike's."""
    ticks = np.rint(np.array(histogram.spikes) / histogram.step)
    return np.asarray(np.isin(histogram.edges[:-1], ticks) & (np.diff(histogram.edges) == 1))


def local_seconds(seconds: Floats, zone: str | None) -> Floats:
    """What clocks in `zone` show at these moments."""
    if zone is None:
        return seconds
    whole = np.floor(seconds).astype(np.int64)
    local = pc.local_timestamp(pa.array(whole, pa.timestamp("s", zone))).cast(pa.int64())
    return np.asarray(seconds + (local.to_numpy() - whole))


def _coupled(joint: Floats, groups: Ints, wanted: Ints, random: np.random.Generator) -> Ints:
    """The wanted bins, redrawn as seldom as gives each group its shares (a maximal coupling).

    A period that holds one day of December must not get a December's rows. A model knows that only
    in part, so its shares are taken to be a fitted mixture of the column's and the group's.
    """
    overall, given = joint.sum(axis=0) / joint.sum(), joint / joint.sum(axis=1, keepdims=True)
    bins = wanted.astype(np.intp)
    # A bin that no slot has, such as that of missing values, says nothing.
    silent, ratios = overall[bins] == 0, given / overall.clip(1e-300)
    ratio, if_known = ratios[groups, bins], (given * ratios).sum(axis=1)[groups]
    known = np.clip((ratio - 1)[~silent].sum() / max((if_known - 1)[~silent].sum(), 1e-9), 0, 1)
    refused = random.random(len(bins)) * (1 - known + known * ratio) >= ratio
    excess = np.maximum(given - overall, 0) + 1e-9 * given
    for rows, chances in ((refused & ~silent, excess), (silent, given)):
        bins[rows] = choose(chances, groups[rows], random.random(np.count_nonzero(rows)))
    return bins
