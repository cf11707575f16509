"""The ledger's operations. Each one reads the chain, checks it and decides, in one transaction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NotRequired, TypedDict, Unpack

from accounting.ledger.accounts import Account
from accounting.ledger.balance import Balance, fit_mu_squared
from accounting.ledger.chain import Chain, Verification
from accounting.ledger.errors import BudgetExceededError, LedgerError
from accounting.ledger.location import Location
from accounting.ledger.naming import clean_name, column_set, fold, infer_name, refuse_misspelling
from accounting.ledger.rules import (
    checked_delta,
    checked_epsilon,
    require_room,
    require_same_unit,
    require_true_cap,
)
from accounting.ledger.store import Store


@dataclass(frozen=True)
class Charge:
    """A fit's leave to spend `mu_squared` and `sliver`, and the account's total with it."""

    dataset: str
    mu_squared: float
    sliver: float
    spent_epsilon: float
    cap_epsilon: float
    opens_account: bool = False


class Request(TypedDict):
    columns: Sequence[str]
    epsilon: float
    delta: float
    unit: str
    method: str
    dataset: NotRequired[str | None]


def _check(request: Request) -> None:
    checked_epsilon(request["epsilon"])
    checked_delta(request["delta"])
    if not column_set(request["columns"]):
        raise LedgerError("A table with no columns cannot be charged. Check its header.")


class Ledger:
    """A file path or database URL; by default $DPSYNTH_LEDGER, else the user's data folder."""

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

        _check(request)
        return self._store.extend(append)

    def quote(self, **request: Unpack[Request]) -> Charge:
        """What `charge` would return if the cap allowed it. Nothing is written."""
        _check(request)
        return self._append_charge(self._store.read(), request, within_cap=False)

    def _append_charge(self, chain: Chain, request: Request, within_cap: bool) -> Charge:
        epsilon, delta = float(request["epsilon"]), float(request["delta"])
        table, dataset = column_set(request["columns"]), request.get("dataset")
        balances = self._balances(chain)
        name = infer_name(table, balances.values()) if dataset is None else clean_name(dataset)
        balance = balances.get(fold(name), Balance(name))
        is_new = not balance.is_open
        if is_new and dataset is not None:
            refuse_misspelling(name, balances.values())
        require_same_unit(balance, request["unit"])
        if within_cap:
            require_room(balance, epsilon, delta)
        mu_squared, sliver = fit_mu_squared(epsilon, delta), balance.next_sliver(delta)
        record = chain.append(
            balance.name,
            "charge",
            epsilon=epsilon,
            delta=delta,
            mu_squared=mu_squared,
            sliver=sliver,
            unit=request["unit"],
            method=request["method"],
            columns=sorted(table),
        )
        balance.post(record)
        return Charge(
            balance.name, mu_squared, sliver, balance.spent_epsilon, balance.cap_epsilon, is_new
        )

    def set_budget(self, name: str, epsilon: float, delta: float | None = None) -> Account:
        """Set an account's cap, opening the account if need be. Without `delta`, it keeps its δ."""
        name, epsilon = clean_name(name), checked_epsilon(epsilon)

        def append(chain: Chain) -> Balance:
            balance = self._balances(chain).get(fold(name), Balance(name))
            new_delta = balance.delta if delta is None else checked_delta(delta)
            require_true_cap(balance, epsilon, new_delta)
            balance.post(chain.append(balance.name, "budget", epsilon=epsilon, delta=new_delta))
            return balance

        return Account.of(self._store.extend(append))

    def note(
        self, name: str, kind: str, columns: Sequence[str] = (), **details: object
    ) -> Verification:
        """Record something that spends nothing, such as a verdict. Returns the chain's new end.

        `columns` lets later fits find the account, should this note be what opens it.
        """
        name = clean_name(name)
        details |= {"columns": sorted(column_set(columns))} if columns else {}

        def append(chain: Chain) -> Verification:
            account = self._balances(chain).get(fold(name), Balance(name)).name
            # Its time beside a charge's would give a fit's duration, which depends on the rows.
            chain.append(account, kind, dated_only=True, **details)
            return chain.verify()

        return self._store.extend(append)

    def account(self, name: str) -> Account:
        balances = self._balances(self._store.read())
        if balance := balances.get(fold(clean_name(name))):
            return Account.of(balance)
        known = ", ".join(repr(balances[key].name) for key in sorted(balances)) or "none yet"
        raise LedgerError(
            f"The ledger at {self.location} has no account named {name!r} (it has {known}). "
            "A first fit opens one, and so does `dpsynth budget set`."
        )

    def accounts(self) -> list[Account]:
        balances = self._balances(self._store.read())
        return [Account.of(balances[key]) for key in sorted(balances)]

    def verify(self) -> Verification:
        chain, location = self._store.read(), self._store.location
        if location.named and location.file and not location.file.exists():
            raise LedgerError(
                f"There is no ledger at {location} to verify. Check --ledger or DPSYNTH_LEDGER, "
                "or restore a backup."
            )
        return chain.verify()

    def _balances(self, chain: Chain) -> dict[str, Balance]:
        if problems := chain.verify().problems:
            raise LedgerError(
                f"The ledger at {self.location} fails verification, so its totals cannot be "
                f"trusted. {problems[0]} Run `dpsynth budget verify`, and restore a backup."
            )
        balances: dict[str, Balance] = {}
        for record in chain.records:
            balances.setdefault(fold(record.account), Balance(record.account)).post(record)
        return balances
