"""Accounts, refusals and guarantees as people are shown them. No charge depends on any of it."""

import json
import math
import shlex
from dataclasses import asdict, dataclass
from decimal import ROUND_FLOOR, Context
from typing import Any

from scipy.special import ndtr, ndtri

from accounting.balance import Balance
from accounting.gdp import fit_epsilon
from accounting.store import spell_infinities


class BudgetExceededError(Exception):
    """The charge would take an account past its cap. `largest_epsilon` would not; it may be 0."""

    def __init__(self, message: str, largest_epsilon: float) -> None:
        super().__init__(message, largest_epsilon)  # both, so that it survives pickling
        self.largest_epsilon = largest_epsilon

    def __str__(self) -> str:
        return str(self.args[0])


def overspend(balance: Balance, epsilon: float, delta: float) -> BudgetExceededError:
    """The error for an (ε, δ) fit that the account cannot afford."""
    largest = largest_epsilon(balance, delta)
    left = f"The largest ε that still fits is {largest:g}." if largest else "No further fit fits."
    command = f"dpsynth budget set {shlex.quote(balance.name)} --epsilon"
    remedy = (
        f"Training without privacy needs an account with no cap: `{command} inf`."
        if epsilon == math.inf
        else f"To raise the cap, which weakens the guarantee, run `{command} NEW_CAP`."
    )
    return BudgetExceededError(
        f"A fit of ε={epsilon:g} at δ={delta:g} would overspend dataset {balance.name!r}, which "
        f"has spent ε={balance.spent_epsilon:.4g} of its cap of ε={balance.cap_epsilon:g} at "
        f"δ={balance.delta:g}. Nothing was charged. {left} {remedy}",
        largest,
    )


def largest_epsilon(balance: Balance, delta: float) -> float:
    """The largest ε of four significant digits that one more fit at `delta` can have."""
    if balance.cap_epsilon == math.inf:
        return math.inf
    exact = fit_epsilon(math.sqrt(balance.mu_squared_left), delta)
    four_digits = Context(prec=4, rounding=ROUND_FLOOR)
    # Starting a hair above lets an untouched cap of 10 read 10, and not 9.999.
    start = four_digits.create_decimal_from_float(exact * (1 + 1e-6))
    candidates = float(start), float(four_digits.next_minus(start))
    return next((e for e in candidates if e > 0 and balance.can_afford(e, delta)), 0.0)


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
            remaining_epsilon=largest_epsilon(balance, balance.delta),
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
