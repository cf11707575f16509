"""CSV and TSV files. Python's reader finds the header and numbers lines; Arrow reads the rest."""

import csv
import io
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from dpsynth.errors import InputError
from dpsynth.io import limits
from dpsynth.io.reading import dialect, grid
from dpsynth.io.reading.decoding import TextFile, TextStream
from dpsynth.io.reading.formats import usual_separator
from dpsynth.io.reading.header import Row, find_header, first_rows
from dpsynth.io.reading.raw import CELLS, RawTable, joined

BLOCK_CHARACTERS = 48 * 2**20
FOOT_CHARACTERS = 2**20
"""The last block has at least so many, so that a row of totals is never in an earlier one."""
_BLOCK_BYTES = 2**22
_SPARE_COLUMNS = 1_000
_CELLS_WORTH_COUNTING = 4 * limits.MAX_CELLS


def read(file: TextFile, expected: Collection[str]) -> RawTable:
    tables = []
    for table in read_batches(file, expected, is_streamed=False):
        tables.append(table)
        limits.check_cells(len(table.names) * sum(t.rows for t in tables), limits.MAX_CELLS)
    return joined(tables)


def read_batches(
    file: TextFile, expected: Collection[str], is_streamed: bool = True
) -> Iterator[RawTable]:
    """Each block of records is read as a file of its own, under the same first lines."""
    top, separator, header = _top(file, expected)
    skipped, totals = 0, set[tuple[str, str]]()
    with file.open(is_streamed) as stream:
        for _ in range(header.last_line):
            stream.read(0)
        block = _records(stream, BLOCK_CHARACTERS, separator)
        foot = _records(stream, FOOT_CHARACTERS, separator)
        while following := _records(stream, BLOCK_CHARACTERS, separator):
            part = _Delimited(top + dialect.unpad_quotes(block, separator), separator, skipped)
            yield (table := part.records(header, len(top), None))
            totals |= grid.total_labels(table)
            skipped += block.count(b"\n")
            block, foot = foot + following, _records(stream, FOOT_CHARACTERS, separator)
    part = _Delimited(top + dialect.unpad_quotes(block + foot, separator), separator, skipped)
    yield part.records(header, len(top), totals)


def read_names(file: TextFile) -> tuple[str, ...]:
    return _top(file, ())[2].names


def _top(file: TextFile, expected: Collection[str]) -> tuple[bytes, str, Row]:
    """The file down to the end of its header, the separator, and that header."""
    data, usual = file.head(), usual_separator(file.path)
    separator, body = dialect.split_separator(data, usual)
    head, declared = _Delimited(dialect.unpad_quotes(body, separator), separator), body != data
    header = find_header(first_rows(head.rows()), expected)
    lines = list(islice(io.BytesIO(head.data), header.last_line))
    if not declared:
        # The header has the last word, so that no one's row can change the names.
        favoured = dialect.favoured_by(lines[header.number - 1])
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
    is_open = dialect.ends_in_quote(block, separator)
    while is_open and len(rest) < limits.MAX_LINE_CHARACTERS:
        rest += (line := stream.read(0))
        is_open = bool(line) and dialect.ends_in_quote(b'"' + line, separator)
    return block + rest


@dataclass(frozen=True, repr=False)
class _Delimited:
    data: bytes
    separator: str
    skipped: int = 0
    """How many of the file's lines lie between the header and these rows."""

    def records(
        self, header: Row, start: int, totals: Collection[tuple[str, str]] | None
    ) -> RawTable:
        columns = self._columns(start, len(header.cells))
        breaks = (pc.match_substring(cells.dictionary, "\n").true_count for cells in columns)
        if b'"' in self.data and any(breaks):
            dialect.check_quotes(self.data, self.separator, len(header.filled), self.skipped)

        def place_of(row: int) -> str:
            lines = (line for line, _, cells in self.rows() if cells and line > header.number)
            return f"Line {self.skipped + next(islice(lines, row, None))}"

        return grid.records(header, dict(enumerate(columns)), place_of, totals)

    def _columns(self, start: int, width: int) -> list[pa.DictionaryArray]:
        """Short rows are padded, and long ones get columns of their own to be checked."""
        # From the header's line ending, or Arrow would strip a byte order mark from one row only.
        body = pa.py_buffer(self.data).slice(start - 1)
        if body.size <= 1:
            return [pa.nulls(0, CELLS)] * width
        try:
            return self._parse(body, width)
        except pa.ArrowInvalid:
            dialect.check_quotes(self.data, self.separator, skipped=self.skipped)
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
            arrow_csv.ReadOptions(column_names=labels, block_size=_BLOCK_BYTES),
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
            dialect.check_quotes(self.data, self.separator, skipped=self.skipped)
            raise limits.cell_too_long(f"Line {self.skipped + start}") from None
