"""Files that appear whole or not at all."""

import os
import secrets
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from audits.errors import AuditError


def draft_beside(path: str | Path) -> Path:
    """A new name in the folder of the file that `path` leads to."""
    return Path(os.path.realpath(path)).parent / f".dpsynth-{secrets.token_hex(8)}.tmp"


@contextmanager
def replacing(path: str | Path, draft: Path) -> Iterator[None]:
    """Move `draft`, which the block writes, to `path`. If the block fails, remove it."""
    target = os.path.realpath(path)  # write through a link, rather than over it
    try:
        yield
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_privately(path: str | Path, text: str, suffixes: Sequence[str]) -> None:
    """Write a report for its owner alone. It replaces only a file with one of `suffixes`."""
    target, draft = Path(os.path.realpath(path)), draft_beside(path)
    try:
        if target.exists() and not target.is_file():
            raise AuditError(f"{path} is a folder, a device or a pipe. Give the name of a file.")
        if target.exists() and target.suffix.lower() not in suffixes:
            raise AuditError(
                f"{path} exists and is no {suffixes[0]} file, so the report will not replace it. "
                "Choose another name."
            )
        with _sigterm_deferred(), replacing(path, draft):
            draft.touch(0o600, exist_ok=False)
            draft.write_text(text, encoding="utf-8")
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
