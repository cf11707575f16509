"""The cells below a header, cut down to the table: named columns, and rows that hold a record."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.errors import InputError
from dpsynth.tables.reading.header import Row
from dpsynth.tables.reading.raw import compacted

_BLANK = r"^[\s\p{Z}]*$"
_BLANK_OR_ROW_NUMBER = r"^[\s\p{Z}]*\d*[\s\p{Z}]*$"
_TOTAL = re.compile(r"\s*((grand )?totals?|sum|average)\s*:?\s*", re.IGNORECASE)
_LETTER = re.compile(r"[^\W\d]")
_FOOTER_ROWS = 5


def check(
    header: Row,
    columns: Sequence[pa.DictionaryArray],
    place_of: Callable[[int], str],
    is_last: bool = True,
    totals: Collection[tuple[str, str]] = (),
) -> None:
    """Refuse what is no part of anyone's record. `place_of` names a row for the message.

    `totals` holds the `total_labels` of the blocks above.
    """
    _check_unnamed_columns(header, columns, place_of)
    if is_last:
        named = {name: columns[position] for position, name in header.filled.items()}
        _check_no_totals(named, place_of, totals)


def total_labels(columns: Mapping[str, pa.DictionaryArray]) -> set[tuple[str, str]]:
    """Each column's labels such as "Total". One that recurs is an ordinary label."""
    found = set()
    for name, cells in columns.items():
        like = pc.match_substring_regex(cells.dictionary, f"(?i)^{_TOTAL.pattern}$")
        found |= {(name, text.strip()) for text in cells.dictionary.filter(like).to_pylist()}
    return found


def record_mask(header: Row, columns: Sequence[pa.DictionaryArray]) -> pa.Array | None:
    """Which rows are neither empty nor the header over again, or None if all are."""
    if len(header.filled) == 1:  # here an empty cell is a record with a missing value
        return None
    empty = _in_every(_matches(columns[position], _BLANK) for position in header.filled)
    repeated = _in_every(_equals(columns[at], name) for at, name in header.filled.items())
    unwanted = pc.or_(empty, repeated)
    return pc.invert(unwanted) if unwanted.true_count else None


def keep(cells: pa.DictionaryArray, mask: pa.Array | None) -> pa.DictionaryArray:
    return cells if mask is None else compacted(cells.filter(mask))


def _check_no_totals(
    columns: Mapping[str, pa.DictionaryArray],
    place_of: Callable[[int], str],
    above: Collection[tuple[str, str]],
) -> None:
    """A row of totals would put every person in the table twice."""
    height = len(next(iter(columns.values())))
    for row in range(max(0, height - _FOOTER_ROWS), height):
        texts = ((name, (cells[row].as_py() or "").strip()) for name, cells in columns.items())
        filled = [(name, text) for name, text in texts if text]
        if len(filled) < 2 or any(_LETTER.search(text) for _, text in filled[1:]):
            continue
        name, label = filled[0]
        is_total = _TOTAL.fullmatch(label) and filled[0] not in above
        if is_total and _equals(columns[name], label).true_count == 1:
            raise InputError(f"{place_of(row)} looks like a row of totals. Delete it.")


def _check_unnamed_columns(
    header: Row, columns: Sequence[pa.DictionaryArray], place_of: Callable[[int], str]
) -> None:
    """Only the header makes a column. The rest must be empty, or an index on the left."""
    first_named = min(header.filled)
    for position, cells in enumerate(columns):
        if position in header.filled:
            continue
        allowed = _BLANK_OR_ROW_NUMBER if position < first_named else _BLANK
        strays = pc.indices_nonzero(pc.invert(_matches(cells, allowed)))
        if len(strays):
            raise InputError(
                f"{place_of(strays[0].as_py())} has a value in column {position + 1}, which has no "
                "name in the header. Name the column or remove the value; in a CSV file, put "
                "quotes around any cell that contains the separator."
            )


def _matches(cells: pa.DictionaryArray, pattern: str) -> pa.Array:
    """True for nulls too."""
    found = pc.match_substring_regex(cells.dictionary, pattern).take(cells.indices)
    return pc.or_kleene(cells.indices.is_null(), found)


def _equals(cells: pa.DictionaryArray, text: str) -> pa.Array:
    literal = "".join(f"\\x{{{ord(character):x}}}" for character in text)
    return pc.and_(cells.indices.is_valid(), _matches(cells, rf"^[\s\x{{feff}}]*{literal}\s*$"))


def _in_every(masks: Iterable[pa.Array]) -> pa.Array:
    """Stops early: in a clean file the first column settles it."""
    result = None
    for mask in masks:
        result = mask if result is None else pc.and_(result, mask)
        if not result.true_count:
            break
    return result
