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
from dpsynth.tables import limits
from dpsynth.tables.reading import dialect, grid
from dpsynth.tables.reading.decoding import TextFile, TextStream
from dpsynth.tables.reading.formats import usual_separator
from dpsynth.tables.reading.header import Row, find_header, first_rows
from dpsynth.tables.reading.raw import CELLS, RawTable, joined

BLOCK_CHARACTERS = 48 * 2**20
FOOT_CHARACTERS = 2**20
"""The last block has at least so many, so that a row of totals is never in an earlier one."""
_BLOCK_BYTES = 2**22
_SPARE_COLUMNS = 1_000
_CELLS_WORTH_COUNTING = 4 * limits.MAX_CELLS


def read(file: TextFile, expected: Collection[str]) -> RawTable:
    top, header = _top(file, expected)
    tables = []
    with file.open() as stream:
        for table in _tables(stream, top, header):
            tables.append(table)
            limits.check_cells(len(table.names) * sum(t.rows for t in tables), limits.MAX_CELLS)
    return joined(tables)


def read_batches(file: TextFile, expected: Collection[str]) -> Iterator[RawTable]:
    top, header = _top(file, expected)
    with file.open(is_streamed=True) as stream:
        yield from _tables(stream, top, header)


def read_names(file: TextFile) -> tuple[str, ...]:
    return _top(file, ())[1].names


def _top(file: TextFile, expected: Collection[str]) -> tuple["_Delimited", Row]:
    """The file down to the end of its header, and that header."""
    data, usual = file.head(), usual_separator(file.path)
    separator, body = dialect.split_separator(data, usual)
    head, declared = _Delimited(dialect.unpad_quotes(body, separator), separator), body != data
    header = find_header(first_rows(head.rows()), expected)
    if not declared:
        # The header has the last word, so that no one's row can change the names.
        favoured = dialect.favoured_by(head.lines(header.number)[-1])
        tabbed = separator != "\t" and any("\t" in name for name in header.names)
        if (tabbed or favoured not in (None, separator)) and set(header.names) - set(expected):
            raise InputError(
                f"Cannot tell which separator line {header.number} uses. Put a line such as sep=; "
                "above it, or declare the names in a schema if they contain a separator."
            )
        separator = usual if len(header.cells) == 1 else separator
    return _Delimited(b"".join(head.lines(header.last_line)), separator), header


def _tables(stream: TextStream, top: "_Delimited", header: Row) -> Iterator[RawTable]:
    """Each block of records is read as a file of its own, under the same first lines."""
    for _ in range(header.last_line):
        stream.read(0)
    skipped, totals = 0, set[tuple[str, str]]()
    block, is_last = _records(stream, BLOCK_CHARACTERS, top.separator), False
    while not is_last:
        foot = _records(stream, FOOT_CHARACTERS, top.separator)
        following = _records(stream, BLOCK_CHARACTERS, top.separator)
        is_last = not following
        body = dialect.unpad_quotes(block + foot if is_last else block, top.separator)
        part = _Delimited(top.data + body, top.separator, skipped)
        yield (table := part.records(header, len(top.data), is_last, totals))
        if not is_last:
            totals |= grid.total_labels(table.cells)
            skipped, block = skipped + block.count(b"\n"), foot + following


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
        self, header: Row, start: int, is_last: bool, totals: Collection[tuple[str, str]]
    ) -> RawTable:
        columns = self._columns(start, len(header.cells))
        if b'"' in self.data and any(map(_spans_lines, columns)):
            dialect.check_quotes(self.data, self.separator, len(header.filled), self.skipped)
        grid.check(
            header, columns, lambda row: f"Line {self.line_of(row, header)}", is_last, totals
        )
        records = grid.record_mask(header, columns)
        cells = {name: grid.keep(columns[at], records) for at, name in header.filled.items()}
        return RawTable(header.names, cells)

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
        line, widest = max(self.rows(), key=lambda row: len(row[1]))
        if len(widest) > width + _SPARE_COLUMNS:
            raise InputError(
                f"Line {self.skipped + line} has far more cells than the header. "
                "Remove them, or name them."
            )
        try:
            return self._parse(body, len(widest))
        except pa.ArrowInvalid:
            raise limits.row_too_long() from None

    def line_of(self, row: int, header: Row) -> int:
        lines = (line for line, cells in self.rows() if cells and line > header.number)
        return self.skipped + next(islice(lines, row, None))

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

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row, with the line on which it starts."""
        reader = csv.reader(map(bytes.decode, io.BytesIO(self.data)), delimiter=self.separator)
        start = 1
        try:
            for cells in reader:
                yield start, cells
                start = reader.line_num + 1
        except csv.Error:
            dialect.check_quotes(self.data, self.separator, skipped=self.skipped)
            raise limits.cell_too_long(f"Line {self.skipped + start}") from None

    def lines(self, count: int) -> list[bytes]:
        return list(islice(io.BytesIO(self.data), count))


def _spans_lines(cells: pa.DictionaryArray) -> bool:
    return bool(pc.match_substring(cells.dictionary, "\n").true_count)
