"""Which account a table belongs to. In doubt this refuses, rather than open a fresh budget."""

import hashlib
import re
import shlex
from collections.abc import Collection, Iterable

from accounting.balance import Balance, Balances, alphanumeric, fold
from accounting.location import LedgerError

_SAME_COLUMNS, _SAME_PERSON = "the same columns", "the same person column"
_CONCLUSIVE = {_SAME_COLUMNS, _SAME_PERSON}
_SHARED_KEY = "a person column in common"  # often by chance, so it only earns a warning
_LONGEST_NAME = 100
_LONGEST_TAG = 3
"""Words this short tell accounts apart on purpose: site_a and site_b, or sales_uk and sales_us."""


def clean_name(name: str) -> str:
    """`name` without stray whitespace, if an account may be called that."""
    if not isinstance(name, str):  # not quoted: it may be the table itself
        raise LedgerError(f"Give the dataset's name as text, not as {type(name).__name__}.")
    cleaned = " ".join(name.split())
    if not 0 < len(cleaned) <= _LONGEST_NAME or not cleaned.isprintable():
        raise LedgerError(
            f"{name!r} cannot name a dataset. Use 1 to {_LONGEST_NAME} printable characters."
        )
    return cleaned


def column_set(columns: Iterable[str]) -> frozenset[str]:
    """The columns' letters and digits, so that "Patient ID" and "patient_id" are one column."""
    return frozenset(map(alphanumeric, columns))


def default_name(columns: frozenset[str]) -> str:
    """The first columns in alphabetical order, and a digest of them all: age-city-3fa2c1."""
    ordered = sorted(columns)
    digest = hashlib.sha256("\n".join(ordered).encode()).hexdigest()[:6]
    return "-".join([*(column[:12] for column in ordered[:2] if column), digest])


def infer_account(columns: frozenset[str], person: str | None, balances: Balances) -> Balance:
    """The account for a table that came without `--dataset`: the only one that it may belong to."""
    default = balances.get(default_name(columns))
    reasons = {}
    for balance in balances.all():
        reason = _SAME_COLUMNS if balance is default else _likeness(columns, person, balance)
        if reason and reason != _SHARED_KEY:
            reasons[balance.name] = reason
        elif balance.is_open and not balance.column_sets:
            reasons[balance.name] = "has a budget, but no table yet"
    if len(reasons) <= 1 and set(reasons.values()) <= _CONCLUSIVE:
        return balances.get(next(iter(reasons), default.name))
    raise LedgerError(
        f"--dataset is required, because this table may belong to {_listed(reasons)}. "
        "Pass --dataset NAME with the account that covers the same people, or with a new name if "
        "these are other people."
    )


def check_other_accounts(
    columns: frozenset[str], person: str | None, chosen: Balance, balances: Balances
) -> str:
    """A warning, or "", about other accounts that may have been charged for the same people.

    Two names say that there are two populations. But an account that the ledger named itself says
    nothing of the kind, so a table that would have gone to it is refused.
    """
    reasons, into = {}, shlex.quote(chosen.name)
    for other in balances.all():
        if other is chosen or not other.unit or not (reason := _likeness(columns, person, other)):
            continue
        if reason in _CONCLUSIVE and other.name in map(default_name, other.column_sets):
            merge = f"dpsynth budget merge {shlex.quote(other.name)}"
            raise LedgerError(
                f"A table with {reason} has spent ε={other.spent_epsilon:.4g} as {other.name!r}, "
                f"which {chosen.name!r} would not count. Nothing was charged. If these are the "
                f"same people, run `{merge} {into}`. If not, give that account a name of its own "
                f"with `{merge} NEW_NAME`. Then try again."
            )
        reasons[other.name] = reason
    if not reasons or (chosen.unit and columns in chosen.column_sets):
        return ""
    return (
        f"{chosen.name!r} does not count what was spent as {_listed(reasons)}. If these are the "
        f"same people, run `dpsynth budget merge OTHER_NAME {into}`."
    )


def _likeness(columns: frozenset[str], person: str | None, balance: Balance) -> str | None:
    """Why the table may hold the account's people, or None if nothing suggests that it does."""
    if columns in balance.column_sets:
        return _SAME_COLUMNS
    if person in balance.person_columns and person != "id":  # any table may have an "id"
        return _SAME_PERSON
    if balance.is_open and _mostly_overlap(columns, balance.column_sets):
        return "mostly the same columns"
    keys = columns & {person, *balance.person_columns}
    if balance.is_open and any(keys & seen for seen in balance.column_sets):
        return _SHARED_KEY
    return None


def _listed(reasons: dict[str, str]) -> str:
    return " or ".join(f"{name!r} ({reason})" for name, reason in reasons.items())


def _mostly_overlap(columns: frozenset[str], seen: Collection[frozenset[str]]) -> bool:
    """Whether the account has seen most of the table, or the table holds most of one it saw."""
    all_seen = frozenset[str]().union(*seen)
    pairs = [(columns, all_seen), *((old, columns) for old in seen)]
    return any(2 * len(part & whole) > len(part) for part, whole in pairs)


def refuse_misspelling(name: str, balances: Iterable[Balance]) -> None:
    """Refuse a new name that looks like a misspelling of an open account's."""
    if meant := [repr(b.name) for b in balances if b.is_open and _look_alike(name, b.name)]:
        raise LedgerError(
            f"There is no account {name!r}, but there is {' and '.join(meant)}. Nothing was "
            "charged. Use that name or, if these are other people, open their account first with "
            f"`dpsynth budget set {shlex.quote(name)} --epsilon CAP`."
        )


def _look_alike(first: str, second: str) -> bool:
    one, other = alphanumeric(first), alphanumeric(second)
    if one == other:
        return True
    same_digits = re.findall(r"\d", one) == re.findall(r"\d", other)
    in_long_word = any(len(word) > _LONGEST_TAG for word in _words(first) ^ _words(second))
    return same_digits and in_long_word and _one_edit_apart(one, other)


def _words(name: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return set(re.findall(r"[^\W\d_]+", fold(spaced)))


def _one_edit_apart(a: str, b: str) -> bool:
    """By a letter changed, added or dropped, or two neighbours swapped."""
    while a and a[0] == b[:1]:
        a, b = a[1:], b[1:]
    return a[1:] in (b[1:], b) or a == b[1:] or a == b[:2][::-1] + b[2:]
