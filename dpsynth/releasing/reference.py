"""The synthetic table as the reference for real rows: every cut, scale and radius comes from it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import pyarrow as pa

from audits.binning import Scale, equal_mass_cuts
from dpsynth.arrays import Floats
from dpsynth.encoding.histograms import POOLED_LABEL
from dpsynth.io.parts import Part
from dpsynth.io.reading import read_table
from dpsynth.io.writing import as_text
from dpsynth.private.comparisons import NearestDistance
from dpsynth.private.expressions import (
    FIRST_LABEL,
    MISSING,
    OTHER,
    Apply,
    Bins,
    Expression,
    Labels,
    Lookup,
    Quantity,
    Ranges,
    side_by_side,
)
from dpsynth.private.rows import Rows, View
from dpsynth.releasing.policy import Conditions, Range
from dpsynth.sampling.decoder import Decoder
from dpsynth.schema.fields import Field
from dpsynth.schema.notation import Notation

PUBLIC_KEY = 2**64
"""Keys the coins of synthetic rows, which need not be secret."""
# The radii, and how finely rows are placed for the search. Set by hand.
_RADII = (0.05, 0.25, 0.5, 0.75)  # as quantiles of the distance from a synthetic row to the next
_RADIUS_ROWS = 500
_MOST_LABELS, _RARE = 30, 0.002
_UNIT, _REACH = 32, 48  # steps to a unit of distance, and the most steps from the mean
_LABEL_AXIS = 23  # so that two labels are about a unit apart


class UnmeasurableError(Exception):
    """The fit made something of a column that a criterion cannot measure."""


class Reference:
    """The synthetic rows, on which the gate's expressions are evaluated exactly and for free.

    Identifiers and free text are artificial in every release, and so are not among `columns`.
    """

    def __init__(
        self,
        synthetic: pa.Table,
        decoder: Decoder,
        fields: Sequence[Field],
        wanted_labels: Mapping[str, Sequence[str]],
    ) -> None:
        self.fields = {field.name: field for field in fields}
        self.notations = {name: c.histogram.notation for name, c in decoder.codebooks.items()}
        texts = {f.name: as_text(synthetic[f.name], f) for f in synthetic.schema}
        self._part = Part(replace(read_table(pa.table(texts)), library=None))
        self.rows = self.view(None, 1, None)
        self._readings = {
            name: _reading(self.fields[name], notation, self.rows, wanted_labels.get(name, ()))
            for name, notation in self.notations.items()
        }
        self.columns: dict[str, Expression] = {
            name: one if isinstance(one, Quantity) else Lookup(one, np.r_[np.nan, 1 : one.size])
            for name, one in self._readings.items()
        }
        """Each column's number, or its label's cell."""
        self.values: dict[str, Floats] = {n: c.by_row(self.rows) for n, c in self.columns.items()}

    def view(self, person: str | None, max_rows: int, time: Expression | None) -> Rows:
        """The rows as a private table would see them, but with coins that are public."""
        fields, keys = list(self.fields.values()), (PUBLIC_KEY + max_rows, PUBLIC_KEY)
        return Rows(self._part, View(fields, person, max_rows, time, *keys))

    def column(self, name: str) -> Expression:
        """One of `columns`, which a policy has named."""
        if name not in self.columns:
            raise UnmeasurableError(
                f"{name!r} was filled artificially. Declare its type or labels."
            )
        return self.columns[name]

    def holds_numbers(self, name: str) -> bool:
        """Whether the column's values are numbers or times, and not labels."""
        return isinstance(self.column(name), Quantity)

    def buckets(self, ranges: int) -> dict[str, Ranges]:
        """For each column, its commonest labels, or ranges of equal mass with each spike apart."""
        return {
            name: Ranges(
                self.columns[name],
                equal_mass_cuts(values, ranges)
                if self.holds_numbers(name)
                else _label_cuts(values, 0),
            )
            for name, values in self.values.items()
        }

    def nearness(self) -> tuple[Ranges, float]:
        """The first of some rising radii within which a synthetic row lies, or a cell for none.

        With it comes the share of synthetic rows that have another within the smallest radius,
        which tied distances can take far above its quantile.
        """
        axes = [
            _number_axis(values) if self.holds_numbers(name) else _label_axes(values)
            for name, values in self.values.items()
        ]
        columns = [
            Ranges(c, cuts) for c, (cuts, _) in zip(self.columns.values(), axes, strict=True)
        ]
        cells = side_by_side(columns, self.rows)
        distance = NearestDistance(columns, [points for _, points in axes], cells)
        tried = np.arange(len(cells)) % max(len(cells) // _RADIUS_ROWS, 20) == 0
        gaps = replace(distance, reference=cells[~tried]).of_cells(cells[tried])
        radii = np.quantile(gaps, _RADII, method="lower") + 0.5
        return Ranges(distance, radii), float(np.mean(gaps < radii[0]))

    def meets(self, conditions: Conditions) -> Expression:
        """1 for a row that meets all of a policy's conditions, and 0 for any other."""
        tests = []
        for name, wanted in conditions.items():
            if isinstance(wanted, Range) and not self.holds_numbers(name):
                raise UnmeasurableError(f"{name!r} holds labels, which have no range. Name one.")
            low, high = (wanted.min, wanted.max) if isinstance(wanted, Range) else (wanted, wanted)
            column = self.column(name)
            tests += [
                Apply("less_equal", -math.inf if low is None else self._value(name, low), column),
                Apply("less_equal", column, math.inf if high is None else self._value(name, high)),
            ]
        return reduce(partial(Apply, "multiply"), tests, Apply("absolute", 1))

    def _value(self, name: str, wanted: object) -> float:
        reading, notation, text = self._readings[name], self.notations[name], text_of(wanted)
        if isinstance(reading, Labels):
            return FIRST_LABEL + reading.labels.index(label_for(text, reading.labels) or text)
        if (value := notation.read(text)) is None:
            raise UnmeasurableError(f"{text!r} is no {notation.type}, as {name!r} is. Correct it.")
        return value + FIRST_LABEL * (notation.type == "boolean")


def text_of(value: object) -> str:
    """A policy's value as a cell would spell it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _reading(
    field: Field, notation: Notation, synthetic: Rows, wanted: Sequence[str]
) -> Quantity | Labels | Bins:
    if notation.type == "boolean":
        false = (notation.truth[0], *field.false_values)
        true = (notation.truth[1], *field.true_values)
        cells = [MISSING, OTHER, *[FIRST_LABEL] * len(false), *[FIRST_LABEL + 1] * len(true)]
        return Bins(Labels(field.name, false + true), np.array(cells))
    if notation.type != "string":
        return Quantity(field.name, notation)
    column = synthetic[field.name]
    counts = np.bincount(column.index, minlength=len(column.texts))
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    # Our own gaps are empty, so a text that looks like one, as `NA` does, is a label.
    found = [t for t in column.texts.take(order).to_pylist() if t not in ("", POOLED_LABEL)]
    absent = [text for text in wanted if label_for(text, found) is None]
    return Labels(field.name, tuple(dict.fromkeys([*found, *absent])))


def label_for(text: str, labels: Sequence[str]) -> str | None:
    """The label that a policy means: the same, one in another case, or `Yes` for `true`."""
    alike = [label for label in labels if label.lower() == text.lower()]
    if text in ("false", "true"):
        truth = Notation("boolean").read
        alike += [label for label in labels if truth(label) == truth(text)]
    return text if text in labels else next(iter(alike), None)


def _label_cuts(cells: Floats, least_share: float) -> Floats:
    """Labels are numbered from the commonest, so the rare ones are all past the last cut."""
    counts = np.bincount(cells[cells >= FIRST_LABEL].astype(np.intp))
    common = min(int(np.sum(counts > least_share * len(cells))), _MOST_LABELS)
    return FIRST_LABEL - 0.5 + np.arange(max(common, 2) + 1)


def _label_axes(cells: Floats) -> tuple[Floats, Floats]:
    cuts = _label_cuts(cells, _RARE)
    # Unknown labels, rare ones and gaps take no axis of their own, which saves most of the time.
    points = _LABEL_AXIS * np.eye(len(cuts) + 2, len(cuts) - 1, k=-1)
    points[-1, 0] = -_LABEL_AXIS
    return cuts, np.roll(points, 1, axis=0)  # gaps come first


def _number_axis(values: Floats) -> tuple[Floats, Floats]:
    steps = np.arange(-_REACH, _REACH + 1)
    cuts = Scale.of(values).value_at((steps[1:] - 0.5) / _UNIT)
    return cuts, np.append(-_REACH, steps)[:, None].astype(np.float64)
