"""Keeps a command from writing over the files that it reads."""

import os
from contextlib import suppress
from pathlib import Path

from dpsynth.errors import InputError


def file_of(data: str) -> Path | None:
    """Where the private table lies, if it is on disk at all."""
    from dpsynth.tables.opening import is_url

    if not is_url(data):
        return Path(data)
    from dpsynth.tables.reading.database import sqlite_file

    return sqlite_file(data)


def inputs_of_fit(data: str, schema: Path | None, ledger: str | Path) -> dict[str, Path | None]:
    return {"the private table": file_of(data), "the schema": schema, "the ledger": Path(ledger)}


def refuse_overlap(reads: dict[str, Path | None], writes: dict[str, Path | None]) -> None:
    """Refuse to write over an input, or two outputs to one file."""
    taken = {role: path for role, path in reads.items() if path}
    for role, path in writes.items():
        if path is None:
            continue
        for other, known in taken.items():
            if _same_file(path, known):
                raise InputError(f"{role} would overwrite {other}, {path}. Choose another file.")
            if Path(os.path.realpath(known)) in Path(os.path.realpath(path)).parents:
                raise InputError(
                    f"{role} would join the files of {other}, {known}. Choose another folder."
                )
        taken[role] = path


def _same_file(first: Path, second: Path) -> bool:
    with suppress(OSError):  # one is still to be written, or will be refused when it is opened
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)
