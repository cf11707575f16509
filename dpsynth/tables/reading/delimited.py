"""CSV and TSV files. Python's reader finds the header and numbers lines; Arrow reads the rest."""

import csv
import re
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from dpsynth.errors import InputError
from dpsynth.tables import limits
from dpsynth.tables.reading import blocks, dialect, grid
from dpsynth.tables.reading.decoding import read_utf8
from dpsynth.tables.reading.formats import usual_separator
from dpsynth.tables.reading.header import Row, find_header, first_rows
from dpsynth.tables.reading.raw import CELLS, RawTable

_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")
_BLOCK_BYTES = 2**22
_SPARE_COLUMNS = 1_000
_CELLS_WORTH_COUNTING = 4 * limits.MAX_CELLS


def read(path: Path, expected: Collection[str]) -> RawTable:
    file, header = _Delimited.opened(read_utf8(path), path, expected)
    return file.records(header)


def read_batches(path: Path, expected: Collection[str]) -> Iterator[RawTable]:
    if not blocks.suits(path):
        yield read(path, expected)
        return
    head, header = _Delimited.opened(read_utf8(path, head_only=True), path, expected)
    top = head.data[: head.end_of(header)]
    top_lines, totals = blocks.count_lines(top), set[tuple[str, str]]()
    for block, above, is_last in blocks.blocks(path, head.separator, top_lines):
        body = dialect.unpad_quotes(block if above else dialect.without_hint(block), head.separator)
        # Each later block is read as a file of its own, under the same first lines.
        data, skipped = (top + body, above - top_lines) if above else (body, 0)
        yield (table := replace(head, data=data, skipped=skipped).records(header, is_last, totals))
        totals |= grid.total_labels(table.cells)


def read_names(path: Path) -> tuple[str, ...]:
    return _Delimited.opened(read_utf8(path, head_only=True), path, ())[1].names


@dataclass(frozen=True, repr=False)
class _Delimited:
    data: bytes
    separator: str
    declared: bool
    """Whether a `sep=` line named the separator."""
    skipped: int = 0
    """How many of the file's lines lie between the header and these rows."""

    @classmethod
    def opened(cls, data: bytes, path: Path, expected: Collection[str]) -> tuple["_Delimited", Row]:
        usual = usual_separator(path)
        separator, body = dialect.split_separator(data, usual)
        file = cls(dialect.unpad_quotes(body, separator), separator, len(body) < len(data))
        header = file.header(expected)
        if len(header.cells) == 1 and not file.declared:  # the rows must not choose the separator
            file = cls(dialect.unpad_quotes(data, usual), usual, False)
        return file, header

    def records(
        self, header: Row, is_last: bool = True, totals: Collection[tuple[str, str]] = ()
    ) -> RawTable:
        columns = self.columns_below(header)
        if b'"' in self.data and any(map(_spans_lines, columns)):
            dialect.check_quotes(self.data, self.separator, len(header.filled), self.skipped)
        grid.check(
            header, columns, lambda row: f"Line {self.line_of(row, header)}", is_last, totals
        )
        records = grid.record_mask(header, columns)
        cells = {name: grid.keep(columns[at], records) for at, name in header.filled.items()}
        return RawTable(header.names, cells)

    def header(self, expected: Collection[str]) -> Row:
        header = find_header(first_rows(self._rows()), expected)
        # The header has the last word, so that no one's row can change the names.
        line = next(islice(_LINE.finditer(self.data), header.number - 1, None))[0]
        agreed = self.declared or dialect.favoured_by(line) in (None, self.separator)
        tabbed = self.separator != "\t" and any("\t" in name for name in header.names)
        if (tabbed or not agreed) and not set(header.names) <= set(expected):
            raise InputError(
                f"Cannot tell which separator line {header.number} uses. Put a line such as sep=; "
                "above it, or declare the names in a schema if they contain a separator."
            )
        return header

    def columns_below(self, header: Row) -> list[pa.DictionaryArray]:
        """Short rows are padded, and long ones get columns of their own to be checked."""
        # From the header's line ending, or Arrow would strip a byte order mark from one row only.
        body = pa.py_buffer(self.data).slice(self.end_of(header) - 1)
        width = len(header.cells)
        if body.size <= 1:
            return [pa.nulls(0, CELLS)] * width
        try:
            return self._parse(body, width)
        except pa.ArrowInvalid:
            dialect.check_quotes(self.data, self.separator, skipped=self.skipped)
        line, widest = max(self._rows(), key=lambda row: len(row[1]))
        if len(widest) > width + _SPARE_COLUMNS:
            raise InputError(
                f"Line {self.skipped + line} has far more cells than the header. "
                "Remove them, or name them."
            )
        try:
            return self._parse(body, len(widest))
        except pa.ArrowInvalid:
            raise InputError(
                f"A row is longer than {_BLOCK_BYTES // 2**20} MiB. Remove columns of long text."
            ) from None

    def line_of(self, row: int, header: Row) -> int:
        lines = (line for line, cells in self._rows() if cells and line > header.number)
        return self.skipped + next(islice(lines, row, None))

    def _parse(self, body: pa.Buffer, width: int) -> list[pa.DictionaryArray]:
        # Padding lets a wide header over many short lines claim far more than the file's size.
        if width * body.size > _CELLS_WORTH_COUNTING:
            lines = max(self.data.count(b"\n"), self.data.count(b"\r"))
            limits.check_cells(width * lines, limits.MAX_CELLS)
        if b'"' in self.data and b"\r" in self.data:
            # Arrow halves a cell's CRLF where its blocks meet, and others' rows decide where.
            body = pa.py_buffer(body.to_pybytes().replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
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

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row, with the line on which it starts."""
        lines = (line[0].decode() for line in _LINE.finditer(self.data))
        reader = csv.reader(lines, delimiter=self.separator)
        start = 1
        try:
            for cells in reader:
                yield start, cells
                start = reader.line_num + 1
        except csv.Error:
            dialect.check_quotes(self.data, self.separator, skipped=self.skipped)
            raise limits.cell_too_long(f"Line {self.skipped + start}") from None

    def end_of(self, header: Row) -> int:
        following = next((line for line, _ in self._rows() if line > header.number), None)
        if following is None:
            return len(self.data)
        return next(islice(_LINE.finditer(self.data), following - 1, None)).start()


def _spans_lines(cells: pa.DictionaryArray) -> bool:
    return bool(pc.match_substring_regex(cells.dictionary, r"[\r\n]").true_count)
