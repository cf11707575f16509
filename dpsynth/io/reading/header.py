"""Finds the header among the first rows of a CSV file or a sheet, by the rows below it.

Names are published as they stand, so every doubt ends in a refusal, never in a guess that could
publish a record. For the same reason no message here quotes a row. The counts and shares by which
rows are judged were set by hand, and the tests hold the cases that they must get right.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise

from dpsynth.errors import InputError
from dpsynth.io import limits
from dpsynth.io.reading.checks import trim_name

_ROWS_EXAMINED = 200
_VALUES_JUDGED = 25
_LONGEST_VALUE = 200
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_NUMBER = r"[-+−($€£¥ ]*[.,]?\d[\d.,' \xa0\u202f]*+(e[-+]?\d+)?[ %)$€£]*+"
_UNIT = (
    r"([kcdmµμun]?(g|m|l|s|mol|iu)[²2]?|mmhg|bpm|lbs?|oz|ft|in|kcal|°[cf]?|[%$€£]|usd|eur|gbp"
    r"|(year|yr|month|week|day|hour|hr|min|minute|second)s?|[hky])(/\w+)?"
)
_KINDS = {
    "year": r"(19|20)\d\d",
    "date": rf"(\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|(19|20)\d\d-\d\d|\d\d?:\d\d)([T :].*)?"
    rf"|(\d\d?[- ])?{_MONTH}[- ][\d ,]+",
    "number": _NUMBER,
    "contact": r"[^@\s]+@[^@\s]+\.\w+|https?://\S+|\+?(?:[-() ]*\d){9,}",
    "range": rf"([<>≤≥=~≈\[\]]+|under|over|less than|more than)?{_NUMBER}"
    rf"(([-–—/x;±\"]|to){_NUMBER})?([+\[\]\"]|(or|and) (more|less|over|under|older))?",
    "quantity": rf"[<>≤≥=~≈]*{_NUMBER}((-|–|to){_NUMBER})?\+? ?{_UNIT}",
    "placeholder": r"n/?a|#n/a|nan|null|none|unknown|missing|true|false|[-?.]+",
}
_KIND = re.compile("|".join(f"(?P<{kind}>{form})" for kind, form in _KINDS.items()), re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class Row:
    """Trimmed cells, and the lines or the sheet's row on which they start and end."""

    number: int
    last_line: int
    cells: Sequence[str]

    @cached_property
    def filled(self) -> dict[int, str]:
        """The cells that are not empty, by position."""
        return {position: cell for position, cell in enumerate(self.cells) if cell}

    @property
    def names(self) -> tuple[str, ...]:
        """The names that this row would give the columns."""
        return tuple(self.filled.values())


@dataclass
class _Evidence:
    """Counts of columns, by what a row's cell suggests."""

    headings: int = 0  # a declared name, or a word above numbers or dates
    outsiders: int = 0  # a word above a few labels that repeat, and not one of them
    values: int = 0  # a number, range, date, address or code
    labels: int = 0  # a word that recurs in its own column, or stands in for a value

    @property
    def is_record(self) -> bool:
        """Whether the evidence of a record matches or outweighs that of a header."""
        # A column named "smoker" may well hold the label "smoker", so a label counts for less.
        return 2 * self.values + self.labels >= max(1, self.headings + bool(self.outsiders))


def first_rows(numbered: Iterable[tuple[int, int, Sequence[str]]]) -> list[Row]:
    """Enough rows to find the header by, less the empty ones and Markdown's code fences."""
    rows = (Row(first, last, list(map(trim_name, cells))) for first, last, cells in numbered)
    kept = (row for row in rows if row.filled and not row.cells[0].startswith("```"))
    return list(islice(kept, _ROWS_EXAMINED))


def declared_header(rows: Sequence[Row], expected: Collection[str]) -> Row | None:
    """The first row made of the declared names, or largely so: a schema may leave some out."""
    declared = set(expected)
    for at, row in enumerate(rows):
        names = set(row.names)
        shared = len(names & declared)
        if shared >= 2 and 2 * shared >= max(len(names), len(declared)):
            return row
        # One name alone could be somebody's cell, so it must also start a block of rows.
        if names == declared and (at == 0 or _gap_between(rows[at - 1], row)):
            return row
        if declared and declared <= names:  # a record lower down must never outbid this row
            return None
    return None


