"""Whether a row reads as column names or as somebody's record, judged by the rows below it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_KINDS = {
    "year": r"(19|20)\d\d",
    "date": rf"(\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|(19|20)\d\d-\d\d|\d\d?:\d\d)([T :].*)?"
    rf"|(\d\d?[- ])?{_MONTH}[- ][\d ,]+",
    "number": r"[-+−($€£¥ ]*[.,]?\d[\d.,' \xa0\u202f]*(e[-+]?\d+)?[ %)$€£]*",
    "contact": r"[^@\s]+@[^@\s]+\.\w+|https?://\S+|\+?(?:[-() ]*\d){9,}",
    "placeholder": r"n/?a|#n/a|nan|null|none|unknown|missing|true|false|[-?.]+",
}
_KIND = re.compile("|".join(f"(?P<{kind}>{form})" for kind, form in _KINDS.items()), re.IGNORECASE)
_DIGIT = re.compile(r"\d")
_LONGEST_VALUE = 200
_VALUES_JUDGED = 25


@dataclass(frozen=True)
class Evidence:
    """Counts of columns, by what the row's cell suggests."""

    headings: int = 0
    """A declared name, or a word above numbers or dates."""
    outsiders: int = 0
    """A word above a few labels that repeat, and not one of them."""
    values: int = 0
    """A number, date, address or code."""
    labels: int = 0
    """A word that recurs in its own column, or one that stands in for a value."""

    @property
    def is_record(self) -> bool:
        # A column named "smoker" may well hold the label "smoker", so a label counts for less.
        return 2 * self.values + self.labels > self.headings


def weigh(
    row: Sequence[str], below: Sequence[Sequence[str]], declared: Collection[str]
) -> Evidence:
    series = _series(row)
    headings = outsiders = values = labels = 0
    for position, name in enumerate(row):
        if not name or name in series:
            continue
        column = [cells[position] for cells in below if position < len(cells) and cells[position]]
        judged = column[:_VALUES_JUDGED]
        if name in declared:
            headings += 1
        elif _is_value(name, judged):
            values += 1
        elif _kind(name) == "placeholder":
            labels += 1
        elif _kind(name) is None and _mostly([_is_measured(cell) for cell in judged]):
            headings += 1
        elif name in column:
            # In a long table, one person who types the column's name is not enough.
            labels += column.count(name) > (len(column) > _VALUES_JUDGED)
        else:
            outsiders += len(column) >= 2 * len(set(column)) > 0
    return Evidence(headings, outsiders, values, labels)


def _is_value(name: str, column: Sequence[str]) -> bool:
    match _kind(name):
        case "number" | "contact":
            return True
        case "year":  # years and dates also head the columns of wide tables
            return not column or any(_shape(cell) == _shape(name) for cell in column)
        case "date":
            return not column or any(_kind(cell) == "date" for cell in column)
        case _:
            is_code = bool(_DIGIT.search(name))
            return is_code and _mostly([_shape(cell) == _shape(name) for cell in column])


def _series(row: Sequence[str]) -> Collection[str]:
    """The row's whole numbers, if they count like headings: 2019, 2020 or 1, 2, 3, 4."""
    names = [name for name in row if name.isdecimal() and len(name) <= 4]
    steps = {int(after) - int(before) for before, after in pairwise(names)}
    if all(_kind(name) == "year" for name in names):
        counts = steps in ({1}, {-1}) or (len(names) >= 3 and len(steps) == 1 and steps != {0})
    else:
        counts = len(names) >= 4 and steps == {1}
    return set(names) if counts else ()


def _kind(text: str) -> str | None:
    match = _KIND.fullmatch(text) if len(text) <= _LONGEST_VALUE else None
    return match.lastgroup if match else None


def _is_measured(text: str) -> bool:
    return _kind(text) not in (None, "placeholder")


def _shape(text: str) -> str:
    return _DIGIT.sub("9", text)


def _mostly(flags: Sequence[bool]) -> bool:
    return 2 * sum(flags) > len(flags)
