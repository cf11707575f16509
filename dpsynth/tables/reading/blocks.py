"""A delimited file that is too long to hold, in blocks that each end with a record."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from dpsynth.errors import InputError
from dpsynth.tables import limits
from dpsynth.tables.reading.decoding import broken_gzip
from dpsynth.tables.reading.dialect import open_quote
from dpsynth.tables.reading.formats import is_gzipped

WHOLE_BYTES = 96 * 2**20
BLOCK_BYTES = 48 * 2**20
FOOT_BYTES = 2**20
"""The last block has at least so many, so that a row of totals is never in an earlier one."""
_LONGEST_RECORD = 2**22

Stream = gzip.GzipFile | BufferedReader


def suits(path: Path) -> bool:
    """Whether the file is long, and does not start as one that only the whole reader can read."""
    size = path.stat().st_size
    with _opened(path) as stream:
        if (stream.seek(WHOLE_BYTES + 1) if is_gzipped(path) else size) <= WHOLE_BYTES:
            return False
        stream.seek(0)
        head = stream.read(_LONGEST_RECORD)
    head = head[: head.rfind(b"\n") + 1]
    is_plain = bool(head) and b"\0" not in head[:4] and _first_bad_byte(head) is None
    return is_plain or size > limits.MAX_UNPACKED_BYTES


def blocks(path: Path, separator: str, top_lines: int) -> Iterator[tuple[bytes, int, bool]]:
    """Each block, the lines above it, and whether it is the last. The first holds `top_lines`."""
    waiting: list[bytes] = []
    lines = unpacked = 0
    with _opened(path) as stream:
        for block in _cut(stream, separator):
            limits.check_unpacked(unpacked := unpacked + len(block), path.stat().st_size, True)
            _check(block, path, bool(stream.peek(1)), lines, waiting)
            waiting.append(block)
            while sum(map(len, waiting[1:])) >= FOOT_BYTES:
                if not lines and count_lines(waiting[0]) < top_lines:
                    waiting[:2] = [waiting[0] + waiting[1]]
                    continue
                yield waiting[0], lines, False
                lines += count_lines(waiting.pop(0))
    yield b"".join(waiting).removesuffix(b"\x1a"), lines, True


def count_lines(data: bytes) -> int:
    lone_returns = data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0
    return data.count(b"\n") + lone_returns


@contextmanager
def _opened(path: Path) -> Iterator[Stream]:
    try:
        with gzip.open(path) if is_gzipped(path) else path.open("rb") as stream:
            yield stream
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise broken_gzip(path) from None


def _cut(stream: Stream, separator: str) -> Iterator[bytes]:
    start = 0
    while stream.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8:  # it would hide an opening quote
        start = stream.tell()
    stream.seek(start)
    while block := stream.read(BLOCK_BYTES) + stream.readline(_LONGEST_RECORD):
        is_open, extra = open_quote(block, separator) is not None, bytearray()
        while is_open and len(extra) < _LONGEST_RECORD:
            extra += (line := stream.readline(_LONGEST_RECORD))
            is_open = bool(line) and open_quote(b'"' + line, separator) is not None
        yield block + extra


def _first_bad_byte(data: bytes) -> int | None:
    try:
        data.isascii() or data.decode()
    except UnicodeDecodeError as error:
        return error.start
    return None


def _check(block: bytes, path: Path, has_more: bool, lines: int, waiting: list[bytes]) -> None:
    at = _first_bad_byte(block) if lines or waiting or b"\0" not in block[:4] else 0
    if has_more and not block.endswith(b"\n"):
        at = block.rfind(b"\n") + 1
    if at is not None:
        line = lines + sum(map(count_lines, [*waiting, block[:at]])) + 1
        raise InputError(
            f"{path} is too long to read whole, so must be in UTF-8, with lines of under 4 MiB "
            f"that end in a line feed. Line {line} is not. Save it so, or as Parquet."
        )
