"""A release's folder, which appears whole and signed or not at all."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from dpsynth.errors import InputError
from dpsynth.io.paths import require_removable, temporary
from dpsynth.releasing.keys import Key
from dpsynth.releasing.manifest import MANIFEST, Facts, Manifest, digest

STAGING_PREFIX = ".dpsynth-unfinished-"


def check_destination(out: Path) -> None:
    """Refuse a folder that `publish` could not write, by trying. Leaves nothing behind."""
    with _staging_for(out) as (staging, _):
        (staging / MANIFEST).touch()


def publish(out: Path, files: Mapping[str, Callable[[Path], None]], key: Key, facts: Facts) -> None:
    """Have each of `files` write itself at the path it is given, then sign and reveal them all."""
    with _staging_for(out) as (staging, target):
        for name, write in files.items():
            write(staging / name)
        manifest = Manifest.signed({name: digest(staging / name) for name in files}, facts, key)
        (staging / MANIFEST).write_bytes(manifest.to_bytes())
        for path in staging.iterdir():
            with path.open("rb+") as written:
                os.fsync(written.fileno())
        _sync_folder(staging)
        if os.name == "nt" and target.exists():  # only POSIX renames over an empty folder
            target.rmdir()
        staging.rename(target)  # fails if another release has filled it meanwhile
        _sync_folder(target.parent)


@contextmanager
def _staging_for(out: Path) -> Iterator[tuple[Path, Path]]:
    """A hidden folder beside `out`, and the real path that it is to be renamed to."""
    target = Path(os.path.realpath(out))  # write through a link, rather than over it
    staging = target.parent / f"{STAGING_PREFIX}{secrets.token_hex(8)}"
    try:
        _require_vacant(out, target)
        with temporary(staging):
            staging.mkdir()
            if target.exists():
                require_removable(target)
                shutil.copymode(target, staging)
            yield staging, target
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else "the write failed"
        raise InputError(f"Cannot write {out}: {reason}. Choose another place.") from None


def _require_vacant(out: Path, target: Path) -> None:
    if not target.parent.is_dir():
        raise InputError(f"The folder that holds {out} does not exist. Create it first.")
    try:
        occupied = any(target.iterdir())
    except FileNotFoundError:
        return
    except NotADirectoryError:
        raise InputError(f"{out} is a file. A release needs a new or empty folder.") from None
    if occupied:
        raise InputError(f"{out} is not empty, and a release never overwrites. Name a new folder.")
    if os.path.ismount(target) or target == Path.cwd():
        raise InputError(
            f"{out} is a mount point or the working folder, which a release cannot replace in one "
            f"step. Name a new folder inside it, such as {out / 'release'}."
        )


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
