"""The cells below a header, cut down to the table: named columns, and rows that hold a record."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.errors import InputError
from dpsynth.io.reading.header import Row
from dpsynth.io.reading.raw import RawTable, compacted

_BLANK = r"^[\s\p{Z}]*(```\s*)?$"  # or the fence that ends a table copied from Markdown
_BLANK_OR_ROW_NUMBER = rf"{_BLANK}|^[\s\p{{Z}}]*\d+[\s\p{{Z}}]*$"
_TOTAL = r"(?i)^\s*((grand )?totals?|sum|average)\s*:?\s*$"
_FOOTER_ROWS = 5


def records(
    header: Row,
    columns: Mapping[int, pa.DictionaryArray],
    place_of: Callable[[int], str],
    totals: Collection[tuple[str, str]] | None = (),
) -> RawTable:
    """The named columns, less empty rows and repeated headers. `place_of` names a row in errors.

    `totals` holds the `total_labels` of the blocks above, or is None if another block follows.
    """
    for position, cells in columns.items():
        if position not in header.filled:  # it must be empty, or an index on the left
            allowed = _BLANK_OR_ROW_NUMBER if position < min(header.filled) else _BLANK
            if len(strays := pc.indices_nonzero(pc.invert(_matches(cells, allowed)))):
                raise InputError(
                    f"{place_of(strays[0].as_py())} has a value in column {position + 1}, which "
                    "has no name in the header. Name the column or remove the value; in a CSV "
                    "file, put quotes around any cell that contains the separator."
                )
    named = {name: columns[position] for position, name in header.filled.items()}
    if totals is not None:
        _check_no_totals(named, place_of, totals)
    if len(named) == 1:  # here an empty cell is a record with a missing value
        unwanted = _equals(named[header.names[0]], "```")
    else:
        empty = _in_every(_matches(cells, _BLANK) for cells in named.values())
        unwanted = pc.or_(empty, _in_every(_equals(cells, name) for name, cells in named.items()))
    if unwanted.true_count:
        named = {name: compacted(c.filter(pc.invert(unwanted))) for name, c in named.items()}
    return RawTable(header.names, named)


def total_labels(table: RawTable) -> set[tuple[str, str]]:
    """Each column's labels such as "Total". One that recurs is an ordinary label."""
    return {
        (name, text.as_py().strip())
        for name, cells in table.cells.items()
        for text in cells.dictionary.filter(pc.match_substring_regex(cells.dictionary, _TOTAL))
    }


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
        if len(filled) < 2 or any(re.search(r"[^\W\d]", text) for _, text in filled[1:]):
            continue
        name, label = filled[0]
        is_total = re.match(_TOTAL, label) and filled[0] not in above
        if is_total and _equals(columns[name], label).true_count == 1:
            raise InputError(f"{place_of(row)} looks like a row of totals. Delete it.")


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
