"""Turns a model's codes into a table of the user's own types."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

import numpy as np
import pyarrow as pa

from dpsynth.arrays import Floats, Ints, choose
from dpsynth.encoding.binning import Codebook
from dpsynth.encoding.histograms import Histogram, Placeholder, RangeHistogram
from dpsynth.io.writing import as_text
from dpsynth.io.writing.text import duration_texts
from dpsynth.schema.fields import restore

FloatColumns = dict[str, Floats]
"""Rows whose every value is still a float, by column."""


@dataclass(frozen=True, eq=False)
class Link:
    """Each fine cell of both columns has a group, and a row's two cells are of the same one."""

    parent: str
    child: str
    parent_groups: Ints
    child_groups: Ints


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

    def decode(self, codes: Ints, fixed: FloatColumns, random: np.random.Generator) -> FloatColumns:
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

    def finish(self, draft: FloatColumns, rows_before: int = 0) -> pa.Table:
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


def reconcile(
    links: Sequence[Link],
    codebooks: Mapping[str, Codebook],
    cells: Mapping[str, Ints],
    fixed: Collection[str],
    random: np.random.Generator,
) -> None:
    """Change `cells` in place. A parent moves within its bin if that is enough; else its child."""
    settled = set(fixed)
    for link in links:
        parent, child = cells[link.parent], cells[link.child]
        if link.parent not in settled:
            wanted, anywhere = link.child_groups[child], link.child in fixed
            _move(parent, codebooks[link.parent], link.parent_groups, wanted, anywhere, random)
        if link.child not in fixed:
            wanted = link.parent_groups[parent]
            _move(child, codebooks[link.child], link.child_groups, wanted, True, random)
        settled |= {link.parent, link.child}


def _move(
    cells: Ints,
    codebook: Codebook,
    groups: Ints,
    wanted: Ints,
    anywhere: bool,
    random: np.random.Generator,
) -> None:
    """Redraw the cells that are not of the wanted group: in their own bin, or else `anywhere`."""
    wrong = np.flatnonzero(groups[cells] != wanted)
    cases = wanted[wrong] * codebook.size + codebook.bin_of_cell[cells[wrong]]
    cases, case_of_row = np.unique(cases, return_inverse=True)
    allowed = groups == (cases // codebook.size)[:, None]
    chances = codebook.weights[cases % codebook.size] * allowed
    if anywhere:
        elsewhere = codebook.histogram.mass * codebook.weights.any(axis=0) * allowed
        chances = np.where(chances.any(axis=1, keepdims=True), chances, elsewhere)
    possible = chances.any(axis=1)
    movable = possible[case_of_row]
    rows = (np.cumsum(possible) - 1)[case_of_row[movable]]
    cells[wrong[movable]] = choose(chances[possible], rows, random.random(len(rows)))
