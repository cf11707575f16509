"""Text files as lines of UTF-8, whatever their compression and encoding; and JSON Lines.

The encoding is never guessed from the text, where one person's row could change everyone's.
"""

import codecs
import gzip
import io
import json
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

from dpsynth.errors import InputError
from dpsynth.io import limits
from dpsynth.io.parts import RawTable
from dpsynth.io.reading.checks import checked_names, trim_name
from dpsynth.io.reading.spelling import from_objects
from dpsynth.io.sources import TableFile, is_gzipped

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16's, with which it starts
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_REMEDY = (
    "Save the file as UTF-8, or name its encoding with --encoding (encoding= in Python). "
    "A file saved on Windows in Western Europe or the Americas is usually cp1252."
)


@dataclass(repr=False)
class TextStream:
    """An open text file, read in runs of whole lines that each end in a line feed."""

    path: Path
    text: io.TextIOWrapper
    is_streamed: bool
    lines_read: int = 0
    bytes_read: int = 0

    def read(self, characters: int = limits.MAX_LINE_CHARACTERS) -> bytes:
        """So many characters, and the rest of the line on which they end."""
        text, rest = self.text.read(characters), self.text.readline(limits.MAX_LINE_CHARACTERS)
        if len(rest) == limits.MAX_LINE_CHARACTERS:
            raise limits.row_too_long()
        text = (text + rest).removesuffix("\x1a")  # DOS ends a file with Ctrl-Z
        try:
            data = (text if self.bytes_read else text.lstrip("\ufeff")).encode()
        except UnicodeEncodeError as error:  # each invalid byte was decoded to a lone surrogate
            line = self.lines_read + text.count("\n", 0, error.start) + 1
            raise InputError(
                f"Line {line} of {self.path} is not valid {self.text.encoding}. {_REMEDY}"
            ) from None
        self.lines_read += data.count(b"\n")
        self.bytes_read += len(data)
        limits.check_unpacked(self.bytes_read, self.path.stat().st_size, self.is_streamed)
        return data


@contextmanager
def open_text(file: TableFile, is_streamed: bool = False) -> Iterator[TextStream]:
    """Open a text file. One that `is_streamed` is never held whole, so it may be larger."""
    path = file.path
    try:
        with gzip.open(path) if is_gzipped(path) else path.open("rb") as stream:
            start = stream.peek(4)[:4]
            marked = (name for mark, name in _BYTE_ORDER_MARKS.items() if start.startswith(mark))
            encoding = next(marked, file.encoding)
            if start == b"PK\x03\x04" or (encoding is None and b"\0" in start):
                raise InputError(
                    f"{path} is not a text file in UTF-8. Give it the ending of its real "
                    "format, such as .xlsx, or name its encoding, as in --encoding utf-16-le."
                )
            with io.TextIOWrapper(stream, encoding or "utf-8", "surrogateescape") as text:
                yield TextStream(path, text, is_streamed)
    except UnicodeError:
        raise InputError(f"{path} is not valid {encoding}. {_REMEDY}") from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(
            f"{path} is not a complete gzip file. Copy it again, or drop the .gz."
        ) from None


def read_json_lines(file: TableFile) -> list[RawTable]:
    """The whole file as one table. With no header, its columns are the keys that all share."""
    with open_text(file) as stream:
        records = _records(b"".join(iter(stream.read, b"")))
    names = checked_names(_columns(records, file.expected))
    limits.check_cells(len(names) * len(records), limits.MAX_CELLS)
    cells = {name: from_objects([each.get(name) for each in records.values()]) for name in names}
    return [RawTable(names, cells)]


def json_names(file: TableFile) -> tuple[str, ...]:
    """The columns of a JSON Lines file, by its first few megabytes."""
    with open_text(file) as stream:
        return checked_names(_columns(_records(stream.read()), ()))


def _records(data: bytes) -> dict[int, dict[str, object]]:
    """Each record by its line, with trimmed keys."""
    decode, trim = json.JSONDecoder(strict=False).decode, cache(trim_name)
    records = {}
    for line, text in enumerate(data.splitlines(), start=1):
        if not text.strip():
            continue
        try:
            record = decode(text.decode())
            records[line] = {trim(key): value for key, value in record.items()}
        except (ValueError, RecursionError, AttributeError):  # only an object has items
            raise InputError(
                f"Line {line} is not a JSON object. Write each record as one object on one line."
            ) from None
        if len(records[line]) < len(record):
            raise InputError(f"Line {line} has keys that differ only in spaces. Rename one.")
    return records


def _columns(records: Mapping[int, Collection[str]], expected: Collection[str]) -> Collection[str]:
    """Unless the schema declares every key, all records must agree, even on the order."""
    if not records:
        raise InputError("The file has no records to name its columns. Add some.")
    layouts = Counter(map(tuple, records.values()))
    if expected and set(expected).issuperset(chain(*layouts)):
        return expected
    [(usual, _)] = layouts.most_common(1)
    for line, record in records.items():
        if tuple(record) != usual:
            raise InputError(
                f"Line {line} has different keys from the other records. Give every record the "
                "same keys in the same order, with null for a missing value, or declare every "
                "key in a schema."
            )
    return usual
