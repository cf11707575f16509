"""What the ledger refuses, and how it says so."""

import math
import shlex
from decimal import ROUND_CEILING, Context
from numbers import Real

from accounting.ledger.balance import Balance, fit_mu_squared, shared_unit
from accounting.ledger.errors import BudgetExceededError, LedgerError


def checked_epsilon(epsilon: float) -> float:
    if not (isinstance(epsilon, Real) and float(epsilon) > 0):  # also catches NaN
        raise LedgerError(f"ε must be a number above 0, not {epsilon!r}. A common choice is 1.")
    return float(epsilon)


def checked_delta(delta: float) -> float:
    if not (isinstance(delta, Real) and 0 < float(delta) < 1):
        raise LedgerError(
            f"δ must be a number above 0 and below 1, not {delta!r}. A common choice is 1e-6."
        )
    return float(delta)


def require_unit(balance: Balance, unit: str) -> None:
    """Refuse a fit that would weaken the unit for which the account's cap has been promised."""
    if balance.unit is None or shared_unit(balance.unit, unit) == balance.unit:
        return
    raise LedgerError(
        f"Dataset {balance.name!r} is accounted per {balance.unit!r}, and this fit is per "
        f"{unit!r}, so its total would no longer hold for a person. Give --person a column named "
        f"{balance.unit.removeprefix('person:')!r}, adding or renaming one if need be, or, if "
        "these are other people, give --dataset a new name."
    )


def require_room(balance: Balance, epsilon: float, delta: float) -> None:
    if balance.can_afford(epsilon, delta):
        return
    largest = balance.largest_epsilon(delta)
    left = f"The largest ε that still fits is {largest:g}." if largest else "No further fit fits."
    command = f"dpsynth budget set {shlex.quote(balance.name)} --epsilon"
    remedy = (
        f"Training without privacy needs an account with no cap: `{command} inf`."
        if epsilon == math.inf
        else f"To raise the cap, which weakens the guarantee, run `{command} NEW_CAP`."
    )
    raise BudgetExceededError(
        f"A fit of ε={epsilon:g} at δ={delta:g} would overspend dataset {balance.name!r}, which "
        f"has spent ε={balance.spent_epsilon:.4g} of its cap of ε={balance.cap_epsilon:g} at "
        f"δ={balance.delta:g}. Nothing was charged. {left} {remedy}",
        largest,
    )


def require_true_cap(balance: Balance, epsilon: float, delta: float) -> None:
    """A cap is a guarantee, so it must hold for what has been released already."""
    if balance.mu_squared and delta != balance.delta:
        raise LedgerError(
            f"Dataset {balance.name!r} has been charged at δ={balance.delta:g}, and its totals and "
            "slivers rest on that, so δ can no longer change. Leave out --delta."
        )
    if balance.mu_squared > fit_mu_squared(epsilon, delta):
        rounding_up = Context(prec=4, rounding=ROUND_CEILING)
        least = float(rounding_up.create_decimal_from_float(balance.spent_epsilon * (1 + 1e-8)))
        raise LedgerError(
            f"Dataset {balance.name!r} has already spent ε={balance.spent_epsilon:.9g}, so a cap "
            f"of {epsilon:.9g} would be a false promise. To stop further fits, set it to {least:g}."
        )


def require_room_for_merge(merged: Balance) -> None:
    """Refuse a merge whose total would break the cap or the δ of the account that takes it."""
    if merged.slivers_left <= 0:
        raise LedgerError(
            f"δ={merged.delta:g} is too small to cover both accounts' charges. Nothing was merged. "
            "Merge into the account with the larger δ instead."
        )
    if merged.mu_squared > fit_mu_squared(merged.cap_epsilon, merged.delta):
        raise LedgerError(
            f"Together they have spent ε={merged.spent_epsilon:.9g}, past the cap of "
            f"{merged.cap_epsilon:g}. Nothing was merged. First raise the cap with "
            f"`dpsynth budget set {shlex.quote(merged.name)} --epsilon NEW_CAP`."
        )
