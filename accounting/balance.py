"""What an account's entries add up to, and the checks that keep it within its cap."""

import json
import math
import shlex
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, Context

from accounting.gdp import CURVE_SHARE, DEFAULT_DELTA, fit_epsilon, fit_mu
from accounting.location import LedgerError
from accounting.store import Record

DEFAULT_CAP = 10.0


def fold(name: str) -> str:
    """What two spellings of a name share when they differ only in case or Unicode form."""
    return unicodedata.normalize("NFKC", name).casefold()


def alphanumeric(name: str) -> str:
    """A name's folded letters and digits, so that "Patient ID" and "patient_id" are the same."""
    return "".join(filter(str.isalnum, fold(name)))


def person_column(unit: str) -> str | None:
    """The letters and digits of the column in a unit such as "person:patient_id", else None."""
    return alphanumeric(unit.removeprefix("person:")) if unit.startswith("person:") else None


def shared_unit(first: str, second: str) -> str:
    """The unit for which charges in both units add up: theirs if they agree, else "row"."""
    person = person_column(first)
    return first if first == second or (person and person == person_column(second)) else "row"


@dataclass
class Balance:
    """One account's cap, spending and unit, as its entries add up."""

    name: str
    cap_epsilon: float = DEFAULT_CAP
    delta: float = DEFAULT_DELTA
    mu_squared: float = 0.0
    slack: float = 0.0
    unit: str | None = None
    """The unit for which the total holds: the weakest of its charges'."""
    promised_units: set[str] = field(default_factory=set)
    """Its first charge's unit, unless that is "row", and likewise of each account merged in."""
    cap_raises: list[tuple[float, float]] = field(default_factory=list)
    """The cap before and after each raise that came after a charge."""
    person_columns: set[str] = field(default_factory=set)
    column_sets: set[frozenset[str]] = field(default_factory=set)
    records: list[Record] = field(default_factory=list)

    def post(self, record: Record) -> None:
        """Add one entry to the totals."""
        self.records.append(record)
        details = json.loads(record.details)
        if record.kind == "budget":
            if self.unit and float(details["epsilon"]) > self.cap_epsilon:
                self.cap_raises.append((self.cap_epsilon, float(details["epsilon"])))
            self.cap_epsilon, self.delta = float(details["epsilon"]), details["delta"]
        if record.kind == "charge":
            if self.unit is None and details["unit"] != "row":
                self.promised_units.add(details["unit"])
            self.unit = shared_unit(self.unit or details["unit"], details["unit"])
            if person := person_column(details["unit"]):
                self.person_columns.add(person)
        if "columns" in details:
            self.column_sets.add(frozenset(details["columns"]))
        # Any kind may spend, so that this version never overlooks what a later one charged.
        self.mu_squared += float(details.get("mu_squared", 0))
        self.slack += details.get("sliver", 0)

    def merged_with(self, other: "Balance") -> "Balance":
        """This account with `other`'s entries and promises too, at its own cap if it is open."""
        merged, keeper = Balance(self.name), self if self.is_open else other
        for record in sorted(self.records + other.records, key=lambda record: record.position):
            merged.post(record)
        merged.promised_units = self.promised_units | other.promised_units
        merged.cap_raises = other.cap_raises + self.cap_raises
        merged.cap_epsilon, merged.delta = keeper.cap_epsilon, keeper.delta
        # `Ledger.merge` first lowers this account's cap, but a stored merge may not have.
        if other.unit and merged.cap_epsilon > other.cap_epsilon:
            merged.cap_raises.append((other.cap_epsilon, merged.cap_epsilon))
        return merged

    @property
    def is_open(self) -> bool:
        """Whether the account has a charge or a cap, and not only notes."""
        return any(record.kind in ("charge", "budget") for record in self.records)

    @property
    def spent_epsilon(self) -> float:
        """The total ε to nine digits, so that one fit of ε=1 reads 1.0."""
        return float(f"{fit_epsilon(math.sqrt(self.mu_squared), self.delta):.9g}")

    @property
    def mu_squared_left(self) -> float:
        """The μ² that the cap still allows."""
        if self.cap_epsilon == math.inf:
            return math.inf
        return max(0.0, fit_mu_squared(self.cap_epsilon, self.delta) - self.mu_squared)

    def can_afford(self, epsilon: float, delta: float) -> bool:
        """Whether one more (ε, δ) fit stays within the cap."""
        return fit_mu_squared(epsilon, delta) <= self.mu_squared_left

    @property
    def slack_left(self) -> float:
        """What remains of the share of δ that the Gaussian curve does not take."""
        return (1 - CURVE_SHARE) * self.delta - self.slack

    def next_slack(self, delta: float) -> float:
        """The δ slack of one more fit: at most a hundredth of what is left, so it never ends."""
        return min(min(delta, self.delta) / 1000, max(0.0, self.slack_left) / 100)

    def require_unit(self, unit: str) -> None:
        """Refuse a fit that would weaken the unit for which the account's cap has been promised."""
        promised = sorted(self.promised_units)
        if not promised or any(shared_unit(own, unit) == own for own in promised):
            return
        raise LedgerError(
            f"Dataset {self.name!r} is accounted per {promised[0]!r}, and this fit is per "
            f"{unit!r}, so its cap would no longer hold for a person. Give --person a column "
            f"named {promised[0].removeprefix('person:')!r}, adding or renaming one if need be, "
            "or, if these are other people, give --dataset a new name."
        )

    def require_true_cap(self, epsilon: float, delta: float) -> None:
        """Refuse a new cap or δ that what has been spent already would break."""
        if self.mu_squared and delta != self.delta:
            raise LedgerError(
                f"Dataset {self.name!r} has been charged at δ={self.delta:g}, and its totals and "
                "δ slack rest on that, so δ can no longer change. Leave out --delta."
            )
        if self.mu_squared > fit_mu_squared(epsilon, delta):
            rounding_up = Context(prec=4, rounding=ROUND_CEILING)
            least = float(rounding_up.create_decimal_from_float(self.spent_epsilon * (1 + 1e-8)))
            raise LedgerError(
                f"Dataset {self.name!r} has already spent ε={self.spent_epsilon:.9g}, so a cap of "
                f"{epsilon:.9g} would be a false promise. To stop further fits, set it to "
                f"{least:g}."
            )

    def require_room_for_merge(self, lower_cap: str) -> None:
        """Refuse a merged total that breaks the δ, or the cap of the account named `lower_cap`."""
        if self.slack_left <= 0:
            raise LedgerError(
                f"δ={self.delta:g} is too small to cover both accounts' charges. Nothing was "
                "merged. If the account with that δ has no charges yet, give it the other's with "
                "`dpsynth budget set --delta`. If it has, keep the two apart, under names of yours."
            )
        if self.mu_squared > fit_mu_squared(self.cap_epsilon, self.delta):
            raise LedgerError(
                f"Together they have spent ε={self.spent_epsilon:.9g}, past the cap of "
                f"{self.cap_epsilon:g}. Nothing was merged. First raise the cap with "
                f"`dpsynth budget set {shlex.quote(lower_cap)} --epsilon NEW_CAP`."
            )


class Balances:
    """Every account's balance after `records`. A merged account's name leads to its successor."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._by_name: dict[str, Balance] = {}
        for record in records:
            self.post(record)

    def post(self, record: Record) -> Balance:
        """Add one entry to its account, and return that account's new balance."""
        balance = self._by_name.setdefault(fold(record.account), Balance(record.account))
        if record.kind == "merge":
            parts = balance, self.get(json.loads(record.details)["source"])
            balance = balance.merged_with(parts[1])
            self._by_name |= {name: balance for name, old in self._by_name.items() if old in parts}
        balance.post(record)
        return balance

    def get(self, name: str) -> Balance:
        """The named account's balance, which has no records if there is no such account."""
        return self._by_name.get(fold(name), Balance(name))

    def all(self) -> list[Balance]:
        """One balance for each account, in order of name."""
        return [b for name, b in sorted(self._by_name.items()) if name == fold(b.name)]


def fit_mu_squared(epsilon: float, delta: float) -> float:
    """The μ² that an (ε, δ) fit is charged."""
    return fit_mu(epsilon, delta) ** 2
