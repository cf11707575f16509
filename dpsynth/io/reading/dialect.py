"""A delimited file's separator, and the quoting mistakes that would merge people's rows."""

import math
import re
from collections import deque
from itertools import islice

import clevercsv

from dpsynth.errors import InputError

SEPARATORS = ",;\t|"

_SEPARATOR_HINT = re.compile(rb'"?sep=([^\n\w"])"?[,;\t]*(?=\n)', re.IGNORECASE)
_SAMPLE_BYTES = 2**14
_SAMPLE_LINES = 50


def split_separator(data: bytes, usual: str) -> tuple[str, bytes]:
    """The separator, and the file with Excel's `sep=;` line blanked.

    The detected quote and escape characters go unused: an apostrophe in one person's cell can
    change them, and with them how other people's cells are read.
    """
    if hint := _SEPARATOR_HINT.match(data):
        return hint[1].decode(errors="replace"), data[hint.end() :]
    lines = data[:_SAMPLE_BYTES].replace(b"\0", b"").decode(errors="ignore").splitlines()
    if len(data) > _SAMPLE_BYTES and len(lines) > 1:
        lines.pop()
    sample = "\n".join(islice(filter(str.strip, lines), _SAMPLE_LINES))
    dialect = clevercsv.Detector().detect(sample, delimiters=SEPARATORS)
    return (dialect and dialect.delimiter) or usual, data


def favoured_by(header: bytes) -> str | None:
    """The separator that a header line alone suggests: its commonest, or of those the rarest."""
    unquoted = re.sub(rb'"[^"]*"', b"", header)
    best = max("\t;,|", key=lambda separator: unquoted.count(separator.encode()))
    return best if best.encode() in unquoted else None


def unpad_quotes(data: bytes, separator: str) -> bytes:
    """Remove the spaces in `a, "b, c"`, which would make the quotes part of the text."""
    if b'"' not in data or b' "' not in data:  # the search for one byte is far quicker
        return data
    return _quoted_cell(separator).sub(rb"\g<cell>", data)


def ends_in_quote(data: bytes, separator: str) -> bool:
    """Whether the data leaves a quoted cell open."""
    last = deque(_quoted_cell(separator).finditer(data), 1) if b'"' in data else None
    return bool(last and not last[0]["closing"])


def check_quotes(data: bytes, separator: str, width: float = math.inf, skipped: int = 0) -> None:
    """Refuse a quote that runs over the end of its line and does not close as a cell should.

    One that takes in a row's worth of separators may have been closed by somebody else's quote.
    """
    cell_end = re.compile(rb" *(?:[%s\n]|\Z)" % re.escape(separator.encode()))
    for quoted in _quoted_cell(separator).finditer(data):
        closes = quoted["closing"] and cell_end.match(data, quoted.end())
        holds_a_row = quoted["cell"].count(separator.encode()) >= width - 1
        if (holds_a_row or not closes) and b"\n" in quoted["cell"]:
            line = skipped + data.count(b"\n", 0, quoted.start()) + 1
            raise InputError(
                f"Line {line} opens a quote that is not closed. Close it, or double any quote "
                "that is part of the text and put quotes around its cell. If the cell is meant to "
                "span lines that look like rows, save the table as .xlsx or .parquet."
            )


def _quoted_cell(separator: str) -> re.Pattern[bytes]:
    cell_start = rb"(?<![^%s\n])" % re.escape(separator.encode())
    return re.compile(cell_start + rb' *+(?P<cell>"(?:[^"]++|"")*+(?P<closing>"?))')
