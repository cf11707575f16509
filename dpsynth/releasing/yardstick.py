"""The synthetic table as a yardstick for real rows: every cut, scale and radius comes from it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from dpsynth.arrays import Floats
from dpsynth.encoding.decoder import Decoder
from dpsynth.encoding.histograms import POOLED_LABEL
from dpsynth.private.columns import Columns, Quantity
from dpsynth.private.partitions import FIRST_LABEL, MISSING, OTHER, Bins, Labels, Partition
from dpsynth.private.scores import Embedding, Grid, Nearness, read
from dpsynth.tables.fields import Field
from dpsynth.tables.notation import Notation
from dpsynth.tables.reading import read_table
from dpsynth.tables.writing import as_text

CLOSE = 0.05
"""The share of synthetic rows that have another within the first radius."""
_RADII = (CLOSE, 0.25, 0.5, 0.75)
_RADIUS_ROWS = 500
_MOST_LABELS, _RARE = 30, 0.002
_UNIT, _REACH = 16, 48  # steps to a unit of asinh(z), and the most steps from the mean
_LABEL_AXIS = 23  # so that two labels are about two units apart


class Yardstick:
    """Identifiers and free text are artificial in every release, and so are not measured."""

    def __init__(
        self,
        synthetic: pa.Table,
        decoder: Decoder,
        fields: Sequence[Field],
        wanted_labels: Mapping[str, Sequence[str]],
    ) -> None:
        spelled = {f.name: as_text(synthetic[f.name], f) for f in synthetic.schema}
        raw = replace(read_table(pa.table(spelled)), library=None)
        columns = Columns(raw, fields)
        self.declared_labels = {field.name: field.labels for field in fields}
        self.notations = {name: c.histogram.notation for name, c in decoder.codebooks.items()}
        self.reading: list[Quantity | Partition] = [
            _part(field, self.notations[field.name], columns, wanted_labels.get(field.name, ()))
            for field in fields
            if field.name in self.notations
        ]
        # Whatever the real table has, ours are written with a decimal point.
        own = [
            replace(part, notation=replace(part.notation, decimal_mark="."))
            if isinstance(part, Quantity)
            else part
            for part in self.reading
        ]
        self.rows = read(columns, own) if own else np.empty((len(synthetic), 0))

    def place_of(self, name: str) -> int | None:
        return list(self.notations).index(name) if name in self.notations else None

    def holds_numbers(self, place: int) -> bool:
        return isinstance(self.reading[place], Quantity)

    def grid(self, ranges: int) -> Grid:
        """The commonest labels, or ranges of equal mass with each spike apart."""
        return Grid(
            [
                _quantiles(values, ranges) if self.holds_numbers(at) else _label_cuts(values, 0)
                for at, values in enumerate(self.rows.T)
            ]
        )

    @cached_property
    def nearness(self) -> Nearness:
        cuts, points = zip(
            *(
                _number_axis(values) if self.holds_numbers(at) else _label_axes(values)
                for at, values in enumerate(self.rows.T)
            ),
            strict=True,
        )
        embedding = Embedding(Grid(cuts), points)
        tried = np.arange(len(self.rows)) % max(len(self.rows) // _RADIUS_ROWS, 20) == 0
        gaps = embedding.least_squares(self.rows[tried], self.rows[~tried])
        return Nearness(embedding, self.rows, np.quantile(gaps, _RADII, method="lower"))


def _part(
    field: Field, notation: Notation, synthetic: Columns, wanted: Sequence[str]
) -> Quantity | Labels | Bins:
    if notation.type == "boolean":
        false, true = (
            (word, *more)
            for word, more in zip(
                notation.truth, (field.false_values, field.true_values), strict=True
            )
        )
        cells = [MISSING, OTHER, *[FIRST_LABEL] * len(false), *[FIRST_LABEL + 1] * len(true)]
        return Bins(Labels(field.name, false + true), np.array(cells))
    if notation.type != "string":
        return Quantity(field.name, notation)
    column = synthetic[field.name]
    counts = np.bincount(column.index, minlength=len(column.texts))
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    # A declared label may look like a gap, as `NA` does.
    found = [
        text
        for text, gap in zip(
            column.texts.take(order).to_pylist(), column.missing[order], strict=True
        )
        if text != POOLED_LABEL and (not gap or text in (field.labels or ()))
    ]
    absent = [text for text in wanted if label_for(text, found) is None]
    return Labels(field.name, tuple(dict.fromkeys([*found, *absent])))


def label_for(text: str, labels: Sequence[str]) -> str | None:
    """The label that a policy means: the same, one in another case, or `Yes` for `true`."""
    alike = [label for label in labels if label.lower() == text.lower()]
    if text in ("false", "true"):
        truth = Notation("boolean").read
        alike += [label for label in labels if truth(label) == truth(text)]
    return text if text in labels else next(iter(alike), None)


def _quantiles(values: Floats, count: int) -> Floats:
    filled = values[~np.isnan(values)]
    if not len(filled):
        return filled
    levels = np.arange(count + 1) / count
    marks, repeats = np.unique(np.quantile(filled, levels, method="lower"), return_counts=True)
    spikes = marks[repeats > 1]
    return np.unique(np.concatenate([marks[1:-1], spikes, np.nextafter(spikes, np.inf)]))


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
    return cuts, points


def _number_axis(values: Floats) -> tuple[Floats, Floats]:
    filled = values[~np.isnan(values)]
    centre, spread = (filled.mean(), filled.std() or 1.0) if len(filled) else (0.0, 1.0)
    steps = np.arange(-_REACH, _REACH + 1)
    cuts = centre + spread * np.sinh((steps[1:] - 0.5) / _UNIT)
    return cuts, np.append(steps, -_REACH)[:, None].astype(np.float64)
