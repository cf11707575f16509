"""Where a ledger lives, and how to speak of it without showing a password."""

import os
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_data_path
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from accounting.ledger.errors import LedgerError

_REMEDY = "Give a file path, or a URL such as postgresql+psycopg://user@host/database."


@dataclass(frozen=True, repr=False)
class Location:
    url: URL

    @classmethod
    def parse(cls, location: str | Path | None) -> "Location":
        default = user_data_path("dpsynth", appauthor=False) / "ledger.sqlite"
        text = str(location or os.environ.get("DPSYNTH_LEDGER") or default)
        if "://" not in text:
            return cls._of_file(text)
        try:
            url = make_url(text)
        except (ArgumentError, ValueError):
            raise LedgerError(f"The ledger's URL cannot be read. {_REMEDY}") from None
        backend = url.get_backend_name()
        if backend == "sqlite":
            return cls._of_file(url.database)
        if backend != "postgresql":
            raise LedgerError(f"A ledger needs SQLite or PostgreSQL, not {backend}. {_REMEDY}")
        if text.count("@") > 1:  # the rest of the password would be taken for the host, and shown
            raise LedgerError("The ledger's URL has more than one @. Write the others as %40.")
        return cls(url)

    @classmethod
    def _of_file(cls, path: str | None) -> "Location":
        if not path or path == ":memory:":
            raise LedgerError(f"A ledger in memory would forget what was spent. {_REMEDY}")
        absolute = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (Path's can raise)
        return cls(URL.create("sqlite", database=str(absolute)))

    @property
    def file(self) -> Path | None:
        return Path(str(self.url.database)) if self.url.drivername == "sqlite" else None

    def redact(self, message: str) -> str:
        """A driver's `message`, without any password that the URL holds."""
        in_query = self.url.normalized_query.get("password", ())
        for password in filter(None, (self.url.password, *in_query)):
            message = message.replace(password, "***")
        return message

    def __str__(self) -> str:
        return str(self.file or self.url.set(query={}).render_as_string(hide_password=True))
