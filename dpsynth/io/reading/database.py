"""A table or view in an SQL database, streamed. Its columns' types are public."""

import datetime
import re
import warnings
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sql
from sqlalchemy.exc import (
    DBAPIError,
    NoSuchModuleError,
    NoSuchTableError,
    SAWarning,
    SQLAlchemyError,
)

from dpsynth.errors import InputError
from dpsynth.io.reading import columns
from dpsynth.io.reading.raw import RawTable, checked_names, trim_name

_BATCH_CELLS = 1_000_000
_STORED = {
    bool: pa.bool_(),
    int: pa.int64(),
    str: pa.string(),
    datetime.date: pa.date32(),
    datetime.time: pa.time64("us"),
}
_MOST_DIGITS = 76
# SQLite takes any word for a type, and keeps whatever it is given: text in a UUID or POINT column,
# seconds since 1970 in a DATETIME, 1000 in a DECIMAL(2). Only these names say what the cells are.
_SQLITE_TYPES = re.compile(
    r"((TINY|SMALL|BIG)?INT(EGER)?|REAL|FLOAT|DOUBLE|BOOL(EAN)?)\b|.*(CHAR|CLOB|TEXT)", re.I
)


def read_database(location: str, name: str) -> Generator[RawTable, None, None]:
    """`name` is a table's, or `schema.table`."""
    url = _url(location)
    shown = url.set(query={}).render_as_string(hide_password=True)
    check = "that the server runs, and the credentials"
    try:
        with sql.create_engine(url, poolclass=sql.NullPool).connect() as connection:
            table = _reflect(connection, name)
            _accept_any_cell(connection)
            check = "that you may read it"
            yield from _batches(connection, table)
    except InputError:
        raise
    except NoSuchTableError:
        raise InputError(f"{shown} has no table {name!r}. Check its name and case.") from None
    except (ImportError, NoSuchModuleError):
        remedy = "dpsynth's postgresql extra" if "postgres" in url.drivername else "one"
        raise InputError(f"There is no driver for {url.drivername}. Install {remedy}.") from None
    except (SQLAlchemyError, ValueError, OverflowError) as error:
        # A driver's own words may quote the password or, once rows are coming, a cell.
        cause = type(error.orig if isinstance(error, DBAPIError) else error).__name__
        if cause in ("CharacterNotInRepertoire", "UntranslatableCharacter", "UnicodeDecodeError"):
            check = "its text's encoding, and name that in the URL, as in ?client_encoding=win1252"
        raise InputError(f"Cannot read {name!r} at {shown} ({cause}). Check {check}.") from None


def read_names(location: str, name: str) -> tuple[str, ...]:
    """The first batch has no rows, and comes before any is asked for."""
    with closing(read_database(location, name)) as batches:
        return next(batches).names


def sqlite_file(location: str) -> Path | None:
    url = _url(location)
    return Path(url.database or "") if url.get_backend_name() == "sqlite" else None


def _url(location: str) -> sql.URL:
    try:
        url = sql.make_url(location)
    except (SQLAlchemyError, ValueError):
        url = None
    if url is None or (url.username and location.count("@") > 1) or "\0" in (url.password or ""):
        raise InputError(
            "The database's URL cannot be read. Write it like postgresql://user@host/database, "
            "with any @ in the password as %40."
        )
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    if url.drivername.startswith("postgresql+psycopg"):
        return url.set(query={"client_encoding": "utf8", **url.query})  # or SQL_ASCII gives bytes
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
        raise InputError(f"There is no database at {url.database}. Check the path.")
    return url


def _reflect(connection: sql.Connection, name: str) -> sql.Table:
    schema, _, bare = name.rpartition(".")
    inspector = sql.inspect(connection)
    if schema not in inspector.get_schema_names() or inspector.has_table(name):
        schema, bare = "", name
    with warnings.catch_warnings(action="ignore", category=SAWarning):  # of types it does not know
        return sql.Table(
            bare, sql.MetaData(), schema=schema or None, autoload_with=connection, resolve_fks=False
        )


