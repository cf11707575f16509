"""An account and its history, as the ledger reports them."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from accounting.ledger.balance import Balance
from accounting.ledger.chain import spell_infinities


@dataclass(frozen=True)
class Entry:
    """A "charge" with the fit's ε and δ, a "budget" with the new cap's, a "release" with its
    verdict, an "audit", which looked at real rows without noise, or a "merge" of another account.
    `time` is an ISO 8601 date.
    """

    time: str
    kind: str
    epsilon: float | None
    delta: float | None
    method: str | None
    spent_epsilon: float
    hash: str
    verdict: str | None = None


@dataclass(frozen=True)
class Account:
    """`remaining_epsilon` is the largest single fit that still fits: ε does not add linearly."""

    name: str
    cap_epsilon: float
    delta: float
    spent_epsilon: float
    remaining_epsilon: float
    unit: str | None
    entries: tuple[Entry, ...]

    @classmethod
    def of(cls, balance: Balance) -> "Account":
        running = Balance(balance.name)
        entries = []
        for record in balance.records:
            running.post(record)
            details = json.loads(record.details)
            entries.append(
                Entry(
                    time=record.time,
                    kind=record.kind,
                    epsilon=float(details["epsilon"]) if "epsilon" in details else None,
                    delta=details.get("delta"),
                    method=details.get("method"),
                    spent_epsilon=running.spent_epsilon,
                    hash=record.hash,
                    verdict=details.get("verdict"),
                )
            )
        return cls(
            name=balance.name,
            cap_epsilon=balance.cap_epsilon,
            delta=balance.delta,
            spent_epsilon=balance.spent_epsilon,
            remaining_epsilon=balance.largest_epsilon(balance.delta),
            unit=balance.unit,
            entries=tuple(entries),
        )

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON, in which an infinite ε is the string "inf"."""
        entries = [spell_infinities(asdict(entry)) for entry in self.entries]
        return spell_infinities(asdict(self)) | {"entries": entries}
