"""The hash chain. Each record's hash covers its fields and the hash before it."""

import hashlib
import json
import math
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple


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
        fields = [previous, self.position, self.time, self.account, self.kind, self.details]
        # `default`, because an edited SQLite cell can hold bytes.
        text = json.dumps(fields, separators=(",", ":"), default=repr)
        return hashlib.sha256(text.encode()).hexdigest()


@dataclass(frozen=True)
class Verification:
    """`head` is the last entry's hash. Kept elsewhere, it exposes a rewritten ledger."""

    problems: list[str]
    entries: int
    head: str

    @property
    def ok(self) -> bool:
        return not self.problems


@dataclass
class Chain:
    records: list[Record] = field(default_factory=list)
    stored_head: Head | None = field(default_factory=Head)

    @property
    def tip(self) -> Head:
        return Head(len(self.records), self.records[-1].hash) if self.records else Head()

    def append(self, account: str, kind: str, **details: Any) -> Record:
        # No time of day: beside an output file's, it would show how long a fit took.
        time = datetime.now(UTC).date().isoformat()
        text = json.dumps(spell_infinities(details), sort_keys=True, allow_nan=False)
        record = Record(self.tip.length + 1, time, account, kind, text)
        self.records.append(replace(record, hash=record.hash_after(self.tip.hash)))
        self.stored_head = self.tip
        return self.records[-1]

    def verify(self) -> Verification:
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
    """JSON has no infinity, so write "inf", which `float` reads back."""
    return {key: "inf" if value == math.inf else value for key, value in fields.items()}
