"""Where a ledger lives, and how to speak of it without showing a password."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_data_path
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from accounting.ledger.errors import LedgerError

_REMEDY = "Give a file path, or a URL such as postgresql://user@host/database."
# A URL short of a slash, or libpq's keywords. Taken for a file, it would open a fresh budget.
_MEANT_FOR_A_SERVER = re.compile(
    r"^\s*postgres(ql)?(\+\w+)?(:|//)|(^|[\s;])(host|dbname|service|password)\s*=.*[\s;]\w+\s*="
    r"|^\s*(dbname|service|password)\s*=",
    re.IGNORECASE,
)


@dataclass(frozen=True, repr=False)
class Location:
    url: URL
    named: bool = True
    """False for the default, which is missing until its first entry."""

    @classmethod
    def parse(cls, location: str | Path | None) -> "Location":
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
            url = make_url(text.strip())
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
        return cls(URL.create("sqlite", database=str(absolute)), named)

    @property
    def file(self) -> Path | None:
        return Path(str(self.url.database)) if self.url.drivername == "sqlite" else None

    def redact(self, message: str) -> str:
        """A driver's `message`, without any password that the URL holds."""
        query = self.url.normalized_query
        in_query = [value for key in query if "password" in key.lower() for value in query[key]]
        if in_query:  # what follows a bare & in a password is taken for another option
            message = re.sub(r'(connection option) ".*"', r"\1 (write & as %26)", message)
        for password in sorted(filter(None, (self.url.password, *in_query)), key=len, reverse=True):
            message = message.replace(password, "***")
        return message

    def __str__(self) -> str:
        plain = self.url.set(drivername="postgresql", query={})
        return str(self.file or plain.render_as_string(hide_password=True))
