"""Where a ledger lives, a file or a PostgreSQL server, and how to reach it and lock it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sql
from platformdirs import user_data_path
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

_REMEDY = "Give a file path, or a URL such as postgresql://user@host/database."
# A URL short of a slash, or libpq's keywords. Taken for a file, it would open a fresh budget.
_MEANT_FOR_A_SERVER = re.compile(
    r"^\s*postgres(ql)?(\+\w+)?(:|//)|(^|[\s;])(host|dbname|service|password)\s*=.*[\s;]\w+\s*="
    r"|^\s*(dbname|service|password)\s*=",
    re.IGNORECASE,
)
LOCK = int.from_bytes(b"dpsynth")
# The URL may override each. Left alone, libpq waits for hours on a host that has vanished.
TIMEOUTS = {
    "connect_timeout": "10",
    "keepalives_idle": "15",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
_SERVER_REMEDIES = {  # by SQLSTATE
    "55P03": "Another process has held the ledger's lock for too long. Try again once it ends.",
    "42501": (
        "This role needs SELECT and INSERT on ledger_entries and SELECT and UPDATE on ledger_head, "
        "or CREATE on the schema to start a ledger. Ask the database's owner to grant them."
    ),
    "25006": "This server is read-only. Point --ledger or DPSYNTH_LEDGER at the primary.",
}


class LedgerError(Exception):
    """A bad request, or a ledger that cannot be used. The message names a remedy."""


@dataclass(frozen=True, repr=False)
class Location:
    """A ledger's database. It prints without its password."""

    url: sql.URL
    named: bool = True
    """False for the default, which is missing until its first entry."""

    @classmethod
    def parse(cls, location: str | Path | None) -> "Location":
        """The location that a path or URL gives; for None, $DPSYNTH_LEDGER or the default."""
        given = os.environ.get("DPSYNTH_LEDGER") if location is None else location
        if given is None:
            default = user_data_path("dpsynth", appauthor=False) / "ledger.sqlite"
            return cls._of_file(str(default), named=False)
        if not (text := str(given)).strip():
            source = "DPSYNTH_LEDGER" if location is None else "--ledger"
            raise LedgerError(
                f"{source} is empty, as a secret or variable that is not set would leave it. "
                f"{_REMEDY} For the ledger in your data folder, leave {source} out altogether."
            )
        if "://" not in text:
            if _MEANT_FOR_A_SERVER.search(text):
                raise LedgerError(f"The ledger's URL cannot be read. {_REMEDY}")
            return cls._of_file(text)
        try:
            url = sql.make_url(text.strip())
        except (ArgumentError, ValueError):
            raise LedgerError(f"The ledger's URL cannot be read. {_REMEDY}") from None
        backend = url.get_backend_name().lower()
        if backend == "sqlite":
            return cls._of_file(url.database)
        if backend not in ("postgresql", "postgres"):
            raise LedgerError(f"A ledger needs SQLite or PostgreSQL, not {backend}. {_REMEDY}")
        # At a NUL libpq would drop the rest, and fall back on its default host and database.
        if "%00" in text or not text.strip().isprintable():
            raise LedgerError(f"The ledger's URL holds an unprintable character. {_REMEDY}")
        # The rest of a password would be taken for the host, and shown.
        if text.count("@") > 1 or re.search(r"\?.*=.*@", text):
            raise LedgerError(
                "The ledger's URL has an @ that is not the one before its host. Write it as %40."
            )
        # Whichever driver it names: the store's timeouts are psycopg's.
        return cls(url.set(drivername="postgresql+psycopg"))

    @classmethod
    def _of_file(cls, path: str | None, named: bool = True) -> "Location":
        if not path or path == ":memory:":
            raise LedgerError(f"A ledger in memory would forget what was spent. {_REMEDY}")
        absolute = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (Path's can raise)
        return cls(sql.URL.create("sqlite", database=str(absolute)), named)

    @property
    def file(self) -> Path | None:
        """The SQLite file, or None for a server."""
        return Path(str(self.url.database)) if self.url.drivername == "sqlite" else None

    @contextmanager
    def explaining_failures(self, action: str) -> Iterator[None]:
        """Turn a failure of the database into a `LedgerError`: "Cannot `action` the ledger"."""
        try:
            yield
        except (SQLAlchemyError, OSError) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            if getattr(cause, "sqlite_errorname", None) == "SQLITE_NOTADB":
                raise self.not_a_ledger() from None
            reason = self.redact(str(cause)).partition("\n")[0].rstrip(".")
            # Not chained: a driver's own exception may quote the password.
            raise LedgerError(
                f"Cannot {action} the ledger at {self}: {reason}. {self._remedy(error)}"
            ) from None

    def not_a_ledger(self) -> LedgerError:
        """The error for a file that holds something else."""
        return LedgerError(
            f"{self} is not a dpsynth ledger. Point --ledger or DPSYNTH_LEDGER at a ledger, or at "
            "a new file."
        )

    def redact(self, message: str) -> str:
        """A driver's `message`, without any password that the URL holds."""
        query = self.url.normalized_query
        in_query = [value for key in query if "password" in key.lower() for value in query[key]]
        if in_query:  # what follows a bare & in a password is taken for another option
            message = re.sub(r'(connection option) ".*"', r"\1 (write & as %26)", message)
        for password in sorted(filter(None, (self.url.password, *in_query)), key=len, reverse=True):
            message = message.replace(password, "***")
        return message

    def refuse_second_ledger(self, connection: sql.Connection, table: str) -> None:
        """Refuse to start a ledger if one exists outside this role's search path."""
        if "search_path" in str(self.url.query.get("options")):
            return
        query = sql.text("SELECT min(schemaname::text) FROM pg_tables WHERE tablename = :table")
        if schema := connection.scalar(query, {"table": table}):
            raise LedgerError(
                f"The database at {self} has a ledger in the schema {schema!r}, which this role "
                f"does not search. Add ?options=-csearch_path%3D{schema} to the URL, and have "
                "USAGE on that schema granted."
            )

    def _remedy(self, error: Exception) -> str:
        """What the operator can do about a failure of the database."""
        if self.file:
            return (
                "Check that it is an undamaged file that you may write, in a folder that you may "
                "write, or choose another with --ledger or DPSYNTH_LEDGER."
            )
        if getattr(error, "connection_invalidated", False):
            return (
                "The connection was lost, so the entry, if any, was stored whole or not at all. "
                "Once the server is running again, check `dpsynth budget show` and retry."
            )
        return _SERVER_REMEDIES.get(
            getattr(getattr(error, "orig", None), "sqlstate", ""),
            "Check that the server is running, has this database and accepts these credentials.",
        )

    def __str__(self) -> str:
        plain = self.url.set(drivername="postgresql", query={})
        return str(self.file or plain.render_as_string(hide_password=True))


def server_engine(url: sql.URL) -> sql.Engine:
    """An engine for a PostgreSQL ledger, with timeouts that the URL may override."""
    defaults = TIMEOUTS | {"application_name": "dpsynth"}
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


def lock_server(connection: sql.Connection, exclusive: bool, wait_seconds: float) -> None:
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
