"""Gives several tables' text the same types, so that equal values compare equal in all of them.

Cells are sorted into the same kinds as in a fit, but are counted exactly.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.encoding.notations import KindCounts
from dpsynth.encoding.words import FEW_NUMBERS
from dpsynth.io.parts import Part, RawTable
from dpsynth.io.writing import guarded_names, unguarded
from dpsynth.private.expressions import Quantity
from dpsynth.private.rows import Rows, View
from dpsynth.private.spellings import Kind, Kinds
from dpsynth.schema.fields import USUAL_MISSING, Field
from dpsynth.schema.names import names_a_code, names_a_date, names_an_identifier
from dpsynth.schema.notation import TIME_TYPES, Notation, ValueType

# Set by hand.
_NEARLY_ALL = 0.9  # the share of its cells that must be numbers, or times, for a column to be
_RECURRING = 10  # rows, which stand in for the threshold that a fit's labels must pass
_LEAST_COVERAGE = 0.15  # of its fractions, for a column's recurring ones to be codes


def typed_frames(
    raws: Sequence[RawTable], fields: Sequence[Field], time: str | None = None
) -> list[pd.DataFrame]:
    """The tables as frames. The first one's cells settle the types that its `fields` leave out.

    A decimal mark or an order of dates is the one that the column shows, or else its table, or
    else the first table that shows any. The column `time` is never taken for a code.
    """
    raws = [_without_guards(raw, raws[0].names) for raw in raws]
    view = View([replace(f, type=None, labels=None, missing=_missing(f)) for f in fields])
    # Read as a frame's cells are, `1.0` is the label `1` and `TRUE` is `true`.
    tables = [Rows(Part(replace(raw, library="arrow")), view) for raw in raws]
    real, types = tables[0], {f.name: _type(f, tables[0], f.name == time) for f in fields}
    quantities = [name for name in types if types[name] != "string"]
    kinds = [
        {name: _kinds(rows, name) for name in quantities if name in raw.names}
        for rows, raw in zip(tables, raws, strict=True)
    ]
    pooled = [[KindCounts.pooled(own.values())] if own else [] for own in kinds]
    frames: list[dict[str, object]] = [{} for _ in raws]
    for frame, raw, rows, own, table in zip(frames, raws, tables, kinds, pooled, strict=True):
        for field in fields:
            if (name := field.name) in own:
                notation = _notation(field, types[name], [own[name], *chain(table, *pooled)])
                frame[name] = _values(rows, name, notation)
            elif name in raw.names:
                frame[name] = _labels(rows, name, real)
    return [pd.DataFrame(frame, copy=False) for frame in frames]


def _without_guards(raw: RawTable, names: Sequence[str]) -> RawTable:
    """Undo the CSV writer's guard against formulas, in the cells and in a header of `names`.

    The writer spells both `+ve` and `'+ve` as `'+ve`, so they are one label in every table.
    """
    spellings = zip(guarded_names(names), names, strict=True)
    renamed = {guarded: name for guarded, name in spellings if name not in raw.names}
    cells = {renamed.get(name, name): _unguarded(column) for name, column in raw.cells.items()}
    return replace(raw, names=tuple(renamed.get(name, name) for name in raw.names), cells=cells)


def _unguarded(cells: pa.DictionaryArray) -> pa.DictionaryArray:
    if not pc.starts_with(cells.dictionary, "'").true_count:
        return cells
    return unguarded(cells.dictionary).dictionary_encode().take(cells.indices)


def _missing(field: Field) -> tuple[str, ...]:
    spellings = USUAL_MISSING if field.missing is None else field.missing
    return tuple(text for text in spellings if text not in (field.labels or ()))


def _kinds(rows: Rows, name: str) -> KindCounts:
    return KindCounts.from_cells(rows.histogram(Kinds(name)).astype(float))


def _type(field: Field, real: Rows, is_time: bool) -> ValueType:
    """It is `string` for all labels."""
    if field.labels or field.type == "boolean":
        return "string"
    if field.type:
        return field.type
    name, kinds = field.name, _kinds(real, field.name)
    filled = len(real) - kinds.of(Kind.MISSING)
    is_typed = filled and max(kinds.numbers, kinds.times) >= _NEARLY_ALL * filled
    if not (is_typed or _has_words(real, name, kinds)):
        return "string"
    if kinds.compact_dates and (names_a_date(name) or not names_a_code(name)):
        return "datetime"
    if kinds.times > kinds.numbers:
        # A stray `43:20` among dates does not make them durations.
        spans = Quantity(name, Notation("duration")).by_row(real) if kinds.of(Kind.DURATION) else []
        return "duration" if 2 * np.isfinite(spans).sum() > kinds.times else "datetime"
    return "string" if not is_time and _holds_codes(real, name, kinds) else "number"


def _has_words(real: Rows, name: str, kinds: KindCounts) -> bool:
    """Whether the column holds many different numbers, and otherwise words that recur."""
    if kinds.numbers <= kinds.times or names_a_code(name):
        return False
    values, index = Quantity(name, Notation("number")).evaluate(real)
    rows = np.bincount(index, minlength=len(values))
    is_text = np.isnan(values) & ~real[name].missing
    recur = rows[is_text & (rows >= _RECURRING)].sum() >= _NEARLY_ALL * kinds.texts
    return bool(recur and np.count_nonzero(rows[~np.isnan(values)]) > FEW_NUMBERS)


def _holds_codes(real: Rows, name: str, kinds: KindCounts) -> bool:
    """Whether numbers are labels. Fractions under a name like `dx` are if they recur, far apart."""
    if kinds.spells_codes or not names_a_code(name):
        return kinds.spells_codes
    if names_an_identifier(name) or kinds.fractions <= kinds.numbers / 4:
        return True
    numbers = Quantity(name, Notation("number", kinds.decimal_mark or ".")).by_row(real)
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    values, counts = values[counts >= _RECURRING], counts[counts >= _RECURRING]
    # The commonest is left out, since a measurement may have one such as 999.9.
    recurring = np.sort(counts[values % 1 != 0])[:-1].sum()
    return bool(recurring > _LEAST_COVERAGE * kinds.fractions and np.ptp(values) > len(values))


def _notation(field: Field, kind: ValueType, evidence: Sequence[KindCounts]) -> Notation:
    """What is not declared comes from the first of `evidence` that shows it."""
    if kind in TIME_TYPES:
        if not field.pattern and (compact := evidence[0].compact_dates):
            return replace(compact, type=kind)
        order = next(filter(None, (counts.date_order for counts in evidence)), None)
        return Notation(kind, pattern=field.pattern or ("%d/%m/%Y" if order == "dm" else None))
    # The only mark that an integer shows is one that groups thousands.
    marks = (counts.decimal_mark for counts in evidence[: 1 if kind == "integer" else None])
    return Notation(kind, field.decimal_mark or next(filter(None, marks), "."))


def _values(rows: Rows, name: str, notation: Notation) -> object:
    values, index = Quantity(name, notation).evaluate(rows)
    if notation.type in ("date", "datetime"):
        return (np.datetime64(0, "us") + np.rint(values * 1e6).astype("timedelta64[us]"))[index]
    return values[index]


def _labels(rows: Rows, name: str, real: Rows) -> object:
    """A code that has lost its leading zeros, as `7` for `007`, takes the real one's spelling."""
    cells, known = rows[name], real[name].texts
    texts = pc.if_else(cells.missing, None, cells.texts)
    if pc.starts_with(known, "0").true_count:
        ours, theirs = (pc.replace_substring_regex(t, r"^0+(\d+)$", r"\1") for t in (texts, known))
        places = pc.coalesce(pc.index_in(texts, known), pc.index_in(ours, theirs))
        texts = pc.coalesce(known.take(places), texts)
    labels = texts.dictionary_encode()
    codes = labels.indices.fill_null(-1).to_numpy()[cells.index]
    return pd.Categorical.from_codes(codes, labels.dictionary.to_pandas())
