"""A text file as UTF-8 with line feeds, whatever its compression, encoding and line endings.

The encoding is never guessed from the text, where one person's row could change everyone's.
"""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dpsynth.errors import InputError
from dpsynth.io import limits
from dpsynth.io.reading.formats import is_gzipped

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


def check_encoding(name: str | None) -> None:
    """Refuse a name that is not one of Python's text encodings."""
    try:
        "".encode("utf-8" if name is None else name)
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"{name!r} is not a text encoding. Give --encoding a name such as cp1252 or shift_jis."
        ) from None


@dataclass(repr=False)
class TextStream:
    """An open text file, read in runs of whole lines."""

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


@dataclass(frozen=True)
class TextFile:
    """A path, and the encoding that the user named. A byte order mark overrules that."""

    path: Path
    encoding: str | None

    @contextmanager
    def open(self, is_streamed: bool = False) -> Iterator[TextStream]:
        """A file that `is_streamed` is never held whole, so it may be larger."""
        try:
            with gzip.open(self.path) if is_gzipped(self.path) else self.path.open("rb") as stream:
                start = stream.peek(4)[:4]
                marked = (e for mark, e in _BYTE_ORDER_MARKS.items() if start.startswith(mark))
                encoding = next(marked, self.encoding)
                if start == b"PK\x03\x04" or (encoding is None and b"\0" in start):
                    raise InputError(
                        f"{self.path} is not a text file in UTF-8. Give it the ending of its real "
                        "format, such as .xlsx, or name its encoding, as in --encoding utf-16-le."
                    )
                with io.TextIOWrapper(stream, encoding or "utf-8", "surrogateescape") as text:
                    yield TextStream(self.path, text, is_streamed)
        except UnicodeError:
            raise InputError(f"{self.path} is not valid {encoding}. {_REMEDY}") from None
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InputError(
                f"{self.path} is not a complete gzip file. Copy it again, or drop the .gz."
            ) from None

    def head(self) -> bytes:
        """The first few megabytes."""
        with self.open() as stream:
            return stream.read()

    def read(self) -> bytes:
        """The whole file."""
        with self.open() as stream:
            return b"".join(iter(stream.read, b""))
