"""Turns a model's codes into a table of the user's own types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

import numpy as np
import pyarrow as pa

from dpsynth.arrays import Floats, Ints
from dpsynth.encoding.codebook import Codebook
from dpsynth.encoding.histograms import Histogram, Placeholder, RangeHistogram
from dpsynth.encoding.links import Link, reconcile
from dpsynth.io.writing import as_text
from dpsynth.io.writing.moments import duration_texts
from dpsynth.schema.stored import restore

Draft = dict[str, Floats]
"""Rows whose every value is still a float, by column."""


@dataclass(frozen=True)
class Decoder:
    columns: Mapping[str, Codebook | Placeholder]
    links: Sequence[Link] = ()

    @property
    def codebooks(self) -> dict[str, Codebook]:
        return {name: c for name, c in self.columns.items() if isinstance(c, Codebook)}

    @property
    def modelled(self) -> dict[str, Codebook]:
        """The columns that a model has codes for, in order: those with bins to choose among."""
        return {name: column for name, column in self.codebooks.items() if column.size > 1}

    def values_of(self, name: str) -> Histogram | Placeholder:
        column = self.columns[name]
        return column.histogram if isinstance(column, Codebook) else column

    def draft(self, codes: Ints, fixed: Draft, random: np.random.Generator) -> Draft:
        """Draw a value for each code, except in the columns whose values are `fixed`."""
        bins = dict(zip(self.modelled, codes.T, strict=True))
        only_bin = np.zeros(len(codes), np.intp)
        codebooks = self.codebooks
        cells = {
            name: column.cells_of(fixed[name])
            if name in fixed
            else column.cells(bins.get(name, only_bin), random)
            for name, column in codebooks.items()
        }
        reconcile(self.links, codebooks, cells, fixed, random)
        draft = dict(fixed)
        starts = {name: [c.since] if c.since else [] for name, c in codebooks.items()}
        for name in TopologicalSorter(starts).static_order():
            if name not in fixed:
                column = codebooks[name]
                drawn = column.histogram.draw(cells.pop(name), random)
                draft[name] = self._placed(column, drawn, draft.get(column.since or ""), random)
        return {
            name: column.draw(len(codes), random)
            if isinstance(column, Placeholder)
            else draft[name]
            for name, column in self.columns.items()
        }

    def finish(self, draft: Draft, rows_before: int = 0) -> pa.Table:
        fields, arrays = [], []
        for name, values in draft.items():
            source = self.values_of(name)
            notation, field = source.notation, source.notation.arrow_field(name)
            array = (
                source.array(values, rows_before)
                if isinstance(source, Placeholder)
                else source.array(values)
            )
            if notation.held_as_text and notation.type == "duration":
                array = duration_texts(array, notation.pattern or "%H:%M:%S")
            elif notation.held_as_text:
                array = as_text(array, field)
            elif notation.stored:
                array = restore(array, notation.stored)
            fields.append(field.with_type(array.type))
            arrays.append(array)
        return pa.Table.from_arrays(arrays, schema=pa.schema(fields))

    def ruling(self, column: Codebook) -> RangeHistogram | None:
        """The histogram whose step divides all of the column's values, unless those are listed."""
        if not isinstance(column.histogram, RangeHistogram):
            return None
        start = self.ruling(self._start_of(column)) if column.since else None
        return start if start and start.step < column.histogram.step else column.histogram

    def _start_of(self, column: Codebook) -> Codebook:
        start = self.columns[column.since or ""]
        assert isinstance(start, Codebook)
        return start

    def _placed(
        self, column: Codebook, drawn: Floats, starts: Floats | None, random: np.random.Generator
    ) -> Floats:
        """Values within the column's limits. Gaps are added to `starts`, or to invented ones."""
        if (ruling := self.ruling(column)) is None:
            return drawn
        if column.since:
            starts = np.full(len(drawn), np.nan) if starts is None else starts.copy()
            start, unknown = self._start_of(column), np.isnan(starts)
            invented = start.draw_filled(int(unknown.sum()), random)
            starts[unknown] = self._placed(start, invented, None, random)
            drawn = ruling.value_at(np.rint((starts + drawn) / ruling.step))
        return ruling.clamp(drawn, *column.limits)
