"""What is known of one column once its noisy histogram is in, and how to draw values from it.

Until a table is finished, every value is a float: a number, a time in seconds, or a label's cell.
NaN is missing, and a word among numbers is a multiple of the largest number.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.io.writing import as_text
from dpsynth.private.expressions import (
    FIRST_LABEL,
    MISSING,
    OTHER,
    Bins,
    Labels,
    Quantity,
    Ranges,
)
from dpsynth.schema.notation import LARGEST_NUMBER, NUMBER_TYPES, Notation
from dpsynth.schema.patterns import enumerate_matches

POOLED_LABEL = "(other)"


def without_words(values: Floats) -> Floats:
    """The values, with NaN for each that is a word among numbers."""
    return np.where(values > 1.5 * LARGEST_NUMBER, np.nan, values)


@dataclass(frozen=True, eq=False)
class LabelHistogram:
    """Cells as in `Labels`: missing, the pool of labels too rare to release, then each label."""

    notation: Notation
    mass: Floats
    labels: tuple[str, ...] | tuple[float, ...]
    """Each label's text in a string column, and otherwise its number."""

    @cached_property
    def value_of_cell(self) -> Floats:
        """The float that stands for each cell."""
        if self.notation.type == "string":
            return np.append(np.nan, np.arange(OTHER, len(self.mass)))
        return np.array([np.nan, np.nan, *self.labels], dtype=np.float64)

    def draw(self, cells: Ints, random: np.random.Generator) -> Floats:
        """The value of each of these cells."""
        return np.asarray(self.value_of_cell[cells])

    @property
    def fallback_cells(self) -> Bools:
        """The cells to draw from when a value is needed, and noise has hidden them all."""
        cells = np.arange(len(self.mass))
        return np.asarray(cells >= FIRST_LABEL if self.labels else cells == OTHER)

    def likelihoods(self, value: float) -> Floats:
        """For each cell, the probability that `draw` gives this value."""
        if math.isnan(value):
            return np.asarray(np.arange(len(self.mass)) == MISSING, dtype=np.float64)
        return np.asarray(self.value_of_cell == value, dtype=np.float64)

    def read(self, text: str) -> float | None:
        """The value that a user's text stands for, if any."""
        return (
            self._cell_of.get(text) if self.notation.type == "string" else self.notation.read(text)
        )

    def array(self, values: Floats) -> pa.Array:
        """The values as an Arrow array."""
        if self.notation.type != "string":
            return self.notation.array(values)
        indices = pa.array(np.fmax(values - OTHER, 0).astype(np.int32), mask=np.isnan(values))
        return pa.DictionaryArray.from_arrays(indices, [POOLED_LABEL, *self.labels], safe=False)

    @cached_property
    def _cell_of(self) -> dict[object, float]:
        listed = enumerate(self.labels, start=FIRST_LABEL)
        return {POOLED_LABEL: float(OTHER), **{label: float(cell) for cell, label in listed}}


