"""A table or view in an SQL database, streamed. Its columns' types are public."""

import datetime
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import sqlalchemy as sql
from sqlalchemy.exc import DBAPIError, NoSuchModuleError, NoSuchTableError, SQLAlchemyError

from dpsynth.errors import InputError
from dpsynth.tables.reading import columns
from dpsynth.tables.reading.raw import RawTable, checked_names

_BATCH_CELLS = 1_000_000
_STORED = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    datetime.date: pa.date32(),
    datetime.time: pa.time64("us"),
}


def read_database(location: str, name: str) -> Iterator[RawTable]:
    """`name` is a table's, or `schema.table`."""
    url = _url(location)
    shown = url.set(query={}).render_as_string(hide_password=True)
    is_reading = False
    try:
        with sql.create_engine(url, poolclass=sql.NullPool).connect() as connection:
            table = _reflect(connection, name)
            is_reading = True
            yield from _batches(connection, table)
    except NoSuchTableError:
        raise InputError(f"{shown} has no table {name!r}. Check its name and case.") from None
    except (ImportError, NoSuchModuleError):
        remedy = "dpsynth's postgresql extra" if "postgres" in url.drivername else "one"
        raise InputError(f"There is no driver for {url.drivername}. Install {remedy}.") from None
    except (SQLAlchemyError, ValueError, OverflowError) as error:
        # A driver's own words may quote the password or, once rows are coming, a cell.
        cause = type(error.orig if isinstance(error, DBAPIError) else error).__name__
        check = (
            "that you may read it" if is_reading else "that the server runs, and the credentials"
        )
        raise InputError(f"Cannot read {name!r} at {shown} ({cause}). Check {check}.") from None


def _url(location: str) -> sql.URL:
    try:
        url = sql.make_url(location)
    except (SQLAlchemyError, ValueError):
        url = None
    if url is None or location.count("@") > 1 or "\0" in (url.password or ""):
        raise InputError(
            "The database's URL cannot be read. Write it like postgresql://user@host/database, "
            "with any @ in the password as %40."
        )
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
        raise InputError(f"There is no database at {url.database}. Check the path.")
    return url


def _reflect(connection: sql.Connection, name: str) -> sql.Table:
    schema, _, bare = name.rpartition(".")
    inspector = sql.inspect(connection)
    if schema not in inspector.get_schema_names() or inspector.has_table(name):
        schema, bare = "", name
    return sql.Table(
        bare, sql.MetaData(), schema=schema or None, autoload_with=connection, resolve_fks=False
    )


def _batches(connection: sql.Connection, table: sql.Table) -> Iterator[RawTable]:
    names = checked_names(column.name for column in table.columns)
    stored = {}
    for name, column in zip(names, table.columns, strict=True):
        with suppress(NotImplementedError, KeyError):
            stored[name] = _STORED[column.type.python_type]
    # Untyped, so that each cell comes as it is stored, and no one's can fail a conversion.
    query = sql.select(*(sql.type_coerce(column, sql.types.NullType) for column in table.columns))
    options = {"yield_per": _BATCH_CELLS // len(names)}
    yield RawTable(names, {name: columns.from_objects([]) for name in names}, stored)
    for rows in connection.execute(query, execution_options=options).partitions():
        cells = map(columns.from_objects, zip(*rows, strict=True))
        yield RawTable(names, dict(zip(names, cells, strict=True)), stored)