def _accept_any_cell(connection: sql.Connection) -> None:
    """Drivers fail on what Python cannot hold, such as a date of `infinity`, or a stray byte."""
    driver: Any = connection.connection.driver_connection
    if connection.dialect.driver == "pysqlite":
        driver.text_factory = lambda data: data.decode(errors="backslashreplace")
    elif connection.dialect.driver == "psycopg":
        # A moment is then spelled alike whatever the zone of the server or of this machine.
        connection.exec_driver_sql("SET TIME ZONE 'UTC'")
        for name in ("date", "time", "timetz", "timestamp", "timestamptz", "interval"):
            oid = driver.adapters.types[name].oid
            driver.adapters.register_loader(oid, _lenient(driver.adapters.get_loader(oid, 0)))
        as_text = driver.adapters.get_loader(driver.adapters.types["text"].oid, 0)
        for name in ("json", "jsonb"):
            driver.adapters.register_loader(name, as_text)


def _lenient(strict: Any) -> type:
    from psycopg import DataError
    from psycopg.adapt import Loader

    class Lenient(Loader):
        def __init__(self, *arguments: Any) -> None:
            super().__init__(*arguments)
            self._load = strict(*arguments).load

        def load(self, data: Any) -> Any:
            try:
                return self._load(data)
            except (DataError, OverflowError):
                return None

    return Lenient


def _stored_type(kind: sql.types.TypeEngine[Any]) -> pa.DataType | None:
    """None for a type that has no like in a Parquet file, and is read as a text file would be."""
    if isinstance(kind, sql.DateTime):
        return pa.timestamp("us", "UTC" if kind.timezone else None)
    if isinstance(kind, sql.Float):
        return pa.float64()
    if isinstance(kind, sql.Numeric):
        digits, places = kind.precision or 0, kind.scale or 0
        if not (0 < digits <= _MOST_DIGITS and 0 <= places <= digits):
            return pa.float64()
        return (pa.decimal128 if digits <= 38 else pa.decimal256)(digits, places)
    with suppress(NotImplementedError):
        return _STORED.get(kind.python_type)
    return None


def _batches(connection: sql.Connection, table: sql.Table) -> Iterator[RawTable]:
    names = checked_names(column.name for column in table.columns)
    kinds = zip(names, (_stored_type(column.type) for column in table.columns), strict=True)
    stored = {name: kind for name, kind in kinds if kind is not None}
    if connection.dialect.name == "sqlite":
        pragma = "SELECT name, type FROM pragma_table_xinfo(?)"
        for name, declared in connection.exec_driver_sql(pragma, (table.name,)):
            if not _SQLITE_TYPES.match(declared):
                stored.pop(trim_name(name), None)
    # Untyped, so that each cell comes as it is stored, and no one's can fail a conversion.
    query = sql.select(*(sql.type_coerce(column, sql.types.NullType) for column in table.columns))
    options = {"yield_per": _BATCH_CELLS // len(names)}
    yield RawTable(names, {name: columns.from_objects([]) for name in names}, stored)
    for rows in connection.execute(query, execution_options=options).partitions():
        cells = map(columns.from_objects, zip(*rows, strict=True))
        named = zip(names, cells, strict=True)
        yield RawTable(names, {name: _respelled(c, stored.get(name)) for name, c in named}, stored)


def _respelled(cells: pa.DictionaryArray, kind: pa.DataType | None) -> pa.DictionaryArray:
    """SQLite keeps a boolean as 0 or 1."""
    if kind != pa.bool_():
        return cells
    texts = pc.replace_substring_regex(cells.dictionary, "^0$", "false")
    texts = pc.replace_substring_regex(texts, "^1$", "true")
    return columns.take(texts.dictionary_encode(), cells.indices)
