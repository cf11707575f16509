"""CSV and TSV files. Python's reader finds the header and numbers lines; Arrow reads the rest.

A doubtful separator is refused, and so is any quoting mistake that would merge people's rows.
"""

import csv
import io
import math
import re
from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import clevercsv
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from dpsynth.errors import InputError
from dpsynth.io import limits
from dpsynth.io.parts import CELLS, RawTable
from dpsynth.io.reading import sheets
from dpsynth.io.reading.header import Row, find_header, first_rows
from dpsynth.io.reading.text import TextStream, open_text
from dpsynth.io.sources import TableFile, usual_separator

_SEPARATOR_HINT = re.compile(rb'"?sep=([^\n\w"])"?[,;\t]*(?=\n)', re.IGNORECASE)
# Set by hand: the sample that shows the separator, and how far short rows may be padded.
_SAMPLE_BYTES, _SAMPLE_LINES = 2**14, 50
_SPARE_COLUMNS, _CELLS_WORTH_COUNTING = 1_000, 4 * limits.MAX_CELLS


def read_delimited(file: TableFile) -> Iterator[RawTable]:
    """The header alone, then each block of records, read as a file under the same first lines."""
    top, separator, header = _top(file)
    yield RawTable.empty(header.names, {})
    skipped, totals = 0, set[tuple[str, str]]()
    with open_text(file, file.is_streamed) as stream:
        for _ in range(header.last_line):
            stream.read(0)
        block = _records(stream, limits.BLOCK_CHARACTERS, separator)
        foot = _records(stream, limits.FOOT_CHARACTERS, separator)
        while following := _records(stream, limits.BLOCK_CHARACTERS, separator):
            part = _Delimited(top + _unpad_quotes(block, separator), separator, skipped)
            yield (table := part.records(header, len(top), None))
            totals |= sheets.total_labels(table)
            skipped += block.count(b"\n")
            block, foot = foot + following, _records(stream, limits.FOOT_CHARACTERS, separator)
    part = _Delimited(top + _unpad_quotes(block + foot, separator), separator, skipped)
    yield part.records(header, len(top), totals)


def _top(file: TableFile) -> tuple[bytes, str, Row]:
    """The file down to the end of its header, the separator, and that header."""
    with open_text(file) as stream:
        data, usual, expected = stream.read(), usual_separator(file.path), file.expected
    separator, body = _split_separator(data, usual)
    head, declared = _Delimited(_unpad_quotes(body, separator), separator), body != data
    header = find_header(first_rows(head.rows()), expected)
    lines = list(islice(io.BytesIO(head.data), header.last_line))
    if not declared:
        # The header has the last word, so that no one's row can change the names.
        favoured = _favoured_by(lines[header.number - 1])
        tabbed = separator != "\t" and any("\t" in name for name in header.names)
        if (tabbed or favoured not in (None, separator)) and set(header.names) - set(expected):
            raise InputError(
                f"Cannot tell which separator line {header.number} uses. Put a line such as sep=; "
                "above it, or declare the names in a schema if they contain a separator."
            )
        separator = usual if len(header.cells) == 1 else separator
    return b"".join(lines), separator, header


def _records(stream: TextStream, characters: int, separator: str) -> bytes:
    """So many characters, and the rest of the record in which they end."""
    block, rest = stream.read(characters), bytearray()
    is_open = _ends_in_quote(block, separator)
    while is_open and len(rest) < limits.MAX_LINE_CHARACTERS:
        rest += (line := stream.read(0))
        is_open = bool(line) and _ends_in_quote(b'"' + line, separator)
    return block + rest


