"""Keeps a command or a fit from writing over the files that it reads."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from dpsynth.errors import InputError

Files = Mapping[str, Path | None]
"""By what an error calls each."""
TABLE, LEDGER = "the private table", "the ledger"


def _file_of(source: object) -> Path | None:
    """Where the table lies, if it is on disk at all. Absolute, as the working folder may change."""
    from dpsynth.tables.opening import is_url

    if is_url(source):
        from dpsynth.tables.reading.database import sqlite_file

        source = sqlite_file(str(source))
    return Path(source).absolute() if isinstance(source, str | os.PathLike) else None


def inputs_of_fit(data: object, schema: object, ledger: str) -> Files:
    declared = Path(schema).absolute() if isinstance(schema, str | Path) else None
    return {TABLE: _file_of(data), "the schema": declared, LEDGER: Path(ledger)}


def refuse_overlap(reads: Files, writes: Files) -> None:
    """Refuse to write over an input, or two outputs to one file."""
    taken = {role: path for role, path in reads.items() if path}
    for role, path in writes.items():
        if path is None:
            continue
        for other, known in taken.items():
            if _same_file(path, known):
                raise InputError(f"{role} would overwrite {other}, {path}. Choose another file.")
            if is_within(path, known):
                raise InputError(
                    f"{role} would join the files of {other}, {known}. Choose another folder."
                )
        taken[role.lower()] = path


def is_within(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _same_file(first: Path, second: Path) -> bool:
    with suppress(OSError):  # one is still to be written, or will be refused when it is opened
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)
