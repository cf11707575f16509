"""What a ledger needs on a PostgreSQL server that it does not need in a file."""

import os

import sqlalchemy as sql

from accounting.ledger.errors import LedgerError
from accounting.ledger.location import Location

LOCK = int.from_bytes(b"dpsynth")

# The URL may override each. Left alone, libpq waits for hours on a host that has vanished.
_TIMEOUTS = {
    "connect_timeout": "10",
    "keepalives_idle": "15",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
_REMEDIES = {  # by SQLSTATE
    "55P03": "Another process has held the ledger's lock for too long. Try again once it ends.",
    "42501": (
        "This role needs SELECT and INSERT on ledger_entries and SELECT and UPDATE on ledger_head, "
        "or CREATE on the schema to start a ledger. Ask the database's owner to grant them."
    ),
    "25006": "This server is read-only. Point --ledger or DPSYNTH_LEDGER at the primary.",
}


def engine(url: sql.URL) -> sql.Engine:
    defaults = _TIMEOUTS | {"application_name": "dpsynth"}
    if "PGCONNECT_TIMEOUT" in os.environ:
        del defaults["connect_timeout"]
    try:
        return sql.create_engine(
            url.update_query_dict({k: v for k, v in defaults.items() if k not in url.query}),
            poolclass=sql.NullPool,
            # A stricter level would take its snapshot before the lock is granted.
            isolation_level="READ COMMITTED",
            # Prepared statements do not survive a pooler such as PgBouncer.
            connect_args={"client_encoding": "utf8", "prepare_threshold": None},
        )
    except ImportError:
        raise LedgerError(
            "A ledger on PostgreSQL needs the driver psycopg. Install the postgresql extra: "
            "pip install 'dpsynth[postgresql]'."
        ) from None


def lock(connection: sql.Connection, exclusive: bool, wait_seconds: float) -> None:
    """Hold the ledger's lock until the transaction ends."""
    wait = round(wait_seconds * 1000)
    for statement in (
        f"SET LOCAL lock_timeout = {wait}",
        # A suspended client would otherwise keep the whole team waiting.
        f"SET LOCAL idle_in_transaction_session_timeout = {5 * wait}",
        # A crash must not forget a charge whose output has been written.
        "SELECT set_config('synchronous_commit', 'on', true) "
        "WHERE current_setting('synchronous_commit') = 'off'",
        f"SELECT pg_advisory_xact_lock{'' if exclusive else '_shared'}({LOCK})",
    ):
        connection.exec_driver_sql(statement)


def refuse_second_ledger(connection: sql.Connection, location: Location, table: str) -> None:
    """Roles can have different search paths, and would then each get a budget of their own."""
    if "search_path" in str(location.url.query.get("options")):
        return
    query = sql.text("SELECT min(schemaname::text) FROM pg_tables WHERE tablename = :table")
    if schema := connection.scalar(query, {"table": table}):
        raise LedgerError(
            f"The database at {location} has a ledger in the schema {schema!r}, which this role "
            f"does not search. Add ?options=-csearch_path%3D{schema} to the URL, and have USAGE "
            "on that schema granted."
        )


def remedy(error: Exception) -> str:
    if getattr(error, "connection_invalidated", False):
        return (
            "The connection was lost, so the entry, if any, was stored whole or not at all. Once "
            "the server is running again, check `dpsynth budget show` and retry."
        )
    return _REMEDIES.get(
        getattr(getattr(error, "orig", None), "sqlstate", ""),
        "Check that the server is running, has this database and accepts these credentials.",
    )
