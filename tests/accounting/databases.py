import sqlite3
from contextlib import closing


class File:
    """A SQLite file, with the methods of `tests.postgres.Database` that the ledger's tests use."""

    BYTES = "x'ff'"

    def __init__(self, path):
        self.location = path

    def execute(self, script):
        with closing(sqlite3.connect(self.location)) as database:
            database.executescript(script)

    def is_untouched(self):
        return not self.location.parent.exists()
