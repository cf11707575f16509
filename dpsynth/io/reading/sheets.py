"""The one sheet of a workbook that holds a table, and the records in a sheet or CSV file."""

import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.errors import InputError
from dpsynth.io import limits
from dpsynth.io.parts import RawTable, compacted
from dpsynth.io.reading.header import Row, declared_header, find_header, first_rows
from dpsynth.io.reading.spelling import cell_text, from_objects
from dpsynth.io.sources import TableFile

_BLANK = r"^[\s\p{Z}]*(```\s*)?$"  # or the fence that ends a table copied from Markdown
_BLANK_OR_ROW_NUMBER = rf"{_BLANK}|^[\s\p{{Z}}]*\d+[\s\p{{Z}}]*$"
_TOTAL = r"(?i)^\s*((grand )?totals?|sum|average)\s*:?\s*$"
_FOOTER_ROWS = 5  # how far from the end totals are sought, set by hand
_ROW_OR_CELL = re.compile(
    rb"""<(?:[^\s<>:]++:)?(row|c)(?=[\s/>])(?:[^<>]*?\sr\s*=\s*["']([A-Za-z]{0,7})(\d{1,20}))?"""
    rb"[^<>]*+(?:(?<!/)(>))?"  # a tag that closes itself holds only a style, and takes no room
)
_CHUNK_BYTES = 2**22


def read_workbook(file: TableFile) -> list[RawTable]:
    """The table on the sheet whose header is declared, or else the only one that has a table."""
    sheets, expected = _sheets(file.path), file.expected
    heads = {
        position: first_rows((n, n, [cell_text(v) or "" for v in row]) for n, row in rows.items())
        for position, rows in sheets.items()
    }
    declared = [at for at, head in heads.items() if declared_header(head, expected)]
    wider_than_notes = [at for at, head in heads.items() if any(row.names[1:] for row in head)]
    tables = declared or wider_than_notes or [at for at, head in heads.items() if head]
    if not tables:
        raise InputError("The workbook's visible sheets are empty. Put the table on one of them.")
    if len(tables) > 1:  # a sheet may be named after a person
        raise InputError(
            f"Visible sheets {', '.join(map(str, tables))} each hold a table. Hide or delete all "
            "but one, or declare the columns of the one that you want in a schema."
        )
    header, rows = find_header(heads[tables[0]], expected, unit="row"), sheets[tables[0]]
    numbers = [number for number in rows if number > header.number]
    values = ([rows[number][at] for number in numbers] for at in range(len(header.cells)))
    cells = {
        at: from_objects(column)
        for at, column in enumerate(values)
        if at in header.filled or column.count(None) < len(column)
    }
    return [records(header, cells, lambda row: f"Row {numbers[row]}")]


def _sheets(path: Path) -> dict[int, dict[int, Sequence[object]]]:
    """The rows that are not empty, by their numbers, of each visible sheet, by its position."""
    import python_calamine as calamine

    try:
        _check_size(path)
        with path.open("rb") as stream, calamine.CalamineWorkbook.from_filelike(stream) as book:
            shown = calamine.SheetVisibleEnum.Visible
            visible = (about for about in book.sheets_metadata if about.visible == shown)
            return {
                position: _rows(book.get_sheet_by_name(about.name, load_merged_cells=False))
                for position, about in enumerate(visible, start=1)
                if about.typ == calamine.SheetTypeEnum.WorkSheet
            }
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise InputError(
            f"{path} is damaged, protected by a password or not an xlsx workbook. "
            "Save it again as xlsx, with no password."
        ) from None
    except OverflowError:
        raise InputError(
            f"{path} shows a huge number as a time. Clear the time format from that cell."
        ) from None


def _rows(sheet: Any) -> dict[int, Sequence[object]]:
    rows = enumerate(sheet.to_python(skip_empty_area=False, empty_as_none=True), start=1)
    return {number: row for number, row in rows if row.count(None) < len(row)}


def _check_size(path: Path) -> None:
    """A sheet is loaded as a full rectangle, so one far-off cell can claim all the memory."""
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
        limits.check_unpacked(sum(part.file_size for part in parts), path.stat().st_size)
        sizes = [_size(archive.open(part)) for part in parts]
    spanned, filled = sum(span for span, _ in sizes), sum(count for _, count in sizes)
    plausible = max(limits.FREE_SHEET_CELLS, limits.MAX_SHEET_SPARSITY * filled)
    limits.check_cells(spanned, min(limits.MAX_SHEET_CELLS, plausible))


def _size(part: IO[bytes]) -> tuple[int, int]:
    """How many cells lie between A1 and the farthest filled one, and how many are filled."""
    row = column = width = height = filled = 0
    rest = b""
    while chunk := part.read(_CHUNK_BYTES):  # reading also proves the size that the part claims
        text, end, rest = (rest + chunk).rpartition(b">")
        for tag, letters, digits, has_value in _ROW_OR_CELL.findall(text + end):
            if tag == b"row":  # a row or a cell with no address follows the one before
                row, column = int(digits or row + 1), 0
                continue
            column = 0 if letters else column + 1
            for letter in letters.upper():
                column = 26 * column + letter - ord("@")
            if has_value:
                width, height = max(width, column), max(height, int(digits or row))
                filled += 1
    return width * height, filled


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
