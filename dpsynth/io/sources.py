"""What the user says of a table: a file's name and encoding, or that it is in a database.

All of it is public, and nothing here opens the table.
"""

import codecs
import os
import re
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from dpsynth.errors import InputError

_URL_AS_A_PATH = re.compile(r"[\w+]{2,}:[/\\]")


class Format(Enum):
    """A file format, and the endings of the names that it goes by."""

    CSV = (".csv", ".txt", ".csv.gz", ".txt.gz")
    TSV = (".tsv", ".tab", ".tsv.gz", ".tab.gz")
    JSON_LINES = (".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz")
    PARQUET = (".parquet", ".pq")
    XLSX = (".xlsx",)


@dataclass(frozen=True)
class TableFile:
    """A file or a folder of Parquet files, and how it is to be read."""

    path: Path
    encoding: str | None = None
    """That of a text file. A byte order mark overrules it."""
    expected: tuple[str, ...] = ()
    """The column names that the user declared, which help to find the header."""
    is_streamed: bool = True
    """Whether only a part of it is held at a time, so that it may be larger."""

    def __post_init__(self) -> None:
        check_encoding(self.encoding)

    @property
    def format(self) -> Format:
        """Parquet for a folder, and otherwise what the name says."""
        return Format.PARQUET if self.path.is_dir() else format_of(self.path)

    def unreadable(self, errno: int | None) -> InputError:
        """The error for a read that the operating system failed."""
        if _URL_AS_A_PATH.match(str(self.path)):  # which may hold a password
            return InputError("A URL cannot be read here. Give the path of a file.")
        return InputError(f"Cannot read {self.path}: {read_failure(errno)}. Check the path.")


def read_failure(errno: int | None) -> str:
    """The operating system's words for a failed read."""
    return os.strerror(errno) if errno else "the read failed"


def format_of(path: Path) -> Format:
    """The format that a file's name asks for."""
    for format in Format:
        if path.name.lower().endswith(format.value):
            return format
    raise InputError(
        f"Cannot tell the format of {path} from its name. Use a file that ends in .csv, .tsv "
        "or .jsonl (each with or without .gz), .parquet or .xlsx."
    )


def is_gzipped(path: Path) -> bool:
    """Whether the name ends in .gz."""
    return path.suffix.lower() == ".gz"


def usual_separator(path: Path) -> str:
    """The separator that a CSV or TSV file's name suggests."""
    return "\t" if format_of(path) is Format.TSV else ","


def check_encoding(name: str | None) -> None:
    """Refuse what is not a text encoding, or is one that carries state from line to line."""
    if name is None:
        return
    try:
        "".encode(name)
        codec = codecs.lookup(name)
        alone = [codec.incrementaldecoder("replace").decode(bytes([byte])) for byte in range(128)]
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"{name!r} is not a text encoding. Give --encoding a name such as cp1252 or shift_jis."
        ) from None
    # A 7-bit byte that is no character by itself starts an escape. In UTF-16 and UTF-32 it is
    # just a piece of a unit of fixed width.
    if not all(alone) and not codec.name.startswith(("utf-16", "utf-32")):
        raise InputError(
            f"The encoding {name!r} has escape sequences, so one person's cell could change how "
            "later rows are read. Save the file as UTF-8, and leave out --encoding."
        )


def is_url(source: object) -> bool:
    """Whether a source is a database's URL, rather than a path or a frame."""
    return isinstance(source, str) and "://" in source


def check_table_name(source: object, table: str | None) -> None:
    """Refuse a URL without the name of a table, and a name without a URL."""
    if is_url(source) != (table is not None):
        raise InputError("A database's URL and --table go together. Give both, or neither.")


def path_of(source: object) -> Path | None:
    """Where a table lies, if it is on disk at all. Absolute, as the working folder may change."""
    if is_url(source):
        from dpsynth.io.catalog import database_url

        url = database_url(str(source))
        source = url.database if url.get_backend_name() == "sqlite" else None
    return Path(source).absolute() if isinstance(source, str | os.PathLike) else None
