"""The formats with a record on each line: CSV, TSV and JSON Lines."""

import json
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.io.writing.text import as_text, is_number, is_plain_boolean

_BLOCK_ROWS = 2**16

_FORMULA_START = r"^[\s\p{Z}]*[-+=@]|^[\t\r]"
# A signed number or duration, or signs alone, can call nothing.
_DURATION = r"-(\d+ days?,? \+?)?\d+:[\d:.,]+"
_HARMLESS = rf"^ *([-+][$€£]?[\d.,]+([eE][-+]?\d+)?%?|{_DURATION}|[-+/]+|[=@]) *$"


def delimited(table: pa.Table, separator: str, with_header: bool) -> Iterator[pa.Buffer]:
    def escaped(texts: pa.Array) -> pa.Array:
        return _quoted(_without_formulas(texts), separator)

    if with_header:
        header = escaped(pa.array(table.column_names, pa.string()))
        yield pa.py_buffer((separator.join(header.to_pylist()) + "\n").encode())
    cells = [
        as_text(column, field) if is_number(field.type) else _escaped_text(column, field, escaped)
        for column, field in zip(table.columns, table.schema, strict=True)
    ]
    if len(cells) == 1:  # readers skip an empty line
        cells = [pc.if_else(pc.equal(cells[0], ""), None, cells[0]).fill_null('""')]
    yield from _lines(cells, ["", *[separator] * (len(cells) - 1)], "\n", missing="")


def json_objects(table: pa.Table) -> Iterator[pa.Buffer]:
    cells = [_json_values(table.column(at), field) for at, field in enumerate(table.schema)]
    keys = [json.dumps(name, ensure_ascii=False) for name in table.column_names]
    prefixes = [f"{',' if at else '{'}{key}:" for at, key in enumerate(keys)]
    yield from _lines(cells, prefixes, "}\n", missing="null")


def _lines(
    cells: Sequence[pa.Array], prefixes: Sequence[str], ending: str, missing: str
) -> Iterator[pa.Buffer]:
    for start in range(0, len(cells[0]), _BLOCK_ROWS):
        block = [column.slice(start, _BLOCK_ROWS) for column in cells]
        pieces = [piece for pair in zip(prefixes, block, strict=True) for piece in pair]
        lines = pc.binary_join_element_wise(
            *pieces, ending, "", null_handling="replace", null_replacement=missing
        )
        _, offsets, characters = lines.buffers()
        yield characters.slice(0, np.frombuffer(offsets, np.int32)[len(lines)])


def _escaped_text(
    column: pa.ChunkedArray, field: pa.Field, escape: Callable[[pa.Array], pa.Array]
) -> pa.Array:
    """Escapes each distinct text once."""
    values = column.combine_chunks()
    if not pa.types.is_dictionary(values.type):
        values = as_text(values, field).dictionary_encode()
    return escape(as_text(values.dictionary, field)).take(values.indices)


def _without_formulas(texts: pa.Array) -> pa.Array:
    """A leading apostrophe makes a spreadsheet show a cell instead of running it."""
    return pc.if_else(_is_formula(texts), pc.binary_join_element_wise("'", texts, ""), texts)


def guarded_names(names: Sequence[str]) -> list[str]:
    """Column names as a CSV header spells them, with an apostrophe before any formula."""
    return list(_without_formulas(pa.array(names, pa.string())).to_pylist())


def unguarded(texts: pa.Array) -> pa.Array:
    """The texts less any apostrophe that guards a formula: `'+ve` is `+ve`, and `'tis` stays."""
    rest = pc.utf8_slice_codeunits(texts, 1)
    return pc.if_else(pc.and_(pc.starts_with(texts, "'"), _is_formula(rest)), rest, texts)


def _is_formula(texts: pa.Array) -> pa.Array:
    return pc.and_not(
        pc.match_substring_regex(texts, _FORMULA_START), pc.match_substring_regex(texts, _HARMLESS)
    )


def _quoted(texts: pa.Array, separator: str) -> pa.Array:
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(texts, f'[{separator}"\r\n]'), quoted, texts)


def _json_values(column: pa.ChunkedArray, field: pa.Field) -> pa.Array:
    if is_plain_boolean(field):
        return column.combine_chunks().cast(pa.string())
    if is_number(field.type):
        texts = as_text(column, field)
        return pc.if_else(pc.ends_with(texts, "inf"), None, texts)  # JSON has no infinity
    return _escaped_text(column, field, _json_strings)


def _json_strings(texts: pa.Array) -> pa.Array:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    return pa.array([encode(text) for text in texts.to_pylist()], pa.string())
