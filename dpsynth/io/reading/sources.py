"""Hand each source to its reader. Readers are imported on use, to keep start-up short."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import pyarrow.compute as pc

from dpsynth.errors import InputError
from dpsynth.io import limits
from dpsynth.io.reading.decoding import TextFile, check_encoding
from dpsynth.io.reading.formats import Format, format_of
from dpsynth.io.reading.raw import RawTable, joined, trim_name

if TYPE_CHECKING:
    from dpsynth.io.reading.parquet import Span

_URL_AS_A_PATH = re.compile(r"[\w+]{2,}:[/\\]")
_READERS = {Format.JSON_LINES: "json_lines", Format.PARQUET: "parquet", Format.XLSX: "workbook"}


def read_table(
    source: object, *, expected: Collection[str] = (), encoding: str | None = None
) -> RawTable:
    """Read a file, or a pandas, Polars or Arrow frame.

    `expected` holds the column names that the user declared, which help to find the header.
    `encoding` is that of a text file, if it is not Unicode.
    """
    if not isinstance(source, str | os.PathLike):
        from dpsynth.io.reading.frames import read_frame

        return read_frame(source)
    with _reader_for(Path(source), encoding) as (reader, file):
        return _checked(reader.read(file, [trim_name(name) for name in expected]))


def read_batches(
    path: Path, expected: Collection[str], encoding: str | None = None
) -> Iterator[RawTable]:
    """A file or a folder in turn: at least one table, and just one if it cannot stream."""
    expected = [trim_name(name) for name in expected]
    with _reader_for(path, encoding) as (reader, file):
        if hasattr(reader, "read_batches"):
            yield from map(_checked, reader.read_batches(file, expected))
        else:
            yield _checked(reader.read(file, expected))


def parquet_shares(path: Path) -> list[list["Span"]]:
    """What each task on a cluster is to read."""
    from dpsynth.io.reading import parquet

    with _reader_for(path):
        return parquet.shares(parquet.spans(path))


def read_share(share: Sequence["Span"]) -> RawTable:
    from dpsynth.io.reading import parquet

    try:
        return _checked(joined(list(map(parquet.read_span, share))))
    except OSError as error:
        raise InputError(
            f"A worker cannot read {share[0].source}: {_reason(error)}. Put it where every worker "
            "finds it under that path."
        ) from None


def is_parquet(path: Path) -> bool:
    return _format(path) is Format.PARQUET


def _format(path: Path) -> Format:
    return Format.PARQUET if path.is_dir() else format_of(path)


def _checked(table: RawTable) -> RawTable:
    for name, cells in table.cells.items():
        if (pc.max(pc.utf8_length(cells.dictionary)).as_py() or 0) > limits.MAX_CELL_CHARACTERS:
            raise limits.cell_too_long(f"Column {name!r}")
    return table


def read_header(path: str | os.PathLike[str], encoding: str | None = None) -> tuple[str, ...]:
    """A file's column names, from as little of it as its format allows."""
    with _reader_for(Path(path), encoding) as (reader, file):
        return tuple(reader.read_names(file))


@contextmanager
def _reader_for(
    path: Path, encoding: str | None = None
) -> Iterator[tuple[ModuleType, Path | TextFile]]:
    """The module that has `read` and `read_names` for this format, and what they take."""
    check_encoding(encoding)
    try:
        path.stat()
        format = _format(path)
        file = path if format in (Format.PARQUET, Format.XLSX) else TextFile(path, encoding)
        yield import_module(f"{__package__}.{_READERS.get(format, 'delimited')}"), file
    except OSError as error:
        if _URL_AS_A_PATH.match(str(path)):  # which may hold a password
            raise InputError("A URL cannot be read here. Give the path of a file.") from None
        raise InputError(f"Cannot read {path}: {_reason(error)}. Check the path.") from None


def _reason(error: OSError) -> str:
    return os.strerror(error.errno) if error.errno else "the read failed"