@dataclass(frozen=True, repr=False)
class _Delimited:
    """A file's first lines, down to the end of its header, and a block of its records."""

    data: bytes
    separator: str
    skipped: int = 0
    """How many of the file's lines lie between the header and these rows."""

    def records(
        self, header: Row, start: int, totals: Collection[tuple[str, str]] | None
    ) -> RawTable:
        """The table of the rows from byte `start` on. See `sheets.records` for `totals`."""
        columns = self._columns(start, len(header.cells))
        breaks = (pc.match_substring(cells.dictionary, "\n").true_count for cells in columns)
        if b'"' in self.data and any(breaks):
            _check_quotes(self.data, self.separator, len(header.filled), self.skipped)

        def place_of(row: int) -> str:
            lines = (line for line, _, cells in self.rows() if cells and line > header.number)
            return f"Line {self.skipped + next(islice(lines, row, None))}"

        return sheets.records(header, dict(enumerate(columns)), place_of, totals)

    def _columns(self, start: int, width: int) -> list[pa.DictionaryArray]:
        """Short rows are padded, and long ones get columns of their own to be checked."""
        # From the header's line ending, or Arrow would strip a byte order mark from one row only.
        body = pa.py_buffer(self.data).slice(start - 1)
        if body.size <= 1:
            return [pa.nulls(0, CELLS)] * width
        try:
            return self._parse(body, width)
        except pa.ArrowInvalid:
            _check_quotes(self.data, self.separator, skipped=self.skipped)
        line, _, widest = max(self.rows(), key=lambda row: len(row[2]))
        if len(widest) > width + _SPARE_COLUMNS:
            raise InputError(
                f"Line {self.skipped + line} has far more cells than the header. "
                "Remove them, or name them."
            )
        try:
            return self._parse(body, len(widest))
        except pa.ArrowInvalid:
            raise limits.row_too_long() from None

    def _parse(self, body: pa.Buffer, width: int) -> list[pa.DictionaryArray]:
        # Padding lets a wide header over many short lines claim far more than the file's size.
        if width * body.size > _CELLS_WORTH_COUNTING:
            limits.check_cells(width * self.data.count(b"\n"), limits.MAX_CELLS)
        labels = [str(position) for position in range(width)]
        table = arrow_csv.read_csv(
            body,
            arrow_csv.ReadOptions(column_names=labels, block_size=limits.PARSER_BLOCK_BYTES),
            arrow_csv.ParseOptions(
                delimiter=self.separator, newlines_in_values=b'"' in self.data, pad_short_rows=True
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(labels, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        # Asking Arrow's reader for dictionaries would hash a column of unique values twice.
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            return list(pool.map(lambda c: c.combine_chunks().dictionary_encode(), table.columns))

    def rows(self) -> Iterator[tuple[int, int, list[str]]]:
        """Each row, with the lines on which it starts and ends."""
        reader = csv.reader(map(bytes.decode, io.BytesIO(self.data)), delimiter=self.separator)
        start = 1
        try:
            for cells in reader:
                yield start, reader.line_num, cells
                start = reader.line_num + 1
        except csv.Error:
            _check_quotes(self.data, self.separator, skipped=self.skipped)
            raise limits.cell_too_long(f"Line {self.skipped + start}") from None


def _split_separator(data: bytes, usual: str) -> tuple[str, bytes]:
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
    dialect = clevercsv.Detector().detect(sample, delimiters=",;\t|")
    return (dialect and dialect.delimiter) or usual, data


def _favoured_by(header: bytes) -> str | None:
    """The separator that a header line alone suggests: its commonest, or of those the rarest."""
    unquoted = re.sub(rb'"[^"]*"', b"", header)
    best = max("\t;,|", key=lambda separator: unquoted.count(separator.encode()))
    return best if best.encode() in unquoted else None


def _unpad_quotes(data: bytes, separator: str) -> bytes:
    """Remove the spaces in `a, "b, c"`, which would make the quotes part of the text."""
    if b'"' not in data or b' "' not in data:  # the search for one byte is far quicker
        return data
    return _quoted_cell(separator).sub(rb"\g<cell>", data)


def _ends_in_quote(data: bytes, separator: str) -> bool:
    """Whether the data leaves a quoted cell open."""
    last = deque(_quoted_cell(separator).finditer(data), 1) if b'"' in data else None
    return bool(last and not last[0]["closing"])


def _check_quotes(data: bytes, separator: str, width: float = math.inf, skipped: int = 0) -> None:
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
