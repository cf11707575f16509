"""Files that appear whole or not at all."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dpsynth.errors import InputError

_IRREPLACEABLE = {
    "a private key": re.compile(rb"^-----BEGIN [A-Z ]*PRIVATE KEY-----", re.MULTILINE),
    "a ledger or another SQLite database": re.compile(rb"\ASQLite format 3\0"),
}
_FIRST_BYTES = 1 << 14  # a key may follow a certificate


def check_writable(path: Path) -> None:
    """Refuse a path that `atomically` could not write, by trying. Leaves nothing behind."""
    with _draft_beside(path):
        pass


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary file that takes the place of `path` if the block succeeds."""
    target = Path(os.path.realpath(path))  # write through a link, rather than over it
    with _draft_beside(path) as draft:
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)


@contextmanager
def _draft_beside(path: Path) -> Iterator[Path]:
    target = Path(os.path.realpath(path))
    draft = target.parent / f".dpsynth-{secrets.token_hex(8)}.tmp"
    try:
        if target.is_dir():
            raise InputError(f"{path} is a folder. Give the name of a file to write.")
        if target.exists() and not target.is_file():
            raise InputError(f"{path} is a device or a pipe. Give the name of a file to write.")
        if not target.parent.is_dir():
            raise InputError(f"The folder of {path} does not exist. Create it, or choose another.")
        if target.exists():
            _require_replaceable(path)
        draft.touch(exist_ok=False)
        yield draft
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else "the write failed"
        raise InputError(f"Cannot write {path}: {reason}. Choose another place.") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _require_replaceable(path: Path) -> None:
    """By its contents, since a command knows the names of only the files that it uses."""
    with path.open("rb") as file:
        start = file.read(_FIRST_BYTES)
    for what, mark in _IRREPLACEABLE.items():
        if mark.search(start):
            raise InputError(f"{path} is {what}, which no output replaces. Choose another file.")
