"""Files that appear whole or not at all, and temporary ones that never stay behind."""

import errno
import os
import re
import secrets
import shutil
import signal
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from audits.files import draft_beside, replacing
from dpsynth.errors import InputError
from dpsynth.io.sources import path_of

_IRREPLACEABLE = {
    "a private key": re.compile(rb"^-----BEGIN [A-Z ]*PRIVATE KEY-----", re.MULTILINE),
    "a ledger or another SQLite database": re.compile(rb"\ASQLite format 3\0"),
}
_FIRST_BYTES = 1 << 14  # a key may follow a certificate
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_temporary_paths: set[Path] = set()


def check_writable(path: Path) -> None:
    """Refuse a path that `atomically` could not write, by trying. Leaves nothing behind."""
    with _draft_beside(path):
        pass


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary file that takes the place of `path` if the block succeeds."""
    with _draft_beside(path) as draft, replacing(path, draft):
        yield draft


@contextmanager
def _draft_beside(path: Path) -> Iterator[Path]:
    target, draft = Path(os.path.realpath(path)), draft_beside(path)
    try:
        if target.is_dir():
            raise InputError(f"{path} is a folder. Give the name of a file to write.")
        if target.exists() and not target.is_file():
            raise InputError(f"{path} is a device or a pipe. Give the name of a file to write.")
        if not target.parent.is_dir():
            raise InputError(f"The folder of {path} does not exist. Create it, or choose another.")
        if target.exists():
            _require_replaceable(path)
            require_removable(target)
        with temporary(draft):
            draft.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, draft)
            draft.open("rb+").close()  # fails if the mode is read-only
            yield draft
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else "the write failed"
        raise InputError(f"Cannot write {path}: {reason}. Choose another place.") from None


def require_removable(path: Path) -> None:
    """Raise PermissionError if `path` is another user's, in a sticky folder such as /tmp."""
    folder = path.parent.stat()
    if folder.st_mode & stat.S_ISVTX and os.geteuid() not in (0, folder.st_uid, path.stat().st_uid):
        raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))


def _require_replaceable(path: Path) -> None:
    """By its contents, since a command knows the names of only the files that it uses."""
    with path.open("rb") as file:
        start = file.read(_FIRST_BYTES)
    for what, mark in _IRREPLACEABLE.items():
        if mark.search(start):
            raise InputError(f"{path} is {what}, which no output replaces. Choose another file.")


@contextmanager
def temporary(path: Path) -> Iterator[None]:
    """Remove the file or folder at `path` when the block ends, or a signal ends the process.

    By default SIGTERM and SIGHUP run no `finally`. A caller's own handlers are left alone.
    """
    with ExitStack() as stack:
        with suppress(ValueError):  # only the main thread may handle signals
            for number in _STOP_SIGNALS:
                if signal.getsignal(number) is signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, _clean_up_and_stop))
        stack.callback(_temporary_paths.discard, path)
        stack.callback(_remove, path)
        _temporary_paths.add(path)
        yield


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Yield a new, private folder among the system's temporary files, as `temporary` keeps it."""
    folder = Path(tempfile.gettempdir(), f"dpsynth-{secrets.token_hex(8)}")
    with temporary(folder):
        folder.mkdir(0o700)
        yield folder


def _clean_up_and_stop(number: int, _frame: object) -> None:
    for path in list(_temporary_paths):
        _remove(path)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process survives its own signal


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
    shutil.rmtree(path, ignore_errors=True)


Files = Mapping[str, Path | None]
"""Paths, each under the words that an error uses for it."""
TABLE, LEDGER = "the private table", "the ledger"


def inputs_of_fit(data: object, schema: object, ledger: str) -> Files:
    """The files that a fit reads, which no output may replace."""
    declared = Path(schema).absolute() if isinstance(schema, str | Path) else None
    return {TABLE: path_of(data), "the schema": declared, LEDGER: Path(ledger)}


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
    """Whether `path` is `folder` or lies in it, once links are followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _same_file(first: Path, second: Path) -> bool:
    with suppress(OSError):  # one is still to be written, or will be refused when it is opened
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


def check_report_path(path: Path) -> None:
    """Refuse a path that an audit report could not be written to."""
    if path.suffix.lower() not in (".html", ".htm", ".json"):
        raise InputError(
            f"An audit report is HTML or JSON, and {path} is neither. End it in .html."
        )
    check_writable(path)
