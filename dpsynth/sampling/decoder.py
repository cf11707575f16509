"""Turns a model's codes into a table of the user's own types."""

import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.arrays import Floats, Ints, choose
from dpsynth.encoding.binning import Codebook
from dpsynth.encoding.calendar import Calendar, part_name
from dpsynth.encoding.histograms import Histogram, Placeholder, RangeHistogram
from dpsynth.io.writing import as_text
from dpsynth.io.writing.text import duration_texts

FloatColumns = dict[str, Floats]
"""Synthetic rows by column, while every value is still a float as in `encoding.histograms`."""


@dataclass(frozen=True, eq=False)
class Link:
    """A dependency between two columns that holds in every row, and is kept exactly.

    Each fine cell of both columns has a group, and a row's two cells are of the same one.
    """

    parent: str
    child: str
    parent_groups: Ints
    child_groups: Ints


@dataclass(frozen=True)
class Decoder:
    """How to decode each of a table's columns, and the links that hold between them."""

    columns: Mapping[str, Codebook | Placeholder]
    links: Sequence[Link] = ()
    calendars: Mapping[str, Calendar] = dataclasses.field(default_factory=dict)

    @cached_property
    def codebooks(self) -> dict[str, Codebook]:
        """The columns that were learnt, which leaves out the artificial ones."""
        return {name: c for name, c in self.columns.items() if isinstance(c, Codebook)}

    @cached_property
    def parts(self) -> dict[str, Codebook]:
        """The calendars' parts that a model takes for columns of their own."""
        return {
            part_name(name, part): codebook
            for name, calendar in self.calendars.items()
            for part, codebook in calendar.codebooks.items()
        }

    @property
    def modelled(self) -> dict[str, Codebook]:
        """The columns that a model has codes for, in order: those with bins to choose among."""
        return {name: c for name, c in self.codebooks.items() if c.size > 1} | self.parts

    def values_of(self, name: str) -> Histogram | Placeholder:
        """What reads and writes a column's values."""
        column = self.columns[name]
        return column.histogram if isinstance(column, Codebook) else column

    def decode(self, codes: Ints, fixed: FloatColumns, random: np.random.Generator) -> FloatColumns:
        """Draw a value for each code, except in the columns whose values are `fixed`."""
        bins = dict(zip(self.modelled, codes.T, strict=True))
        only_bin = np.zeros(len(codes), np.intp)
        codebooks = self.codebooks | self.parts
        cells = {
            name: column.cells_of(fixed[name])
            if name in fixed
            else column.cells(bins.get(name, only_bin), random)
            for name, column in codebooks.items()
        }
        _reconcile(self.links, codebooks, cells, fixed, random)
        floats = dict(fixed)
        starts = {name: [c.since] if c.since else [] for name, c in self.codebooks.items()}
        for name in TopologicalSorter(starts).static_order():
            if name not in fixed:
                column, drawn = codebooks[name], self._drawn(name, cells, random)
                floats[name] = self._placed(column, drawn, floats.get(column.since or ""), random)
        return {
            name: column.draw(len(codes), random)
            if isinstance(column, Placeholder)
            else floats[name]
            for name, column in self.columns.items()
        }

    def finish(self, floats: FloatColumns, rows_before: int = 0) -> pa.Table:
        """The rows in the user's own types. Serial numbers count on from `rows_before`."""
        fields, arrays = [], []
        for name, values in floats.items():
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
            elif notation.stored and notation.pattern and "int" in notation.stored:  # 20240131
                array = restore(as_text(array, field).cast(pa.int64()), notation.stored)
            elif notation.stored:
                array = restore(array, notation.stored)
            fields.append(field.with_type(array.type))
            arrays.append(array)
        return pa.Table.from_arrays(arrays, schema=pa.schema(fields))

    def finest(self, column: Codebook) -> RangeHistogram | None:
        """The histogram whose step divides all of the column's values, unless those are listed."""
        if not isinstance(column.histogram, RangeHistogram):
            return None
        start = self.finest(self.codebooks[column.since]) if column.since else None
        return start if start and start.step < column.histogram.step else column.histogram

    def _drawn(self, name: str, cells: dict[str, Ints], random: np.random.Generator) -> Floats:
        """Values for a column's `cells`, which it takes out. A calendar may move them in a bin."""
        column, own = self.codebooks[name], cells.pop(name)
        if (calendar := self.calendars.get(name)) is None:
            return column.histogram.draw(own, random)
        kept = [column.bin_of_cell]
        kept += [link.parent_groups for link in self.links if link.parent == name]
        kept += [link.child_groups for link in self.links if link.child == name]
        periods = np.unique(kept, axis=1, return_inverse=True)[1].ravel()
        wanted = {
            part: codebook.bin_of_cell[cells.pop(part_name(name, part))]
            for part, codebook in calendar.codebooks.items()
        }
        return calendar.draw(own, periods, wanted, random)

    def _placed(
        self, column: Codebook, drawn: Floats, starts: Floats | None, random: np.random.Generator
    ) -> Floats:
        """Values within the column's limits. A difference is added to a given or drawn start."""
        if (finest := self.finest(column)) is None:
            return drawn
        if column.since:
            starts = np.full(len(drawn), np.nan) if starts is None else starts.copy()
            start, unknown = self.codebooks[column.since], np.isnan(starts)
            invented = start.draw_filled(int(unknown.sum()), random)
            starts[unknown] = self._placed(start, invented, None, random)
            drawn = finest.value_at(np.rint((starts + drawn) / finest.step))
        return finest.clamp(drawn, *column.limits)


def _reconcile(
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
    probabilities = codebook.weights[cases % codebook.size] * allowed
    if anywhere:
        elsewhere = codebook.histogram.mass * codebook.weights.any(axis=0) * allowed
        probabilities = np.where(probabilities.any(axis=1, keepdims=True), probabilities, elsewhere)
    possible = probabilities.any(axis=1)
    movable = possible[case_of_row]
    rows = (np.cumsum(possible) - 1)[case_of_row[movable]]
    cells[wrong[movable]] = choose(probabilities[possible], rows, random.random(len(rows)))


def restore(values: pa.Array, stored: str) -> pa.Array:
    """Cast to the type named `stored`, clamping what it cannot hold."""
    if decimal := re.fullmatch(r"decimal\d+\((\d+), (\d+)\)", stored):
        precision, scale = map(int, decimal.groups())
        most = min(
            10.0 ** (precision - scale) - 10.0**-scale, 0.999999 * 10.0 ** (precision - scale)
        )
        wanted = (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)
        rounded = _clamp(values, -most, most).cast(wanted, safe=False).cast(pa.string())
        # Through the float's shortest text, or 0.1 would be 0.100000000000000006.
        return rounded.cast(pa.float64()).cast(pa.string()).cast(wanted, safe=False)
    if stamp := re.fullmatch(r"timestamp\[(\w+)(?:, tz=(.+))?\]", stored):
        if stamp[1] == "ns":
            most = (2**63 - 1) // 1000
            values = _clamp(values.cast(pa.int64()), -most, most).cast(values.type)
        return values.cast(pa.timestamp(*stamp.groups()), safe=False)
    if re.fullmatch(r"u?int\d+", stored):
        limits = np.iinfo(stored)
        values = _clamp(values, limits.min, min(limits.max, 2**63 - 1))
    return values.cast(pa.type_for_alias(stored), safe=False)


def _clamp(values: pa.Array, low: float, high: float) -> pa.Array:
    raised = pc.max_element_wise(values, low, skip_nulls=False)
    return pc.min_element_wise(raised, high, skip_nulls=False)
