"""The ledger's entries: a hash chain in a database, which one writer at a time may extend."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sql

from accounting.location import LedgerError, Location, lock_server, server_engine

T = TypeVar("T")
SCHEMA_VERSION = 2
"""Version 1 has the same tables, and no merges or mixed units. The next write renumbers it."""
LOCK_WAIT_SECONDS = 60
"""How long to wait for another writer, before giving up with an error."""
_SCHEMA = sql.MetaData()
_HEAD = sql.Table(
    "ledger_head",
    _SCHEMA,
    sql.Column("schema_version", sql.Integer, nullable=False),
    sql.Column("length", sql.Integer, nullable=False),
    sql.Column("hash", sql.Text, nullable=False),
)
_ENTRIES = sql.Table(
    "ledger_entries",
    _SCHEMA,
    sql.Column("position", sql.Integer, primary_key=True, autoincrement=False),
    sql.Column("time", sql.Text, nullable=False),
    sql.Column("account", sql.Text, nullable=False),
    sql.Column("kind", sql.Text, nullable=False),
    sql.Column("details", sql.Text, nullable=False),
    sql.Column("hash", sql.Text, nullable=False),
)


class Head(NamedTuple):
    """Where a chain ends. It is stored apart from the records, to expose a cut tail."""

    length: int = 0
    hash: str = "0" * 64


@dataclass(frozen=True)
class Record:
    """An entry as it is stored. `details` is JSON text, so a new kind needs no new columns."""

    position: int
    time: str
    account: str
    kind: str
    details: str
    hash: str = ""

    def hash_after(self, previous: str) -> str:
        """This record's hash, given that of the one before it."""
        fields = [previous, self.position, self.time, self.account, self.kind, self.details]
        # `default`, because an edited SQLite cell can hold bytes.
        text = json.dumps(fields, separators=(",", ":"), default=repr)
        return hashlib.sha256(text.encode()).hexdigest()


@dataclass(frozen=True)
class Verification:
    """The problems found in a chain, its length, and `head`, its last entry's hash."""

    problems: list[str]
    entries: int
    head: str

    @property
    def ok(self) -> bool:
        """Whether no problem was found."""
        return not self.problems


@dataclass
class Chain:
    """All records in order, and the head that was stored with them."""

    records: list[Record] = field(default_factory=list)
    stored_head: Head | None = field(default_factory=Head)

    @property
    def tip(self) -> Head:
        """The head that the records themselves give."""
        return Head(len(self.records), self.records[-1].hash) if self.records else Head()

    def append(self, account: str, kind: str, **details: Any) -> Record:
        """Add a record with today's date and its hash, and return it."""
        # No time of day: beside an output file's, it would show how long a fit took.
        time = datetime.now(UTC).date().isoformat()
        text = json.dumps(spell_infinities(details), sort_keys=True, allow_nan=False)
        record = Record(self.tip.length + 1, time, account, kind, text)
        self.records.append(replace(record, hash=record.hash_after(self.tip.hash)))
        self.stored_head = self.tip
        return self.records[-1]

    def verify(self) -> Verification:
        """Check every position and hash, and the stored head."""
        problems = []
        previous = Head()
        for record in self.records:
            if record.position != previous.length + 1:
                problems.append(f"Entry {previous.length + 1} is missing.")
            elif record.hash != record.hash_after(previous.hash):
                problems.append(f"Entry {record.position} was changed or moved.")
            previous = Head(record.position, record.hash)
        if self.stored_head is None:
            problems.append("The record of where the ledger ends is missing.")
        elif self.stored_head.length != self.tip.length:
            problems.append(
                f"The number of entries is {self.tip.length}, not {self.stored_head.length}."
            )
        elif self.stored_head != self.tip:
            problems.append("The last entry is not the one that the ledger ends with.")
        return Verification(problems, self.tip.length, str(self.tip.hash))


def spell_infinities(fields: dict[str, Any]) -> dict[str, Any]:
    """`fields` with each infinity as "inf", since JSON has none."""
    return {key: "inf" if value == math.inf else value for key, value in fields.items()}


class Store:
    """Reads and extends the chain at one location."""

    def __init__(self, location: Location) -> None:
        self.location = location

    def read(self) -> Chain:
        """The chain at one instant. A ledger that does not exist is empty, and is not created."""
        with self.location.explaining_failures("read"):
            if self.location.file and not self.location.file.exists():
                return Chain()
            with self._transaction(exclusive=False) as connection:
                return self._load(connection) if self._has_ledger(connection) else Chain()

    def extend(self, append: Callable[[Chain], T]) -> T:
        """Run `append` on the chain under the write lock, and store what it adds: all or none."""
        with self.location.explaining_failures("write to"):
            if self.location.file and not self.location.file.exists():
                append(Chain())  # a dry run, so that a refusal leaves not even an empty file
                self.location.file.parent.mkdir(parents=True, exist_ok=True)
            with self._transaction(exclusive=True) as connection:
                if not self._has_ledger(connection):
                    _SCHEMA.create_all(connection, checkfirst=False)
                    connection.execute(_HEAD.insert().values((SCHEMA_VERSION, *Head())))
                chain = self._load(connection)
                stored = len(chain.records)
                result = append(chain)
                for record in chain.records[stored:]:
                    connection.execute(_ENTRIES.insert().values(asdict(record)))
                head = {"schema_version": SCHEMA_VERSION, **chain.tip._asdict()}
                connection.execute(_HEAD.update().values(head))
                return result

    @contextmanager
    def _transaction(self, *, exclusive: bool) -> Iterator[sql.Connection]:
        """The lock comes before the first read, and needs no table, so it guards creation too."""
        if not self.location.file:
            with server_engine(self.location.url).begin() as connection:
                lock_server(connection, exclusive, LOCK_WAIT_SECONDS)
                yield connection
            return
        engine = sql.create_engine(
            self.location.url,
            poolclass=sql.NullPool,
            connect_args={"timeout": LOCK_WAIT_SECONDS, "isolation_level": None},
        )
        with engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if exclusive else "BEGIN")
            yield connection

    def _has_ledger(self, connection: sql.Connection) -> bool:
        tables = set(sql.inspect(connection).get_table_names())
        if tables & set(_SCHEMA.tables):
            return True
        if not self.location.file:
            self.location.refuse_second_ledger(connection, _HEAD.name)
        elif tables:  # a server's database may be shared; a file is not
            raise self.location.not_a_ledger()
        return False

    def _load(self, connection: sql.Connection) -> Chain:
        """A table that is gone loads as empty, so that verification can say what is missing."""
        has_table = sql.inspect(connection).has_table
        heads, rows = [], []
        if has_table(_HEAD.name):
            # The version is read alone, since a later one may have other columns.
            for version in connection.scalars(sql.select(_HEAD.c.schema_version)).all():
                if version not in (1, SCHEMA_VERSION):
                    raise LedgerError(
                        f"The ledger at {self.location} has format version {version}, and this "
                        f"dpsynth reads up to {SCHEMA_VERSION}. Upgrade dpsynth to use it."
                    )
            heads = list(connection.execute(sql.select(_HEAD.c.length, _HEAD.c.hash)))
        if has_table(_ENTRIES.name):
            rows = list(connection.execute(_ENTRIES.select().order_by(_ENTRIES.c.position)))
        return Chain([Record(*row) for row in rows], Head(*heads[0]) if len(heads) == 1 else None)
