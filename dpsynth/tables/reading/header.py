"""Find the header among the first rows of a CSV file or a sheet.

Names are published as they stand, so every doubt ends in a refusal, never in a guess that could
publish a record. For the same reason no message here quotes the row.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise

from dpsynth.errors import InputError
from dpsynth.tables import limits
from dpsynth.tables.reading.evidence import Evidence, weigh
from dpsynth.tables.reading.raw import trim_name

_ROWS_EXAMINED = 200


@dataclass(frozen=True, repr=False)
class Row:
    number: int
    """The line, or the sheet's row, on which it starts."""
    cells: Sequence[str]
    last_line: int

    @cached_property
    def filled(self) -> dict[int, str]:
        return {position: cell for position, cell in enumerate(self.cells) if cell}

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.filled.values())


def first_rows(numbered: Iterable[tuple[int, Sequence[str]]]) -> list[Row]:
    """Enough trimmed rows to find the header by, less the empty ones."""
    rows = (
        Row(number, [trim_name(cell) for cell in cells], number + "".join(cells).count("\n"))
        for number, cells in numbered
        if any(map(trim_name, cells))
    )
    return list(islice(rows, _ROWS_EXAMINED))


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
    """`unit` is what messages call a row."""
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
    return header


def _undeclared_header(rows: Sequence[Row], expected: Collection[str], unit: str) -> Row:
    columns = _columns_in_use(rows)
    at = next(at for at in range(len(rows)) if not _is_title(rows[at:], columns))
    header = rows[at]
    evidence = _evidence(rows[at:], expected)
    place = f"{unit} {header.number}"
    declare = f"If {place} is the header, declare its names in a schema."
    if evidence.is_record:
        raise InputError(
            f"The file seems to have no header row: {place} looks like a record, which would be "
            f"published as column names. Add a header row that names every column. {declare}"
        )
    if at > 0 and not _is_clearly_header(header, evidence, titles=rows[:at]):
        raise InputError(
            f"Cannot tell whether {place} is the header, or a record under a header that lacks "
            f"names. Delete any title above the header, and name every column. {declare}"
        )
    if _stands_above_another_header(rows[at:]):
        raise InputError(
            f"Cannot tell whether {place} is the header or a title. Delete any title, and the "
            f"empty {unit} below it. {declare}"
        )
    return header


def _columns_in_use(rows: Sequence[Row]) -> list[int]:
    """Positions that many rows fill. One stray cell is never enough."""
    fills = Counter(position for row in rows for position in row.filled)
    return sorted(position for position, count in fills.items() if count >= max(2, len(rows) / 4))


def _is_title(rows: Sequence[Row], columns: Sequence[int]) -> bool:
    """Whether the first row is much narrower than the table, or narrower and set apart."""
    filled = list(rows[0].filled)
    if len(rows) == 1 or filled == columns[1:]:  # the header of a table with an unnamed index
        return False
    if _gap_between(rows[0], rows[1]):
        return len(filled) < len(columns)
    return 2 * len(filled) <= len(columns)


def _evidence(rows: Sequence[Row], expected: Collection[str] = ()) -> Evidence:
    first, *below = (row.cells for row in rows)
    # Files joined end to end repeat their header. A record can have twins too, so they are
    # set aside only where something else says that this is a header.
    evidence = weigh(first, [cells for cells in below if cells != first], expected)
    return evidence if evidence.headings or first not in below else weigh(first, below, expected)


def _is_clearly_header(row: Row, evidence: Evidence, titles: Sequence[Row]) -> bool:
    """What was skipped as a title may be the true header, so the row below needs proof."""
    if evidence.headings:
        return evidence.headings > 2 * (evidence.values + evidence.labels)
    plain_titles = all(len(title.filled) == 1 for title in titles)
    return plain_titles and (_gap_between(titles[-1], row) or evidence.outsiders >= 2)


def _stands_above_another_header(rows: Sequence[Row]) -> bool:
    """A title as wide as the table shows only by the gap, and the header, below it."""
    gaps = [_gap_between(upper, lower) for upper, lower in pairwise(rows[:4])]
    is_double_spaced = len(gaps) > 1 and all(gaps)
    if not gaps or not gaps[0] or is_double_spaced:
        return False
    return not _evidence(rows[1:]).is_record


def _gap_between(upper: Row, lower: Row) -> bool:
    return lower.number > upper.number + 1 + sum(cell.count("\n") for cell in upper.cells)
