"""Which account a table belongs to. In doubt this refuses, rather than open a fresh budget."""

import hashlib
import re
import shlex
import unicodedata
from collections.abc import Collection, Iterable

from accounting.ledger.balance import Balance
from accounting.ledger.errors import LedgerError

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


def fold(name: str) -> str:
    """What two spellings of a name share when they differ only in case or Unicode form."""
    return unicodedata.normalize("NFKC", name).casefold()


def column_set(columns: Iterable[str]) -> frozenset[str]:
    """The columns' letters and digits, so that "Patient ID" and "patient_id" are one column."""
    return frozenset(map(_bare, columns))


def _bare(name: str) -> str:
    return "".join(filter(str.isalnum, fold(name)))


def default_name(columns: frozenset[str]) -> str:
    """The first columns in alphabetical order, and a digest of them all: age-city-3fa2c1."""
    ordered = sorted(columns)
    digest = hashlib.sha256("\n".join(ordered).encode()).hexdigest()[:6]
    return "-".join([*(column[:12] for column in ordered[:2] if column), digest])


def infer_name(columns: frozenset[str], balances: Collection[Balance]) -> str:
    """The account for a table that came without `--dataset`."""
    default = default_name(columns)
    own = [b.name for b in balances if columns in b.column_sets or fold(b.name) == fold(default)]
    others = [b for b in balances if b.is_open and b.name not in own]
    similar = [b.name for b in others if _mostly_overlap(columns, b.column_sets)]
    unused = [b.name for b in others if not b.column_sets]
    if len(own) <= 1 and not similar and not unused:
        return own[0] if own else default
    candidates = [
        *(f"{name!r} (the same columns)" for name in own),
        *(f"{name!r} (mostly the same columns)" for name in similar),
        *(f"{name!r} (has a budget, but no table yet)" for name in unused),
    ]
    raise LedgerError(
        f"--dataset is required, because this table may belong to {' or '.join(candidates)}. "
        "Pass --dataset NAME with the account that covers the same people, or with a new name if "
        "these are other people."
    )


def _mostly_overlap(columns: frozenset[str], seen: Collection[frozenset[str]]) -> bool:
    """Whether the account has seen most of the table, or the table holds most of one it saw."""
    all_seen = frozenset[str]().union(*seen)
    return _most(columns, within=all_seen) or any(_most(old, within=columns) for old in seen)


def _most(columns: frozenset[str], *, within: frozenset[str]) -> bool:
    return 2 * len(columns & within) > len(columns)


def refuse_misspelling(name: str, balances: Iterable[Balance]) -> None:
    """A slip in a name would open a new account, and so escape the cap of the one meant."""
    if meant := [repr(b.name) for b in balances if b.is_open and _look_alike(name, b.name)]:
        raise LedgerError(
            f"There is no account {name!r}, but there is {' and '.join(meant)}. Nothing was "
            "charged. Use that name or, if these are other people, open their account first with "
            f"`dpsynth budget set {shlex.quote(name)} --epsilon CAP`."
        )


def _look_alike(first: str, second: str) -> bool:
    one, other = _bare(first), _bare(second)
    if one == other:
        return True
    same_digits = re.findall(r"\d", one) == re.findall(r"\d", other)
    in_long_word = any(len(word) > _LONGEST_TAG for word in _words(first) ^ _words(second))
    return same_digits and in_long_word and _one_slip_apart(one, other)


def _words(name: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return set(re.findall(r"[^\W\d_]+", fold(spaced)))


def _one_slip_apart(a: str, b: str) -> bool:
    """By a letter changed, added or dropped, or two neighbours swapped."""
    while a and a[0] == b[:1]:
        a, b = a[1:], b[1:]
    return a[1:] in (b[1:], b) or a == b[1:] or a == b[:2][::-1] + b[2:]
