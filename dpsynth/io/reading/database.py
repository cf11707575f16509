"""A table or view in an SQL database, streamed. Its columns' types are public."""

from collections.abc import Generator, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sql
from sqlalchemy import exc

from dpsynth.errors import InputError
from dpsynth.io import catalog, limits
from dpsynth.io.parts import RawTable, compacted
from dpsynth.io.reading.checks import checked_names
from dpsynth.io.reading.spelling import from_objects


def read_database(location: str, name: str) -> Generator[RawTable, None, None]:
    """The columns alone, then each batch of rows. `name` is a table's, or `schema.table`."""
    url = catalog.database_url(location)
    is_reading = False
    try:
        with sql.create_engine(url, poolclass=sql.NullPool).connect() as connection:
            table = catalog.reflect(connection, name)
            _accept_any_cell(connection)
            is_reading = True
            yield from _batches(connection, table)
    except InputError:
        raise
    except (exc.SQLAlchemyError, ImportError, ValueError, OverflowError) as error:
        # A driver's own words may quote the password or, once rows are coming, a cell.
        cause = type(error.orig if isinstance(error, exc.DBAPIError) else error)
        raise catalog.failure(url, name, cause, is_reading) from None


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


def _batches(connection: sql.Connection, table: sql.Table) -> Iterator[RawTable]:
    names = checked_names(column.name for column in table.columns)
    kinds = zip(names, catalog.stored_types(connection, table), strict=True)
    stored = {name: kind for name, kind in kinds if kind is not None}
    # Untyped, so that each cell comes as it is stored, and no one's can fail a conversion.
    query = sql.select(*(sql.type_coerce(column, sql.types.NullType) for column in table.columns))
    options = {"yield_per": limits.DATABASE_BATCH_CELLS // len(names)}
    yield RawTable.empty(names, stored)
    for rows in connection.execute(query, execution_options=options).partitions():
        cells = map(from_objects, zip(*rows, strict=True))
        named = zip(names, cells, strict=True)
        yield RawTable(names, {name: _respelled(c, stored.get(name)) for name, c in named}, stored)


def _respelled(cells: pa.DictionaryArray, kind: pa.DataType | None) -> pa.DictionaryArray:
    """SQLite keeps a boolean as 0 or 1."""
    if kind != pa.bool_():
        return cells
    texts = pc.replace_substring_regex(cells.dictionary, "^0$", "false")
    texts = pc.replace_substring_regex(texts, "^1$", "true")
    return compacted(texts.dictionary_encode().take(cells.indices))