def find_header(rows: Sequence[Row], expected: Collection[str], unit: str = "line") -> Row:
    """The row that names the columns. `unit` is what messages call a row."""
    if not rows:
        raise InputError("The file is empty. It needs a header row that names its columns.")
    limits.check_columns(max(len(row.filled) for row in rows))
    header = declared_header(rows, expected) or _undeclared_header(rows, expected, unit)
    positions: dict[str, int] = {}
    for position, name in header.filled.items():
        if len(name) > limits.MAX_CELL_CHARACTERS:
            raise limits.cell_too_long("The header")
        if positions.setdefault(name, position) != position:
            raise InputError(
                f"Columns {positions[name] + 1} and {position + 1} have the same name in "
                f"{unit} {header.number}. Rename one of them, or add a header row if there is none."
            )
    below = [row for row in rows if row.number > header.number]
    if below and _holds_units(below):
        raise InputError(f"{unit.title()} {below[0].number} looks like a row of units. Delete it.")
    return header


def _undeclared_header(rows: Sequence[Row], expected: Collection[str], unit: str) -> Row:
    fills = Counter(position for row in rows for position in row.filled)
    columns = sorted(at for at, count in fills.items() if count >= max(2, len(rows) / 4))
    at = next(at for at in range(len(rows)) if not _is_title(rows[at:], columns))
    titles, rows, header = rows[:at], rows[at:], rows[at]
    evidence, place = _evidence(rows, expected), f"{unit} {header.number}"
    declare = f"If {place} is the header, declare its names in a schema."
    if evidence.is_record or _hides_a_record(rows, evidence):
        raise InputError(
            f"The file seems to have no header row: {place} looks like a record, which would be "
            "published as column names. Add a header row that names every column, and in a text "
            f"file separate them with commas or tabs. {declare}"
        )
    if titles and not _is_clearly_header(header, evidence, titles):
        raise InputError(
            f"Cannot tell whether {place} is the header, or a record under a header that lacks "
            f"names. Delete any title above the header, and name every column. {declare}"
        )
    # A title as wide as the table shows only by the gap, and the header, below it.
    gaps = [_gap_between(upper, lower) for upper, lower in pairwise(rows[:4])]
    if gaps and gaps[0] and not (len(gaps) > 1 and all(gaps)) and not _evidence(rows[1:]).is_record:
        raise InputError(
            f"Cannot tell whether {place} is the header or a title. Delete any title, and the "
            f"empty {unit} below it. {declare}"
        )
    words = [re.split(r"[\s:^~]+", row.names[0]) for row in rows]
    is_split = len(header.filled) == 1 and len(set(map(len, words))) == 1 and not evidence.headings
    if is_split and _weigh(words[0], words[1:], ()).headings:
        raise InputError(
            f"The columns from {place} down seem to be separated by spaces or signs. Separate them "
            f"with commas or tabs. If there is just one column, declare its name in a schema."
        )
    return header


def _is_title(rows: Sequence[Row], columns: Sequence[int]) -> bool:
    """Whether the first row fills far fewer of the table's columns, or fewer and is set apart."""
    filled = list(rows[0].filled)
    if len(rows) == 1 or filled == columns[1:]:  # the header of a table with an unnamed index
        return False
    if _gap_between(rows[0], rows[1]):
        return len(filled) < len(columns)
    return 2 * len(filled) <= len(columns)


def _is_clearly_header(row: Row, evidence: _Evidence, titles: Sequence[Row]) -> bool:
    """What was skipped as a title may be the true header, so the row below needs proof."""
    if evidence.headings:
        return evidence.headings > 2 * (evidence.values + evidence.labels)
    plain_titles = all(len(title.filled) == 1 for title in titles)
    return plain_titles and (_gap_between(titles[-1], row) or evidence.outsiders >= 2)


