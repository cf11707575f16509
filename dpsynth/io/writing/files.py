"""Write a table in the format that its file's name asks for."""

import base64
import gzip
import os
from collections.abc import Iterable
from contextlib import ExitStack, nullcontext
from itertools import chain
from pathlib import Path

import pyarrow as pa

from dpsynth.errors import InputError
from dpsynth.io.paths import atomically, check_writable
from dpsynth.io.reading.formats import Format, format_of, is_gzipped, usual_separator
from dpsynth.io.writing import lines
from dpsynth.io.writing.frames import with_plain_labels

_SHEET_RECORDS = 2**20 - 1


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
    check_output(path, table.num_rows)
    write_parts([table], path)


def write_parts(parts: Iterable[pa.Table], path: str | os.PathLike[str]) -> None:
    """One after another, so that only a part is ever in memory, unless they go to a sheet."""
    path = Path(path)
    with atomically(path) as draft:
        match format_of(path):
            case Format.CSV | Format.TSV:
                separator = usual_separator(path)
                texts = (lines.delimited(part, separator, at == 0) for at, part in enumerate(parts))
                _write(chain.from_iterable(texts), draft, is_gzipped(path))
            case Format.JSON_LINES:
                _write(chain.from_iterable(map(lines.json_objects, parts)), draft, is_gzipped(path))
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
                plain = with_plain_labels(part[:0], pa.string()).schema.serialize()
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
