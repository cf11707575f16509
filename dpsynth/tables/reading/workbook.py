"""xlsx workbooks: the one sheet that holds a table."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import python_calamine as calamine

from dpsynth.errors import InputError
from dpsynth.tables import limits
from dpsynth.tables.reading import columns, grid
from dpsynth.tables.reading.header import Row, declared_header, find_header, first_rows
from dpsynth.tables.reading.raw import RawTable
from dpsynth.tables.reading.spelling import cell_text

# A tag that closes itself is a cell with only a style, which takes no room.
_CELL_ADDRESS = re.compile(rb""" r=["']([A-Z]{1,7})(\d{1,10})["'][^<>]*+(?<!/)>""")
_CHUNK_BYTES = 2**22


@dataclass(frozen=True, repr=False)
class _Sheet:
    contents: calamine.CalamineSheet
    head: list[Row]


def read(path: Path, expected: Collection[str]) -> RawTable:
    with _opened(path) as workbook:
        sheet = _table_sheet(workbook, expected)
        header = find_header(sheet.head, expected, unit="row")
        rows = sheet.contents.to_python(skip_empty_area=False, empty_as_none=True)
    numbers = [
        number
        for number, row in enumerate(rows, start=1)
        if number > header.number and row.count(None) < len(row)
    ]
    body = [rows[number - 1] for number in numbers]
    cells = [columns.from_objects([row[at] for row in body]) for at in range(len(rows[0]))]
    grid.check(header, cells, lambda row: f"Row {numbers[row]}")
    records = grid.record_mask(header, cells)
    return RawTable.of(header.names, (grid.keep(cells[at], records) for at in header.filled))


def read_names(path: Path) -> tuple[str, ...]:
    with _opened(path) as workbook:
        return find_header(_table_sheet(workbook, ()).head, (), unit="row").names


@contextmanager
def _opened(path: Path) -> Iterator[calamine.CalamineWorkbook]:
    try:
        _check_size(path)
        with path.open("rb") as stream, calamine.CalamineWorkbook.from_filelike(stream) as workbook:
            yield workbook
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise InputError(
            f"{path} is damaged, protected by a password or not an xlsx workbook. "
            "Save it again as xlsx, with no password."
        ) from None
    except OverflowError:
        raise InputError(
            f"{path} shows a huge number as a time. Clear the time format from that cell."
        ) from None


def _check_size(path: Path) -> None:
    """A sheet is loaded as a full rectangle, so one far-off cell can claim all the memory."""
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
        limits.check_unpacked(sum(part.file_size for part in parts), path.stat().st_size)
        for part in parts:
            width = height = 0
            with archive.open(part) as stream:  # reading also proves the size that it claims
                text = b""
                while chunk := stream.read(_CHUNK_BYTES):
                    text = text[-256:] + chunk
                    if addresses := _CELL_ADDRESS.findall(text):
                        letters, digits = map(set, zip(*addresses, strict=True))
                        width = max(width, *map(_column_number, letters))
                        height = max(height, *map(int, digits))
                        limits.check_cells(width * height, limits.MAX_SHEET_CELLS)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**power for power, letter in enumerate(reversed(letters)))


def _table_sheet(workbook: calamine.CalamineWorkbook, expected: Collection[str]) -> _Sheet:
    sheets = [
        _load(workbook, about.name)
        for about in workbook.sheets_metadata
        if about.typ == calamine.SheetTypeEnum.WorkSheet
        and about.visible == calamine.SheetVisibleEnum.Visible
    ]
    filled = [sheet for sheet in sheets if sheet.head]
    declared = [sheet for sheet in filled if declared_header(sheet.head, expected)]
    wider_than_notes = [s for s in filled if any(len(row.filled) > 1 for row in s.head)]
    tables = declared or wider_than_notes or filled
    if not tables:
        raise InputError("The workbook's visible sheets are empty. Put the table on one of them.")
    if len(tables) > 1:
        listed = ", ".join(repr(sheet.contents.name) for sheet in tables)
        raise InputError(
            f"The workbook has a table on each of the sheets {listed}. Hide or delete all but "
            "one, or declare the columns of the one that you want in a schema."
        )
    return tables[0]


def _load(workbook: calamine.CalamineWorkbook, name: str) -> _Sheet:
    contents = workbook.get_sheet_by_name(name, load_merged_cells=False)
    top = contents.start[0] if contents.start else 0
    rows = contents.to_python(skip_empty_area=False, nrows=top + 1_000)
    texts = ([cell_text(value) or "" for value in row] for row in rows)
    return _Sheet(contents, first_rows(enumerate(texts, start=1)))
