"""Writes a report whole or not at all, for its owner's eyes alone."""

import os
import signal
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from audits.errors import AuditError


def write_privately(path: str | Path, text: str, suffixes: Sequence[str]) -> None:
    """A file that exists is replaced only if its name ends in one of `suffixes`."""
    target = Path(os.path.realpath(path))  # write through a link, rather than over it
    try:
        if target.exists() and not target.is_file():
            raise AuditError(f"{path} is a folder, a device or a pipe. Give the name of a file.")
        if target.exists() and target.suffix.lower() not in suffixes:
            raise AuditError(
                f"{path} exists and is no {suffixes[0]} file, so the report will not replace it. "
                "Choose another name."
            )
        with _sigterm_deferred():
            _replace(target, text)
    except FileNotFoundError as error:
        problem = f"The folder of {path} does not exist. Create it, or choose another."
        raise AuditError(problem) from error
    except OSError as error:
        raise AuditError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error


@contextmanager
def _sigterm_deferred() -> Iterator[None]:
    """SIGTERM takes effect when the block ends, since by default it runs no `finally`."""
    with ExitStack() as afterwards, ExitStack() as stack:

        def defer(number: int, _frame: object) -> None:
            afterwards.callback(signal.raise_signal, number)

        with suppress(ValueError):  # only the main thread may handle signals
            if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
                stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, defer))
        yield


def _replace(target: Path, text: str) -> None:
    handle, name = tempfile.mkstemp(".tmp", ".dpsynth-", target.parent)  # with mode 0600
    draft = Path(name)
    try:
        with os.fdopen(handle, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(handle)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
