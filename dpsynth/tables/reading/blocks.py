"""A delimited file that is too long to hold, in blocks that each end with a record."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from dpsynth.errors import InputError
from dpsynth.tables import limits
from dpsynth.tables.reading.decoding import broken_gzip
from dpsynth.tables.reading.formats import is_gzipped

WHOLE_BYTES = 96 * 2**20
BLOCK_BYTES = 48 * 2**20
_LONGEST_RECORD = 2**22


def is_long(path: Path) -> bool:
    if not is_gzipped(path):
        return path.stat().st_size > WHOLE_BYTES
    try:
        with gzip.open(path) as stream:
            return stream.seek(WHOLE_BYTES + 1) > WHOLE_BYTES
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise broken_gzip(path) from None


def blocks(path: Path, open_quote: Callable[[bytes], int | None]) -> Iterator[tuple[bytes, bool]]:
    """Each block, and whether it is the last. `open_quote` finds a cell that is still open."""
    unpacked = 0
    try:
        with gzip.open(path) if is_gzipped(path) else path.open("rb") as stream:
            while block := stream.read(BLOCK_BYTES) + stream.readline(_LONGEST_RECORD):
                # Only the open cell is searched again, line by line, until it is closed.
                start, extra = open_quote(block), b""
                while start is not None and len(extra) < _LONGEST_RECORD:
                    extra += (line := stream.readline(_LONGEST_RECORD))
                    if not line or (b'"' in line and open_quote(block[start:] + extra) is None):
                        break
                block += extra
                is_last = not stream.peek(1)
                limits.check_unpacked(unpacked := unpacked + len(block), path.stat().st_size, True)
                _check(block, path, is_last)
                yield block.removesuffix(b"\x1a") if is_last else block, is_last
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise broken_gzip(path) from None


def _check(block: bytes, path: Path, is_last: bool) -> None:
    try:
        is_text = block.isascii() or bool(block.decode())
    except UnicodeDecodeError:
        is_text = False
    if not is_text or b"\0" in block[:4] or not (is_last or block.endswith(b"\n")):
        raise InputError(
            f"{path} is too long to read whole, so must be in UTF-8, with lines of under 4 MiB "
            "that end in a line feed. Save it so, or as Parquet."
        )
