"""xlsx output. Each cell is written as its own type, so no text is taken for a formula."""

import datetime as dt
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from dpsynth.errors import InputError
from dpsynth.io.paths import temporary_folder
from dpsynth.io.writing.text import as_text, is_number, is_plain_boolean, places_of

_LONGEST_TEXT = 32_767
_EXACT_BELOW = 10**15  # Excel keeps fifteen digits
_FIRST_DAY = dt.date(1900, 3, 1)  # and its calendar is wrong, or absent, before this


def write_workbook(table: pa.Table, path: Path) -> None:
    """Write the table as a workbook of one sheet, below a frozen header."""
    try:
        with temporary_folder() as folder:
            options = {"constant_memory": True, "use_zip64": True, "tmpdir": folder}
            with xlsxwriter.Workbook(path, options) as workbook:
                _fill(workbook, table)
    except FileCreateError as error:
        raise error.args[0] from None  # the OSError inside it


def _fill(workbook: Any, table: pa.Table) -> None:
    sheet = workbook.add_worksheet()
    sheet.freeze_panes(1, 0)
    for position, field in enumerate(table.schema):
        # A date or number that does not fit its column shows as ####.
        sheet.set_column(position, position, max(len(field.name[:40]) + 2, _width(field)))
        _write_text(sheet, 0, position, field.name)
    writers = [_cell_writer(workbook, sheet, at, field) for at, field in enumerate(table.schema)]
    top = 1
    for batch in table.to_batches(max_chunksize=2**14):
        texts = [as_text(batch[at], field).to_pylist() for at, field in enumerate(table.schema)]
        values = [column.to_pylist() for column in batch.columns]
        for row in range(batch.num_rows):
            for at, write in enumerate(writers):
                if texts[at][row] is not None:
                    write(top + row, values[at][row], texts[at][row])
                elif len(writers) == 1:  # readers skip an empty row
                    _write_text(sheet, top + row, at, "")
        top += batch.num_rows


def _cell_writer(
    workbook: Any, sheet: Any, position: int, field: pa.Field
) -> Callable[[int, Any, str], None]:
    code = _number_format(field)
    style = workbook.add_format({"num_format": code}) if code else None
    if is_plain_boolean(field):
        native = sheet.write_boolean
    elif is_number(field.type):
        native = sheet.write_number
    else:
        native = sheet.write_datetime if code else None

    def write(row: int, value: Any, text: str) -> None:
        if native and _sheet_can_hold(value):
            native(row, position, value, style)
        else:
            _write_text(sheet, row, position, text)

    return write


def _number_format(field: pa.Field) -> str | None:
    kind = field.type
    if is_number(kind):
        places = 0 if pa.types.is_integer(kind) and places_of(field) is None else places_of(field)
        return None if places is None else f"0.{'0' * places}".rstrip(".")
    if pa.types.is_date(kind):
        return "yyyy-mm-dd"
    if pa.types.is_time(kind):
        return "hh:mm:ss"
    if pa.types.is_duration(kind):
        return "[h]:mm:ss"
    if pa.types.is_timestamp(kind) and kind.tz is None:
        return "yyyy-mm-dd hh:mm:ss"
    return None


def _width(field: pa.Field) -> int:
    return 26 if pa.types.is_timestamp(field.type) else 14


def _sheet_can_hold(value: Any) -> bool:
    match value:
        case dt.date():
            return value.toordinal() >= _FIRST_DAY.toordinal()
        case dt.timedelta():  # a negative one shows as ####
            return value >= dt.timedelta(0)
        case int():
            return abs(value) < _EXACT_BELOW
        case float():
            return math.isfinite(value)
        case _:
            return True


def _write_text(sheet: Any, row: int, position: int, text: str) -> None:
    if len(text) > _LONGEST_TEXT:
        raise InputError(
            f"Column {position + 1} has a text of more than {_LONGEST_TEXT:,} characters, which "
            "is too long for a sheet. Write a .csv or .parquet file."
        )
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would copy this into the sheet as markup, which could hold a formula.
        sheet.write_rich_string(row, position, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, position, text)
