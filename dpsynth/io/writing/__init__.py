"""Writes a synthetic table in the format that its file's name asks for, or as a frame."""

import base64
import gzip
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.errors import InputError
from dpsynth.io.parts import Library
from dpsynth.io.paths import atomically, check_writable
from dpsynth.io.sources import Format, format_of, is_gzipped, usual_separator
from dpsynth.io.writing.text import as_text as as_text
from dpsynth.io.writing.text import is_plain_boolean, is_plain_number
from dpsynth.schema.numerals import CURRENCY

_SHEET_RECORDS = 2**20 - 1
_BLOCK_ROWS = 2**16

_FORMULA_START = r"^[\s\p{Z}]*[-+=@]|^[\t\r]"
# A signed amount or duration, or signs alone, can call nothing.
_DURATION = r"-(\d+ days?,? \+?)?\d+:[\d:.,]+"
_AMOUNT = rf"({CURRENCY}\pZ?)?[\d.,]+(['’\pZ][\d.,]+)*([eE][-+]?\d+)?(\pZ?({CURRENCY}|%))?"
_HARMLESS = rf"^ *([-+]{_AMOUNT}|{_DURATION}|[-+/]+|[=@]) *$"


def check_output(path: str | os.PathLike[str], rows: int | None = None) -> None:
    """Refuse now, before any budget is spent, what `write_table` would refuse later."""
    path = Path(path)
    check_writable(path)
    if format_of(path) is Format.XLSX and rows is not None and rows > _SHEET_RECORDS:
        raise InputError(
            f"A sheet holds at most {_SHEET_RECORDS:,} rows below its header. "
            "Ask for fewer rows, or write a .csv or .parquet file."
        )


def write_table(table: pa.Table, path: str | os.PathLike[str]) -> None:
    """Write a table to a file, which appears whole or not at all."""
    check_output(path, table.num_rows)
    write_parts([table], path)


def write_parts(parts: Iterable[pa.Table], path: str | os.PathLike[str]) -> None:
    """Write tables as one file. Only one is ever in memory, unless they go to a sheet."""
    path = Path(path)
    with atomically(path) as draft:
        match format_of(path):
            case Format.CSV | Format.TSV:
                separator = usual_separator(path)
                texts = (_delimited(part, separator, at == 0) for at, part in enumerate(parts))
                _write(chain.from_iterable(texts), draft, is_gzipped(path))
            case Format.JSON_LINES:
                _write(chain.from_iterable(map(_json_objects, parts)), draft, is_gzipped(path))
            case Format.PARQUET:
                _write_parquet(parts, draft)
            case Format.XLSX:
                from dpsynth.io.writing.workbook import write_workbook

                write_workbook(pa.concat_tables(parts), draft)


def _write_parquet(parts: Iterable[pa.Table], path: Path) -> None:
    import pyarrow.parquet as pq

    with ExitStack() as stack:
        writer = None
        for part in parts:
            if writer is None:
                # Labels go in as dictionaries, which is far quicker, but are declared plain text.
                writer = stack.enter_context(
                    pq.ParquetWriter(path, part.schema, store_schema=False)
                )
                plain = _with_plain_labels(part[:0], pa.string()).schema.serialize()
                writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(plain)})
            writer.write_table(part)


def _write(blocks: Iterable[pa.Buffer], path: Path, gzipped: bool) -> None:
    with (
        path.open("wb") as file,
        # With no name or time in it, the same table gives the same bytes.
        gzip.GzipFile("", "wb", 3, file, mtime=0) if gzipped else nullcontext(file) as stream,
    ):
        for block in blocks:
            stream.write(block)


def _delimited(table: pa.Table, separator: str, with_header: bool) -> Iterator[pa.Buffer]:
    def escaped(texts: pa.Array) -> pa.Array:
        return _quoted(_without_formulas(texts), separator)

    if with_header:
        header = escaped(pa.array(table.column_names, pa.string()))
        yield pa.py_buffer((separator.join(header.to_pylist()) + "\n").encode())
    cells = [
        as_text(column, field) if is_plain_number(field) else _escaped_text(column, field, escaped)
        for column, field in zip(table.columns, table.schema, strict=True)
    ]
    if len(cells) == 1:  # readers skip an empty line
        cells = [pc.if_else(pc.equal(cells[0], ""), None, cells[0]).fill_null('""')]
    yield from _lines(cells, ["", *[separator] * (len(cells) - 1)], "\n", missing="")


def _json_objects(table: pa.Table) -> Iterator[pa.Buffer]:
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
    if is_plain_number(field):
        texts = as_text(column, field)
        return pc.if_else(pc.ends_with(texts, "inf"), None, texts)  # JSON has no infinity
    return _escaped_text(column, field, _json_strings)


def _json_strings(texts: pa.Array) -> pa.Array:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    return pa.array([encode(text) for text in texts.to_pylist()], pa.string())


def to_frame(table: pa.Table, library: Library) -> Any:
    """The table as a frame of that library, with labels as plain text."""
    # pandas holds text with 64-bit offsets, and would otherwise copy all of it to get them.
    table = _with_plain_labels(table, pa.large_string() if library == "pandas" else pa.string())
    match library:
        case "arrow":
            return table
        case "polars":
            import polars as pl

            return pl.from_arrow(table)
        case "pandas":
            import pandas as pd

            return pd.DataFrame(
                {name: _series(table[name]) for name in table.column_names}, copy=False
            )


def _with_plain_labels(table: pa.Table, text: pa.DataType) -> pa.Table:
    labels = pa.dictionary(pa.int32(), text)
    columns = [
        column.cast(labels).cast(text) if pa.types.is_dictionary(column.type) else column
        for column in table.columns
    ]
    return pa.table(columns, names=table.column_names)


def _series(column: pa.ChunkedArray) -> Any:
    import pandas as pd

    kind = column.type
    if column.null_count and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        nullable = pd.array(pa.array([], kind).to_numpy(zero_copy_only=False)).dtype
        return column.to_pandas(types_mapper={kind: nullable}.get)
    return column.to_pandas(date_as_object=False)
