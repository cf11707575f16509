"""Reads any source into columns of text. All of it is read and checked before a fit is charged.

Nothing here infers a type. A cell's text depends on that cell alone, so one person cannot change
how anyone else is read.
"""

import os
import sys
import warnings
from collections.abc import Collection, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pyarrow as pa

from dpsynth.errors import InputError
from dpsynth.io import limits
from dpsynth.io.cluster import Client, default_client, with_workers
from dpsynth.io.parts import ClusterParts, Library, Parts, RawTable, coalesced, compacted, joined
from dpsynth.io.reading.checks import check_lengths, checked_names, data_positions, trim_name
from dpsynth.io.reading.spelling import from_arrow, from_objects
from dpsynth.io.reading.text import json_names
from dpsynth.io.sources import Format, TableFile, check_encoding, check_table_name

# Each is imported on use, as the reader of databases is, to keep start-up short.
_READERS = {
    Format.CSV: "delimited:read_delimited",
    Format.TSV: "delimited:read_delimited",
    Format.JSON_LINES: "text:read_json_lines",
    Format.PARQUET: "parquet:read_parquet",
    Format.XLSX: "sheets:read_workbook",
}


def open_parts(
    source: Any,
    expected: Collection[str] = (),
    table: str | None = None,
    client: Client = None,
    encoding: str | None = None,
) -> Parts:
    """A file, a folder of Parquet files, a `table` at a database's URL, or a frame, as parts.

    `expected` holds the declared column names, and `encoding` is that of a text file.
    """
    check_encoding(encoding)
    check_table_name(source, table)
    if _is_frame_of("dask.dataframe", source):
        return _of_dask(source, client or default_client())
    file = None
    if isinstance(source, str | os.PathLike) and table is None:
        file = TableFile(Path(source), encoding, tuple(map(trim_name, expected)))
    if client is not None:
        return _on_cluster(file, client)
    if table is not None:
        from dpsynth.io.reading.database import read_database

        return Parts(coalesced(read_database(source, table)))
    return Parts(coalesced(read_batches(file)) if file else [read_frame(source)])


def read_table(
    source: object, *, expected: Collection[str] = (), encoding: str | None = None
) -> RawTable:
    """A file, or a pandas, Polars or Arrow frame, held whole. The options are `open_parts`'s."""
    if not isinstance(source, str | os.PathLike):
        return read_frame(source)
    file = TableFile(Path(source), encoding, tuple(map(trim_name, expected)), is_streamed=False)
    batches, cells = [], 0
    for batch in read_batches(file):
        limits.check_cells(cells := cells + batch.rows * len(batch.names), limits.MAX_CELLS)
        batches.append(batch)
    return joined(batches)


def column_names(
    source: str | os.PathLike[str], table: str | None = None, encoding: str | None = None
) -> tuple[str, ...]:
    """The names of a file's or a database table's columns, from as little of it as can be."""
    check_table_name(source, table)
    if table is not None:
        from dpsynth.io.reading.database import read_database

        with closing(read_database(str(source), table)) as batches:
            return next(batches).names
    file = TableFile(Path(source), encoding)
    with _opening(file) as format, closing(read_batches(file)) as batches:
        return json_names(file) if format is Format.JSON_LINES else next(batches).names


def read_batches(file: TableFile) -> Generator[RawTable, None, None]:
    """At least one table. If the format can stream, the first has no rows and costs little."""
    with _opening(file) as format:
        yield from map(check_lengths, resolve_name(f"{__name__}.{_READERS[format]}")(file))


@contextmanager
def _opening(file: TableFile) -> Iterator[Format]:
    try:
        file.path.stat()
        yield file.format
    except OSError as error:
        raise file.unreadable(error.errno) from None


def _on_cluster(file: TableFile | None, client: Client) -> Parts:
    from dpsynth.io.reading.parquet import read_share, shares

    if file is None or file.format is not Format.PARQUET:
        raise InputError(
            "A cluster reads Parquet files that its workers can reach, or a Dask frame. "
            "Convert the table, or leave out the scheduler."
        )
    with _opening(file := TableFile(file.path.absolute())):
        tasks = shares(file)
    return ClusterParts(client, client.map(read_share, tasks, pure=False))


def _of_dask(frame: Any, client: Client) -> Parts:
    from dask.delayed import delayed

    tables = [delayed(read_frame)(partition) for partition in frame.to_delayed()]
    if client is None:
        return Parts(coalesced(table.compute() for table in tables))
    return ClusterParts(client, with_workers(client).compute(tables))


def read_frame(frame: Any) -> RawTable:
    """A pandas, Polars or Arrow frame. A dtype chooses how fast a column is read, never how."""
    library: Library
    if isinstance(frame, pa.Table | pa.RecordBatch):
        frame = frame.select(data_positions(frame.schema))
        library, labels, columns = "arrow", frame.schema.names, map(from_arrow, frame.columns)
    elif _is_frame_of("pandas", frame):
        series = (each for _, each in frame.items())
        library, labels, columns = "pandas", frame.columns, map(_from_pandas, series)
    elif _is_frame_of("polars", frame):
        library, labels, columns = "polars", frame.columns, map(_from_polars, frame.iter_columns())
    else:
        raise InputError(
            f"Cannot read a table from an object of type {type(frame).__name__}. Give the path of "
            "a file, a pandas or Polars DataFrame, or an Arrow Table."
        )
    names = checked_names(labels)
    with warnings.catch_warnings(action="ignore"):
        return RawTable(names, dict(zip(names, columns, strict=True)), library=library)


def _is_frame_of(library: str, frame: object) -> bool:
    """Whoever holds a library's frame has imported the library already."""
    module = sys.modules.get(library)
    return module is not None and isinstance(frame, module.DataFrame)


def _from_pandas(series: Any) -> pa.DictionaryArray:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = series.cat.codes.to_numpy()
        return compacted(_from_pandas(dtype.categories).take(pa.array(codes, mask=codes < 0)))
    if dtype.kind in "biufM" or isinstance(dtype, pd.StringDtype | pd.ArrowDtype):
        with suppress(pa.ArrowException, TypeError, ValueError):  # Arrow lacks some dtypes
            return from_arrow(pa.array(series.array))
    return from_objects(series.to_numpy(dtype=object).tolist())


def _from_polars(series: Any) -> pa.DictionaryArray:
    if not series.dtype.is_object():
        with suppress(pa.ArrowException):  # Arrow lacks 128-bit integers
            return from_arrow(series.to_arrow())
    return from_objects(series.to_list())
