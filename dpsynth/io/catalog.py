"""What is public about a database: its URL, its tables and their columns' types."""

import datetime
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import sqlalchemy as sql
from sqlalchemy import exc

from dpsynth.errors import InputError

_STORED = {
    bool: pa.bool_(),
    int: pa.int64(),
    str: pa.string(),
    datetime.date: pa.date32(),
    datetime.time: pa.time64("us"),
}
_MOST_DIGITS = 76  # of an Arrow decimal
# SQLite takes any word for a type, and keeps whatever it is given: text in a UUID or POINT column,
# seconds since 1970 in a DATETIME, 1000 in a DECIMAL(2). Only these names say what the cells are.
_SQLITE_TYPES = re.compile(
    r"((TINY|SMALL|BIG)?INT(EGER)?|REAL|FLOAT|DOUBLE|BOOL(EAN)?)\b|.*(CHAR|CLOB|TEXT)", re.I
)
_ENCODING_ERRORS = ("CharacterNotInRepertoire", "UntranslatableCharacter", "UnicodeDecodeError")


def database_url(location: str) -> sql.URL:
    """The URL, checked and with its driver chosen. No error quotes it: it may hold a password."""
    try:
        url = sql.make_url(location)
    except (exc.SQLAlchemyError, ValueError):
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


def failure(url: sql.URL, name: str, cause: type, is_reading: bool) -> InputError:
    """The error for an exception of class `cause`, in connecting or else in reading the table."""
    shown = url.set(query={}).render_as_string(hide_password=True)
    if issubclass(cause, exc.NoSuchTableError):
        return InputError(f"{shown} has no table {name!r}. Check its name and case.")
    if issubclass(cause, ImportError | exc.NoSuchModuleError):
        remedy = "dpsynth's postgresql extra" if "postgres" in url.drivername else "one"
        return InputError(f"There is no driver for {url.drivername}. Install {remedy}.")
    check = "that you may read it" if is_reading else "that the server runs, and the credentials"
    if cause.__name__ in _ENCODING_ERRORS:
        check = "its text's encoding, and name that in the URL, as in ?client_encoding=win1252"
    return InputError(f"Cannot read {name!r} at {shown} ({cause.__name__}). Check {check}.")


def reflect(connection: sql.Connection, name: str) -> sql.Table:
    """The table or view called `name`, or `schema.name`."""
    schema, _, bare = name.rpartition(".")
    inspector = sql.inspect(connection)
    if schema not in inspector.get_schema_names() or inspector.has_table(name):
        schema, bare = "", name
    with warnings.catch_warnings(action="ignore", category=exc.SAWarning):  # of unknown types
        return sql.Table(
            bare, sql.MetaData(), schema=schema or None, autoload_with=connection, resolve_fks=False
        )


def stored_types(connection: sql.Connection, table: sql.Table) -> list[pa.DataType | None]:
    """Each column's type as in a Parquet file, or None if it is to be read as a text file's."""
    untyped = set()
    if connection.dialect.name == "sqlite":
        pragma = "SELECT name, type FROM pragma_table_xinfo(?)"
        declared = connection.exec_driver_sql(pragma, (table.name,))
        untyped = {name for name, kind in declared if not _SQLITE_TYPES.match(kind)}
    return [None if each.name in untyped else _stored_type(each.type) for each in table.columns]


def _stored_type(kind: sql.types.TypeEngine[Any]) -> pa.DataType | None:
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
