"""Write a table in the format that its file's name asks for."""

import gzip
import os
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

import pyarrow as pa

from dpsynth.errors import InputError
from dpsynth.tables.atomic import atomically, check_writable
from dpsynth.tables.reading.formats import Format, format_of, is_gzipped, usual_separator
from dpsynth.tables.writing import lines
from dpsynth.tables.writing.frames import with_plain_labels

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
    path = Path(path)
    check_output(path, table.num_rows)
    with atomically(path) as draft:
        match format_of(path):
            case Format.CSV | Format.TSV:
                _write(lines.delimited(table, usual_separator(path)), draft, is_gzipped(path))
            case Format.JSON_LINES:
                _write(lines.json_objects(table), draft, is_gzipped(path))
            case Format.PARQUET:
                import pyarrow.parquet as pq

                pq.write_table(with_plain_labels(table, pa.string()), draft)
            case Format.XLSX:
                from dpsynth.tables.writing.workbook import write_workbook

                write_workbook(table, draft)


def _write(blocks: Iterable[pa.Buffer], path: Path, gzipped: bool) -> None:
    with (
        path.open("wb") as file,
        # With no name or time in it, the same table gives the same bytes.
        gzip.GzipFile("", "wb", 3, file, mtime=0) if gzipped else nullcontext(file) as stream,
    ):
        for block in blocks:
            stream.write(block)
