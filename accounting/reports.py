"""Accounts and guarantees as they are shown to people. No charge depends on anything here."""

import json
import math
from dataclasses import asdict, dataclass
from typing import Any

from scipy.special import ndtr, ndtri

from accounting.balance import Balance
from accounting.store import spell_infinities


@dataclass(frozen=True)
class Entry:
    """One "charge", "budget", "merge", "release" or "audit". `time` is an ISO 8601 date."""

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
    """An account's totals and entries. `remaining_epsilon` is the largest ε of one more fit.

    `cap_raises` has the cap before and after each raise that followed a charge, merges included.
    """

    name: str
    cap_epsilon: float
    delta: float
    spent_epsilon: float
    remaining_epsilon: float
    unit: str | None
    entries: tuple[Entry, ...]
    cap_raises: tuple[tuple[float, float], ...]

    @classmethod
    def of(cls, balance: Balance) -> "Account":
        """The report of a balance, with the running total at each entry."""
        running = Balance(balance.name)
        entries = []
        for record in balance.records:
            running.post(record)
            running.delta = balance.delta  # a merged account's entries may name another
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
            cap_raises=tuple(balance.cap_raises),
        )

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON, in which an infinite ε is the string "inf"."""
        entries = [spell_infinities(asdict(entry)) for entry in self.entries]
        raises = [spell_infinities({"from": old, "to": new}) for old, new in self.cap_raises]
        return spell_infinities(asdict(self)) | {"entries": entries, "cap_raises": raises}


def merge_warnings(before: list[Account], merged: Balance) -> list[str]:
    """How a merged account's terms differ from those of the accounts that went into it."""
    warnings = []
    if len({(account.cap_epsilon, account.delta) for account in before}) > 1:
        warnings.append(
            f"{merged.name!r} has the lower cap and δ of the two: ε={merged.cap_epsilon:g} at "
            f"δ={merged.delta:g}. `dpsynth budget set` raises the cap, which release cards show."
        )
    if merged.unit == "row" and merged.promised_units:
        warnings.append(
            f"The total of {merged.name!r} holds only for each row, as its charges differ in unit. "
            f"Further fits must be per {' or '.join(map(repr, sorted(merged.promised_units)))}."
        )
    return warnings


@dataclass(frozen=True)
class Odds:
    """Limits on an attacker who knows everyone else's rows. The δ slack adds at most δ to each."""

    mu: float

    @property
    def auc(self) -> float:
        """The largest area under any attack's ROC curve."""
        return float(ndtr(self.mu / math.sqrt(2)))

    @property
    def accuracy(self) -> float:
        """The best chance of guessing whether a person is in the table, starting from 50:50."""
        return float(ndtr(self.mu / 2))

    def true_positive_rate(self, false_positive_rate: float) -> float:
        """The largest share of members found by an attack that accuses this share of others."""
        if not 0 <= false_positive_rate <= 1:
            raise ValueError(f"false_positive_rate must lie in [0, 1], not {false_positive_rate}")
        if self.mu == math.inf:
            return 1.0
        return float(ndtr(ndtri(false_positive_rate) + self.mu))

    def sentence(self) -> str:
        """The attacker's best accuracy, in plain words."""
        if self.mu == math.inf:
            return "There is no privacy guarantee: an attacker may learn who is in the data."
        percent = math.ceil(1000 * self.accuracy) / 10  # never flatter the guarantee
        return (
            "An attacker who knows everyone else's data, and must guess whether one person's was "
            f"used, is right at most {percent:g}% of the time; a coin toss is right 50%."
        )


def attacker_odds(mu: float) -> Odds:
    """The limits that μ-GDP puts on any membership attack."""
    if not mu >= 0:
        raise ValueError(f"mu must be zero or more, not {mu}")
    return Odds(mu)
