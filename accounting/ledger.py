"""The ledger's operations. Each one reads the chain, checks it and decides, in one transaction."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import NotRequired, TypedDict, Unpack

from accounting import naming
from accounting.balance import Balance, Balances, fit_mu_squared, person_column
from accounting.location import LedgerError, Location
from accounting.reports import Account, BudgetExceededError, merge_warnings, overspend
from accounting.store import Chain, Store, Verification

_LOG = logging.getLogger("dpsynth")


@dataclass(frozen=True)
class Charge:
    """What one fit may spend, `mu_squared` and `slack`, and the account's total with it."""

    dataset: str
    mu_squared: float
    slack: float
    spent_epsilon: float
    cap_epsilon: float
    opens_account: bool = False
    warning: str = ""
    """Names other accounts that may have been charged for the same people. Never published."""


class Request(TypedDict):
    """A fit to be charged. `unit` is "row" or "person:COLUMN"; `dataset` names the account."""

    columns: Sequence[str]
    epsilon: float
    delta: float
    unit: str
    method: str
    dataset: NotRequired[str | None]


class Ledger:
    """The accounts at a path or URL; by default $DPSYNTH_LEDGER, else in the user's data folder."""

    def __init__(self, location: str | Path | None = None) -> None:
        self._store = Store(Location.parse(location))

    @property
    def location(self) -> str:
        """Where the ledger is, without any password."""
        return str(self._store.location)

    def __repr__(self) -> str:
        return f"Ledger({self.location!r})"

    def charge(self, *, most_epsilon: float = math.inf, **request: Unpack[Request]) -> Charge:
        """Pay for one fit, before it draws any noise. Nothing is ever refunded.

        `most_epsilon` is a limit on the account's total, beside its own cap.
        """

        def append(chain: Chain) -> Charge:
            charge = self._append_charge(chain, request, within_cap=True)
            if charge.spent_epsilon > most_epsilon:
                raise BudgetExceededError(
                    f"This would take {charge.dataset!r} to ε = {charge.spent_epsilon:.4g}, past "
                    f"the limit of {most_epsilon:g}. Use a smaller ε.",
                    largest_epsilon=0.0,
                )
            return charge

        charge = self._store.extend(append)
        if charge.warning:
            _LOG.warning("%s", charge.warning)
        return charge

    def quote(self, **request: Unpack[Request]) -> Charge:
        """What `charge` would return if the cap allowed it. Nothing is written."""
        return self._append_charge(self._store.read(), request, within_cap=False)

    def _append_charge(self, chain: Chain, request: Request, within_cap: bool) -> Charge:
        epsilon, delta = _checked_epsilon(request["epsilon"]), _checked_delta(request["delta"])
        table, dataset = naming.column_set(request["columns"]), request.get("dataset")
        if not table:
            raise LedgerError("A table with no columns cannot be charged. Check its header.")
        balances, person = self._balances(chain), person_column(request["unit"])
        if dataset is None:
            balance = naming.infer_account(table, person, balances)
        else:
            balance = balances.get(naming.clean_name(dataset))
        is_new = not balance.is_open
        if is_new and dataset is not None:
            naming.refuse_misspelling(balance.name, balances.all())
        warning = naming.check_other_accounts(table, person, balance, balances)
        balance.require_unit(request["unit"])
        if within_cap and not balance.can_afford(epsilon, delta):
            raise overspend(balance, epsilon, delta)
        mu_squared, slack = fit_mu_squared(epsilon, delta), balance.next_slack(delta)
        record = chain.append(
            balance.name,
            "charge",
            epsilon=epsilon,
            delta=delta,
            mu_squared=mu_squared,
            sliver=slack,  # the stored key
            unit=request["unit"],
            method=request["method"],
            columns=sorted(table),
        )
        balance.post(record)
        totals = balance.spent_epsilon, balance.cap_epsilon
        return Charge(balance.name, mu_squared, slack, *totals, is_new, warning)

    def set_budget(self, name: str, epsilon: float, delta: float | None = None) -> Account:
        """Set an account's cap, opening the account if need be. Without `delta`, it keeps its δ."""
        name, epsilon = naming.clean_name(name), _checked_epsilon(epsilon)

        def append(chain: Chain) -> Balance:
            balance = self._balances(chain).get(name)
            new_delta = balance.delta if delta is None else _checked_delta(delta)
            balance.require_true_cap(epsilon, new_delta)
            balance.post(chain.append(balance.name, "budget", epsilon=epsilon, delta=new_delta))
            return balance

        return Account.of(self._store.extend(append))

    def merge(self, source: str, into: str) -> Account:
        """Move every entry of `source` to the account `into`, for good. A new name renames it.

        The merged account has the lower of the two caps, and the lower δ.
        """
        into = naming.clean_name(into)

        def append(chain: Chain) -> tuple[Balance, list[str]]:
            balances = self._balances(chain)
            old, new = self._existing(balances, source), balances.get(into)
            if old is new:
                raise LedgerError(f"{source!r} and {into!r} are already one account, {new.name!r}.")
            before, lower = [Account.of(b) for b in (new, old) if b.is_open], new
            if old.is_open and new.is_open:
                lower = min(new, old, key=lambda balance: balance.cap_epsilon)
                cap = {"epsilon": lower.cap_epsilon, "delta": min(new.delta, old.delta)}
                if cap != {"epsilon": new.cap_epsilon, "delta": new.delta}:
                    balances.post(chain.append(new.name, "budget", **cap))
            merged = balances.post(chain.append(new.name, "merge", source=old.name))
            merged.require_room_for_merge(lower.name)
            return merged, merge_warnings(before, merged)

        merged, warnings = self._store.extend(append)
        for warning in warnings:
            _LOG.warning("%s", warning)
        return Account.of(merged)

    def note(
        self, name: str, kind: str, columns: Sequence[str] = (), **details: object
    ) -> Verification:
        """Record something that spends nothing, such as a verdict. Returns the chain's new end.

        `columns` lets later fits find the account, should this note be what opens it.
        """
        name = naming.clean_name(name)
        details |= {"columns": sorted(naming.column_set(columns))} if columns else {}

        def append(chain: Chain) -> Verification:
            account = self._balances(chain).get(name).name
            chain.append(account, kind, **details)
            return chain.verify()

        return self._store.extend(append)

    def account(self, name: str) -> Account:
        """The named account, with its entries. Raises `LedgerError` if there is none."""
        return Account.of(self._existing(self._balances(self._store.read()), name))

    def accounts(self) -> list[Account]:
        """Every account, in order of name."""
        return [Account.of(balance) for balance in self._balances(self._store.read()).all()]

    def verify(self) -> Verification:
        """Check that no entry has been edited, removed or reordered."""
        chain, location = self._store.read(), self._store.location
        if location.named and location.file and not location.file.exists():
            raise LedgerError(
                f"There is no ledger at {location} to verify. Check --ledger or DPSYNTH_LEDGER, "
                "or restore a backup."
            )
        return chain.verify()

    def _existing(self, balances: Balances, name: str) -> Balance:
        if (balance := balances.get(naming.clean_name(name))).records:
            return balance
        known = ", ".join(repr(other.name) for other in balances.all()) or "none yet"
        raise LedgerError(
            f"The ledger at {self.location} has no account named {name!r} (it has {known}). "
            "A first fit opens one, and so does `dpsynth budget set`."
        )

    def _balances(self, chain: Chain) -> Balances:
        if problems := chain.verify().problems:
            raise LedgerError(
                f"The ledger at {self.location} fails verification, so its totals cannot be "
                f"trusted. {problems[0]} Run `dpsynth budget verify`, and restore a backup."
            )
        return Balances(chain.records)


def _checked_epsilon(epsilon: float) -> float:
    if not (isinstance(epsilon, Real) and float(epsilon) > 0):  # also catches NaN
        raise LedgerError(f"ε must be a number above 0, not {epsilon!r}. A common choice is 1.")
    return float(epsilon)


def _checked_delta(delta: float) -> float:
    if not (isinstance(delta, Real) and 0 < float(delta) < 1):
        raise LedgerError(
            f"δ must be a number above 0 and below 1, not {delta!r}. A common choice is 1e-6."
        )
    return float(delta)
