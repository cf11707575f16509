"""What is known of one column once its noisy histogram is in, and how to draw values from it.

Until a table is finished, every value is a float: a number, a time in seconds, or a label's cell.
NaN is missing.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.arrays import Floats, Ints
from dpsynth.private.partitions import FIRST_LABEL, MISSING, OTHER
from dpsynth.tables.notation import Notation

POOLED_LABEL = "(other)"


@dataclass(frozen=True, eq=False)
class LabelHistogram:
    """Cells as in `Labels`: missing, the pool of labels too rare to release, then each label."""

    notation: Notation
    mass: Floats
    labels: tuple[str, ...] | tuple[float, ...]
    """Each label's text in a string column, and otherwise its number."""

    @cached_property
    def value_of_cell(self) -> Floats:
        if self.notation.type == "string":
            return np.append(np.nan, np.arange(OTHER, len(self.mass)))
        return np.array([np.nan, np.nan, *self.labels], dtype=np.float64)

    def draw(self, cells: Ints, random: np.random.Generator) -> Floats:
        return self.value_of_cell[cells]

    def chance_of(self, value: float) -> Floats:
        """For each cell, the chance that `draw` gives this value."""
        if math.isnan(value):
            return (np.arange(len(self.mass)) == MISSING).astype(np.float64)
        return np.asarray(self.value_of_cell == value, dtype=np.float64)

    def read(self, text: str) -> float | None:
        return (
            self._cell_of.get(text) if self.notation.type == "string" else self.notation.read(text)
        )

    def array(self, values: Floats) -> pa.Array:
        if self.notation.type != "string":
            return self.notation.array(values)
        cells = np.where(np.isnan(values), MISSING, values).astype(np.int32)
        return pa.array([None, POOLED_LABEL, *self.labels], pa.string()).take(cells)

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

    def draw(self, cells: Ints, random: np.random.Generator) -> Floats:
        ticks = np.append(np.nan, self.edges[:-1])[cells]
        widths = np.append(0.0, np.diff(self.edges))
        if widths.max() > 1:
            ticks += np.floor(random.random(len(cells)) * widths[cells])
        values = self.value_at(ticks)
        for spike in self.spikes:
            if (nearest := self.value_at(np.rint(spike / self.step))) != spike:
                values[values == nearest] = spike
        return values

    def chance_of(self, value: float) -> Floats:
        """For each cell, the chance that `draw` gives this value."""
        tick = np.rint(value / self.step)
        possible = value in self.spikes or self.value_at(tick) == value
        inside = (self.edges[:-1] <= tick) & (tick < self.edges[1:]) & possible
        return np.append(math.isnan(value), inside / np.diff(self.edges))

    def read(self, text: str) -> float | None:
        return self.notation.read(text)

    def array(self, values: Floats) -> pa.Array:
        return self.notation.array(values)

    def value_at(self, ticks: Floats) -> Floats:
        # Dividing by 100 gives the float that prints as 0.07; multiplying by 0.01 does not.
        step = Fraction(str(self.step))
        return ticks * float(step.numerator) / float(step.denominator)


Histogram = LabelHistogram | RangeHistogram


@dataclass(frozen=True)
class Placeholder:
    """Stands in for identifiers and free text, of which nothing is learnt."""

    notation: Notation
    missing_share: float = 0.0

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        return np.where(random.random(count) < self.missing_share, np.nan, 0.0)

    def read(self, text: str) -> float | None:
        return None

    def array(self, values: Floats) -> pa.Array:
        serials = pa.array(np.arange(1, len(values) + 1), mask=np.isnan(values))
        if self.notation.type == "integer":
            return serials
        digits = pc.utf8_lpad(serials.cast(pa.string()), 6, "0")
        return pc.binary_join_element_wise("synthetic", digits, "-")
