"""The bytes of a text file, unpacked and turned into UTF-8."""

import codecs
import gzip
import re
import zlib
from pathlib import Path

import chardet

from dpsynth.errors import InputError
from dpsynth.tables import limits
from dpsynth.tables.reading.formats import is_gzipped

_HEAD_BYTES = 2**22
_BLOCK_BYTES = 2**12
_SAMPLE_BYTES = 2**16
_UTF8_LINE = re.compile(r"(?<![^\r\n])[^\r\n\x80-\U0010ffff]*+[^\r\n\udc80-\udcff]++(?![^\r\n])")
_WIDE_ENCODINGS = ("utf-16", "utf-16-le", "utf-16-be", "utf-32")
_ENCODINGS = (
    *("utf-8", "utf-8-sig"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp932", "cp949", "gb18030", "big5"),
)


def read_utf8(path: Path, *, head_only: bool = False) -> bytes:
    """With `head_only`, the whole lines of the first few megabytes."""
    data = _unpack(path, head_only)
    is_whole = not head_only or len(data) < _HEAD_BYTES
    if sample := _telling_part(data):
        data = _decode(data, sample, path, is_whole).lstrip("\ufeff").encode()
    if is_whole:
        return data.removesuffix(b"\x1a")  # DOS ends a file with Ctrl-Z
    return data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1]


def _telling_part(data: bytes) -> bytes:
    """Where plain ASCII ends, if it does: the first accent may come a million rows down."""
    start = 0
    if b"\0" not in data[:_BLOCK_BYTES]:  # UTF-16 passes for ASCII, but for its zeros
        if data.isascii():
            return b""
        while data[start : start + _BLOCK_BYTES].isascii():
            start += _BLOCK_BYTES
    return data[start : start + 2 * _SAMPLE_BYTES]


def _decode(data: bytes, sample: bytes, path: Path, is_whole: bool) -> str:
    # Only the file's first bytes may say that it is wide, or one row could turn the rest to names.
    is_wide = b"\0" in data[:4] or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    choices = _WIDE_ENCODINGS if is_wide else _ENCODINGS
    detected = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, include_encodings=choices)
    encoding = "utf-8" if not is_wide and _has_utf8_line(data) else detected["encoding"]
    if encoding is None:
        raise InputError(
            f"{path} is not a text file. Give it the ending of its real format, "
            "such as .xlsx, .parquet or .csv.gz."
        )
    try:
        return codecs.getincrementaldecoder(encoding)().decode(data, is_whole)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(
            f"Line {line} is not valid {encoding}, the encoding of the rest of the file. "
            "Save the whole file as UTF-8."
        ) from None


def _has_utf8_line(data: bytes) -> bool:
    """One person's stray byte must be an error, not a reason to read everyone else differently."""
    return bool(_UTF8_LINE.search(data.decode(errors="surrogateescape")))


def _unpack(path: Path, head_only: bool) -> bytes:
    packed_bytes = path.stat().st_size
    try:
        with gzip.open(path) if is_gzipped(path) else path.open("rb") as stream:
            if head_only:
                return stream.read(_HEAD_BYTES)
            limits.check_unpacked(packed_bytes, packed_bytes)
            chunks: list[bytes] = []
            while chunk := stream.read(max(packed_bytes, _HEAD_BYTES)):
                chunks.append(chunk)
                limits.check_unpacked(sum(map(len, chunks)), packed_bytes)
            return b"".join(chunks)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise broken_gzip(path) from None


def broken_gzip(path: Path) -> InputError:
    return InputError(
        f"{path} is not a complete gzip file. Copy it again, or drop .gz from its name."
    )