def _hides_a_record(rows: Sequence[Row], evidence: _Evidence) -> bool:
    """Whether the first row's words line up with those below, as under an unknown separator."""
    cells = rows[0].names
    if (len(cells) > 1 and (evidence.headings or evidence.outsiders)) or any(map(_kind, cells)):
        return False
    lines = (re.sub(r"\d+(\.\d+)?", "9", " ".join(row.names)) for row in rows)
    first, *below = (re.findall(r"[^\W_]+", line) for line in lines)
    if evidence.headings and first.count("9") < 3:  # as for "Sales 2023-2024" above numbers
        below = [words if len(words) == len(first) else [] for words in below]
    for at in range(-len(first), len(first)) if len(first) > 1 else ():  # from either end
        alike = sum(words[at] == first[at] for words in below if -len(words) <= at < len(words))
        # A number must stand above numbers in half of the rows, and a word recur in a tenth.
        if (2 * alike >= len(below)) if "9" in first[at] else (10 * alike > len(below)):
            return True
    return False


def _holds_units(rows: Sequence[Row]) -> bool:
    """Whether the first row has nothing but units, above numbers. Dashes alone may be a record."""
    first, *below = rows
    return set(first.cells) != {"-"} and all(
        re.fullmatch(rf"[(\[]\D*[)\]]|-|{_UNIT}", cell, re.IGNORECASE)
        and _is_measured([row.filled[at] for row in below if at in row.filled])
        for at, cell in first.filled.items()
    )


def _evidence(rows: Sequence[Row], expected: Collection[str] = ()) -> _Evidence:
    first, *below = (row.cells for row in rows)
    # Files joined end to end repeat their header. A record can have twins too, so they are
    # set aside only where something else says that this is a header.
    evidence = _weigh(first, [cells for cells in below if cells != first], expected)
    return evidence if evidence.headings or first not in below else _weigh(first, below, expected)


def _weigh(
    row: Sequence[str], below: Sequence[Sequence[str]], declared: Collection[str]
) -> _Evidence:
    evidence, series = _Evidence(), _series(row)
    quantities = [name for name in row if _kind(name) == "quantity"]  # several may be time points
    for position, name in enumerate(row):
        if not name or name in series:
            continue
        column = [cells[position] for cells in below if position < len(cells) and cells[position]]
        repeats = len(column) >= 2 * len(set(column)) > 0
        # In a long table, one person who types the column's name is not enough.
        recurs = column.count(name) > (len(column) > _VALUES_JUDGED)
        if name in declared:
            evidence.headings += 1
        elif _is_value(name, column[:_VALUES_JUDGED], repeats):
            evidence.values += 1
        elif recurs or _kind(name) == "placeholder" or quantities == [name]:
            evidence.labels += 1
        elif _kind(name) is None and _is_measured(column):
            evidence.headings += 1
        elif repeats and name not in column:
            evidence.outsiders += 1
    return evidence


def _is_value(name: str, column: Sequence[str], repeats: bool) -> bool:
    match kind := _kind(name):
        case "number" | "contact" | "range":
            return True
        case "year" | "date" | "quantity":  # these also head the columns of wide tables
            return not column or kind in map(_kind, column)
    # A code. Q1 above the few answers A1 to A5 is not one, so there the letters must agree too.
    shapes = (re.sub(r"\d", "9", text) for text in (name, *column))
    shape, *others = shapes if repeats else (re.sub("[A-Z]", "A", text) for text in shapes)
    return "9" in shape and 2 * others.count(shape) > len(others)


def _series(row: Sequence[str]) -> Collection[str]:
    """The row's cells that count like headings: 2019, 2020 or 1, 2, 3, 4 or <18, 18-64, 65+."""
    ranges = {name: re.findall(r"\d+", name) for name in row if _kind(name) == "range"}
    gaps = {int(after[0]) - int(before[-1]) for before, after in pairwise(ranges.values())}
    if len(ranges) >= 3 and gaps <= {0, 1}:
        return ranges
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


def _is_measured(column: Sequence[str]) -> bool:
    """Whether the first cells are mostly numbers, dates and the like."""
    kinds = [_kind(cell) for cell in column[:_VALUES_JUDGED]]
    return 2 * sum(kind not in (None, "placeholder") for kind in kinds) > len(kinds)


def _gap_between(upper: Row, lower: Row) -> bool:
    return lower.number > upper.last_line + 1
