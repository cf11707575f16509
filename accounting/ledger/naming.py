"""Which account a table belongs to. In doubt this refuses, rather than open a fresh budget."""

import hashlib
import unicodedata
from collections.abc import Collection, Iterable

from accounting.ledger.balance import Balance
from accounting.ledger.errors import LedgerError

_LONGEST_NAME = 100


def clean_name(name: str) -> str:
    """`name` without stray whitespace, if an account may be called that."""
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
    return frozenset("".join(filter(str.isalnum, fold(column))) for column in columns)


def default_name(columns: frozenset[str]) -> str:
    """The first columns in alphabetical order, and a digest of them all: age-city-3fa2c1."""
    ordered = sorted(columns)
    digest = hashlib.sha256("\n".join(ordered).encode()).hexdigest()[:6]
    return "-".join([*(column[:12] for column in ordered[:2] if column), digest])


def infer_name(columns: frozenset[str], balances: Collection[Balance]) -> str:
    """The account for a table that came without `--dataset`."""
    default = default_name(columns)
    own = [b.name for b in balances if columns in b.column_sets or fold(b.name) == fold(default)]
    # An account that only notes a refused release has no budget that a new one could dodge.
    opened = [b for b in balances if any(r.kind in ("charge", "budget") for r in b.records)]
    others = [b for b in opened if b.name not in own]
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
