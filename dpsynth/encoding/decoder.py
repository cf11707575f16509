"""Turns a model's codes into a table of the user's own types."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dpsynth.arrays import Floats, Ints
from dpsynth.encoding.codebook import Codebook
from dpsynth.encoding.histograms import Histogram, Placeholder, RangeHistogram
from dpsynth.tables.stored import restore
from dpsynth.tables.writing import as_text

Draft = dict[str, Floats]
"""Rows whose every value is still a float, by column."""


@dataclass(frozen=True)
class Decoder:
    columns: Mapping[str, Codebook | Placeholder]

    @property
    def modelled(self) -> dict[str, Codebook]:
        """The columns that a model has codes for, in order: those with bins to choose among."""
        columns = self.columns.items()
        return {name: c for name, c in columns if isinstance(c, Codebook) and c.size > 1}

    def values_of(self, name: str) -> Histogram | Placeholder:
        column = self.columns[name]
        return column.histogram if isinstance(column, Codebook) else column

    def draft(self, codes: Ints, fixed: Draft, random: np.random.Generator) -> Draft:
        """Draw a value for each code, except in the columns whose values are `fixed`."""
        bins = dict(zip(self.modelled, codes.T, strict=True))
        draft = dict(fixed)

        def draw(name: str) -> Floats:
            column = self.columns[name]
            if name not in draft and isinstance(column, Placeholder):
                draft[name] = column.draw(len(codes), random)
            elif name not in draft and isinstance(column, Codebook):
                draft[name] = column.draw(bins.get(name, np.zeros(len(codes), np.intp)), random)
                if column.since:
                    draft[name] = _past(draw(column.since), draft[name], column, random)
            return draft[name]

        return {name: draw(name) for name in self.columns}

    def finish(self, draft: Draft) -> pa.Table:
        fields, arrays = [], []
        for name, values in draft.items():
            notation = self.values_of(name).notation
            field, array = notation.arrow_field(name), self.values_of(name).array(values)
            if notation.held_as_text:
                array = as_text(array, field)
            elif notation.stored:
                array = restore(array, notation.stored)
            fields.append(field.with_type(array.type))
            arrays.append(array)
        return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _past(starts: Floats, gaps: Floats, column: Codebook, random: np.random.Generator) -> Floats:
    """Add each gap to its start. A row without a start borrows another row's."""
    known = starts[~np.isnan(starts)]
    borrowed = random.choice(known if len(known) else [np.nan], len(starts))
    values = round_up(np.where(np.isnan(starts), borrowed, starts) + gaps, column.histogram)
    low, high = column.bounds
    return values.clip(-np.inf if low is None else low, np.inf if high is None else high)


def round_up(values: Floats, histogram: Histogram | Placeholder) -> Floats:
    """The least values that the column can spell, and that are no smaller."""
    if not isinstance(histogram, RangeHistogram):
        return values
    return histogram.value_at(np.ceil(values / histogram.step - 1e-6))