@dataclass(frozen=True, eq=False)
class RangeHistogram:
    """Cells as in `Ranges`: missing, then each range of whole steps between two `edges`."""

    notation: Notation
    mass: Floats
    step: float
    edges: Ints
    spikes: tuple[float, ...]
    """Values that many rows share. Each has a cell to itself, and is given back exactly."""
    words: tuple[str, ...] = ()
    """Texts that recur among the numbers. They take the last cells, which no number reaches."""

    @property
    def number_edges(self) -> Ints:
        """The edges of the cells that hold numbers, and not words."""
        return self.edges[: len(self.edges) - len(self.words)]

    @property
    def word_values(self) -> Floats:
        """The float that stands for each word."""
        return LARGEST_NUMBER * (2.0 + np.arange(len(self.words)))

    def draw(self, cells: Ints, random: np.random.Generator) -> Floats:
        """A value from each of these cells, uniform over its ticks."""
        ticks = np.append(np.nan, self.edges[:-1])[cells]
        widths = np.append(0.0, np.diff(self.edges))
        if widths.max() > 1:
            ticks += np.floor(random.random(len(cells)) * widths[cells])
        if self.notation.grid:
            stride = round(self.notation.grid / self.step)
            spiked = np.isin(ticks, np.rint(np.array(self.spikes) / self.step))
            ticks = np.where(spiked, ticks, np.rint(ticks / stride) * stride)
        values = self.value_at(ticks)
        for nearest, spike in self._spikes_between_ticks.items():
            values[values == nearest] = spike
        for cell, value in enumerate(self.word_values, len(self.number_edges)):
            values[cells == cell] = value
        return values

    @property
    def fallback_cells(self) -> Bools:
        """The cell to draw from when a value is needed, and noise has hidden them all."""
        starts = self.edges[:-1]
        return np.append(False, starts == np.clip(0, starts[0], starts[-1]))

    def likelihoods(self, value: float) -> Floats:
        """For each cell, the probability that `draw` gives this value."""
        if value in self.word_values:
            return np.append(np.zeros(len(self.number_edges)), self.word_values == value)
        tick = np.rint(np.clip(value, *self.notation.limits) / self.step)
        possible = value in self.spikes or self.value_at(tick) == value
        inside = (self.edges[:-1] <= tick) & (tick < self.edges[1:]) & possible
        inside[len(self.number_edges) - 1 :] = False
        return np.append(math.isnan(value), inside / np.diff(self.edges))

    def read(self, text: str) -> float | None:
        """The value that a user's text stands for, if any."""
        if text in self.words:
            return float(self.word_values[self.words.index(text)])
        return self.notation.read(text)

    def array(self, values: Floats) -> pa.Array:
        """The values as an Arrow array, which is of text if the column has words."""
        if not self.words:
            return self.notation.array(values)
        numbers = as_text(self.notation.array(without_words(values)), self.notation.arrow_field(""))
        places = pc.index_in(pa.array(values), pa.array(self.word_values))
        return pc.coalesce(pa.array(self.words).take(places), numbers)

    def value_at(self, ticks: Floats) -> Floats:
        """The value at each of these ticks."""
        # Dividing by 100 gives the float that prints as 0.07; multiplying by 0.01 does not.
        step = Fraction(str(self.step))
        return ticks * float(step.numerator) / float(step.denominator) + 0.0  # never -0.0

    def clamp(self, values: Floats, low: float, high: float) -> Floats:
        """Move each value outside the bounds to the nearest step inside, or else to the bound.

        The bound itself may not do: 149.999… stands for "under 150", but is written as 150.0.
        """
        given = values
        if self.notation.type in NUMBER_TYPES:
            ticks = np.rint(np.array([low, high]) / self.step)
            ends = self.value_at(ticks)
            first, last = self.value_at(ticks + np.array([ends[0] < low, -1 * (ends[1] > high)]))
            if first <= last:
                values = np.where(values < low, first, np.where(values > high, last, values))
        values = values.clip(low, high)
        return np.where(np.isin(given, self.word_values), given, values) if self.words else values

    @cached_property
    def _spikes_between_ticks(self) -> dict[float, float]:
        """By the value of the nearest tick. The commonest spike there takes it."""
        spikes = np.array(self.spikes[::-1])
        nearest = self.value_at(np.rint(spikes / self.step))
        taken = dict(zip(nearest.tolist(), spikes.tolist(), strict=True))
        return {value: spike for value, spike in taken.items() if value != spike}


Histogram = LabelHistogram | RangeHistogram


