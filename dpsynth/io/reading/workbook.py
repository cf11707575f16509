"""xlsx workbooks: the one sheet that holds a table."""

import re
import zipfile
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import IO

import python_calamine as calamine

from dpsynth.errors import InputError
from dpsynth.io import limits
from dpsynth.io.reading import columns, grid
from dpsynth.io.reading.header import declared_header, find_header, first_rows
from dpsynth.io.reading.raw import RawTable
from dpsynth.io.reading.spelling import cell_text

_ROW_OR_CELL = re.compile(
    rb"""<(?:[^\s<>:]++:)?(row|c)(?=[\s/>])(?:[^<>]*?\sr\s*=\s*["']([A-Za-z]{0,7})(\d{1,20}))?"""
    rb"[^<>]*+(?:(?<!/)(>))?"  # a tag that closes itself holds only a style, and takes no room
)
_CHUNK_BYTES = 2**22


def read(path: Path, expected: Collection[str]) -> RawTable:
    sheets = _sheets(path)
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
        at: columns.from_objects(column)
        for at, column in enumerate(values)
        if at in header.filled or column.count(None) < len(column)
    }
    return grid.records(header, cells, lambda row: f"Row {numbers[row]}")


def read_names(path: Path) -> tuple[str, ...]:
    return read(path, ()).names


def _sheets(path: Path) -> dict[int, dict[int, Sequence[object]]]:
    """The rows that are not empty, by their numbers, of each visible sheet, by its position."""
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


def _rows(sheet: calamine.CalamineSheet) -> dict[int, Sequence[object]]:
    rows = enumerate(sheet.to_python(skip_empty_area=False, empty_as_none=True), start=1)
    return {number: row for number, row in rows if row.count(None) < len(row)}


def _check_size(path: Path) -> None:
    """A sheet is loaded as a full rectangle, so one far-off cell can claim all the memory."""
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
        limits.check_unpacked(sum(part.file_size for part in parts), path.stat().st_size)
        sizes = [_size(archive.open(part)) for part in parts]
    limits.check_sheets(sum(span for span, _ in sizes), sum(filled for _, filled in sizes))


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
