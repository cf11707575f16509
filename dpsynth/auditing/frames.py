"""Gives several tables' text the same types, so that equal values compare equal in all of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.io.parts import RawTable
from dpsynth.io.writing import guarded_names, unguarded
from dpsynth.private.columns import Columns
from dpsynth.schema.fields import USUAL_MISSING, Field
from dpsynth.schema.names import names_a_code
from dpsynth.schema.notation import TIME_TYPES, Notation

_NEARLY_ALL = 0.9
_DECIMALS = r"\d{mark}(\d{{1,2}}|\d{{4,}})$|^[+-]?0{mark}"
_PAST_TWELVE = r"(1[3-9]|2\d|3[01])"
_DAY_FIRST, _MONTH_FIRST = rf"^{_PAST_TWELVE}[-/.]\d", rf"^\d\d?[-/.]{_PAST_TWELVE}[-/.]"


def typed_frames(raws: Sequence[RawTable], fields: Sequence[Field]) -> list[pd.DataFrame]:
    """`fields` are those of the first table, whose cells settle what is not declared."""
    raws = [_without_guards(raw, raws[0].names) for raw in raws]
    plain = [replace(field, type=None, labels=None, missing=_missing(field)) for field in fields]
    # Read as a frame's cells are, `1.0` is the label `1` and `TRUE` is `true`.
    tables = [Columns(replace(raw, library="arrow"), plain) for raw in raws]
    frames: list[dict[str, object]] = [{} for _ in raws]
    for field in fields:
        holders = [at for at, raw in enumerate(raws) if field.name in raw.names]
        notation = _notation(field, [tables[at] for at in holders])
        for at in holders:
            frames[at][field.name] = _column(tables[at], field.name, notation)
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


def _notation(field: Field, tables: Sequence[Columns]) -> Notation | None:
    """None for labels."""

    def prefers(pattern: str, rival: str) -> bool:
        texts = [table[field.name].texts for table in tables]
        first, second = (
            sum(pc.match_substring_regex(part, each).true_count for part in texts)
            for each in (pattern, rival)
        )
        return bool(first > second)

    def as_type(kind: Notation) -> Notation:
        if kind.type in TIME_TYPES:
            day_first = not field.pattern and prefers(_DAY_FIRST, _MONTH_FIRST)
            return replace(kind, pattern="%d/%m/%Y" if day_first else field.pattern)
        comma = prefers(_DECIMALS.format(mark=","), _DECIMALS.format(mark=r"\."))
        return replace(kind, decimal_mark=field.decimal_mark or ("," if comma else "."))

    if field.labels or field.type in ("string", "boolean"):
        return None
    if field.type:
        return as_type(Notation(field.type))
    if names_a_code(field.name):
        return None
    cells = tables[0][field.name]
    filled = np.sum(~cells.missing[cells.index])

    def readable(notation: Notation) -> int:
        values, index = tables[0].numbers(field.name, notation), tables[0][field.name].index
        return int(np.sum(~np.isnan(values)[index]))

    kinds = Notation("number"), Notation("datetime"), Notation("duration")
    best = max(map(as_type, kinds), key=readable)
    return best if readable(best) >= _NEARLY_ALL * filled > 0 else None


def _column(table: Columns, name: str, notation: Notation | None) -> object:
    if notation is None:
        cells = table[name]
        labels = pc.if_else(cells.missing, None, cells.texts).dictionary_encode()
        codes = labels.indices.fill_null(-1).to_numpy()[cells.index]
        return pd.Categorical.from_codes(codes, labels.dictionary.to_pandas())
    values, index = table.numbers(name, notation), table[name].index
    if notation.type in ("date", "datetime"):
        return (np.datetime64(0, "us") + np.rint(values * 1e6).astype("timedelta64[us]"))[index]
    return values[index]
