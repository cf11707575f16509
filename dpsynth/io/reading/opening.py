"""Opens any source as parts. All of it is read and checked here, before a fit is charged."""

import os
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from dpsynth.errors import InputError
from dpsynth.io.cluster import Client, ClusterParts, with_workers
from dpsynth.io.parts import Parts, coalesced
from dpsynth.io.reading import read_header, read_table
from dpsynth.io.reading.decoding import check_encoding
from dpsynth.io.reading.sources import is_parquet, parquet_shares, read_batches, read_share


def is_url(source: object) -> bool:
    return isinstance(source, str) and "://" in source


def open_parts(
    source: Any,
    expected: Collection[str] = (),
    table: str | None = None,
    client: Client = None,
    encoding: str | None = None,
) -> Parts:
    """`source` is a file, a folder of Parquet files, a database's URL, or a frame.

    `encoding` is that of a text file. Other sources store their own.
    """
    check_encoding(encoding)
    _check_pair(source, table)
    frames = sys.modules.get("dask.dataframe")
    if frames and isinstance(source, frames.DataFrame):
        return _of_dask(source, client or _default_client())
    is_path = isinstance(source, str | os.PathLike) and table is None
    if client is not None:
        if not (is_path and is_parquet(Path(source))):
            raise InputError(
                "A cluster reads Parquet files that its workers can reach, or a Dask frame. "
                "Convert the table, or leave out the scheduler."
            )
        shares = parquet_shares(Path(source).absolute())
        return ClusterParts(client, client.map(read_share, shares, pure=False))
    if table is not None:
        from dpsynth.io.reading.database import read_database

        return Parts(coalesced(read_database(source, table)))
    return Parts(
        coalesced(read_batches(Path(source), expected, encoding))
        if is_path
        else [read_table(source)]
    )


def column_names(
    source: str, table: str | None = None, encoding: str | None = None
) -> tuple[str, ...]:
    """The names of a file's or a database table's columns."""
    _check_pair(source, table)
    if table is None:
        return read_header(source, encoding)
    from dpsynth.io.reading.database import read_names

    return read_names(source, table)


def _check_pair(source: object, table: str | None) -> None:
    if is_url(source) != (table is not None):
        raise InputError("A database's URL and --table go together. Give both, or neither.")


def _default_client() -> Client:
    """The caller's own, if they have started one."""
    try:
        return sys.modules["distributed"].default_client()
    except (KeyError, ValueError):
        return None


def _of_dask(frame: Any, client: Client) -> Parts:
    from dask.delayed import delayed

    tables = [delayed(read_table)(partition) for partition in frame.to_delayed()]
    if client is None:
        return Parts(coalesced(table.compute() for table in tables))
    return ClusterParts(client, with_workers(client).compute(tables))