@dataclass(frozen=True)
class Density:
    """Cell i holds `mass[i]` rows, on the whole ticks from `edges[i]` to `edges[i + 1] - 1`."""

    edges: Ints
    mass: Floats

    @property
    def widths(self) -> Floats:
        """The ticks in each cell."""
        return np.diff(self.edges).astype(np.float64)

    @property
    def points(self) -> Bools:
        """Which cells are one tick wide."""
        return np.asarray(np.diff(self.edges) == 1)

    def split(self, cuts: Ints) -> "Density":
        """The same rows in cells that also end at `cuts`."""
        edges = np.union1d(self.edges, cuts.clip(self.edges[0], self.edges[-1]))
        cell = np.searchsorted(self.edges, edges[:-1], side="right") - 1
        return Density(edges, self.mass[cell] * (np.diff(edges) / self.widths[cell]))

    def quantiles(self, levels: Floats) -> Ints:
        """The cuts that come closest to leaving each of these shares of the rows below them."""
        below = np.append(0, np.cumsum(self.mass))
        targets = levels * below[-1]
        cell = (np.searchsorted(below, targets) - 1).clip(0, len(self.mass) - 1)
        within = (targets - below[cell]) / np.maximum(self.mass[cell], 1e-300)
        return np.asarray(self.edges[cell] + np.rint(within * self.widths[cell]).astype(np.int64))


@dataclass(frozen=True)
class Placeholder:
    """Stands in for identifiers and free text, of which nothing is learnt."""

    notation: Notation
    missing_share: float = 0.0
    regex: str | None = None
    """The declared pattern that the artificial values follow."""

    @property
    def capacity(self) -> int:
        """How many different values it can give."""
        first, last = self.notation.serials
        matches = self.regex and enumerate_matches(self.regex)
        return matches.size if matches else last - first + 1

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        """NaN for each row that is to be missing, and zero for the rest."""
        return np.where(random.random(count) < self.missing_share, np.nan, 0.0)

    def read(self, text: str) -> float | None:
        """Nothing: no text stands for an artificial value."""
        return None

    def array(self, values: Floats, rows_before: int) -> pa.Array:
        """Serial numbers, bare or as in `synthetic-000001` or the pattern, after `rows_before`."""
        numbers = self.notation.serials[0] + (rows_before + np.arange(len(values))) % self.capacity
        if matches := self.regex and enumerate_matches(self.regex):
            return pc.if_else(np.isnan(values), None, matches.texts(numbers))
        serials = pa.array(numbers, mask=np.isnan(values))
        if self.notation.type == "integer":
            return serials
        digits = pc.utf8_lpad(serials.cast(pa.string()), 6, "0")
        return pc.binary_join_element_wise("synthetic", digits, "-")


@dataclass(frozen=True, eq=False)
class WordCounts:
    """The words that recur among a column's numbers, each counted with noise `sigma`."""

    texts: tuple[str, ...]
    rows: Floats
    sigma: float


@dataclass(frozen=True, eq=False)
class Measurement:
    """A histogram, with the partition whose cells it counts and each count's noise variance."""

    histogram: Histogram
    partition: Labels | Ranges | Bins
    variance: Floats
    unlisted_share: float = 0.0
    """Roughly the share of rows whose label the schema does not list."""
    doubtful_share: float = 0.0
    """The share that released labels seem to leave over, if noise could also explain it."""
    guessed: bool = False
    """Noise hid where the values lie, so one default value takes their place."""
    beyond: tuple[float, float] | None = None
    """The noisy shares of the rows below the histogram's least value, and above its greatest."""
    clamped: tuple[float, float] = (0.0, 0.0)
    """The shares that clearly lie below and above the bounds, and so were counted at them."""
    words: WordCounts | None = None
    """The rows that hold a word, which the histogram leaves out until it is binned."""

    @property
    def quantity(self) -> Quantity | None:
        """What was read from each row, unless it was a label or may have been a word."""
        value = self.partition.value if isinstance(self.partition, Ranges) else None
        return value if isinstance(value, Quantity) and not self.words else None


@dataclass(frozen=True)
class ColumnOrigin:
    """The receipt's account of a column: which facts were declared, and which measured."""

    name: str
    type: str
    declared: tuple[str, ...]
    paid_for: tuple[str, ...]
    pooled_share: float = 0.0
    """Roughly the share of rows whose label was too rare to release."""
    artificial: bool = False
    notes: tuple[str, ...] = ()
    beyond: tuple[float, float] | None = None
    """The noisy shares of the rows below the least synthetic value, and above the greatest."""
    mean_error: float | None = None
    """The standard error that noise gives its mean. That of a time is in seconds."""
