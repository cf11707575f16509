"""Checking a release's folder, and approving it. Neither needs a network, a ledger or the data."""

import os
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from dpsynth.errors import InputError
from dpsynth.io.paths import atomically
from dpsynth.releasing.folder import (
    MANIFEST,
    STAGING_PREFIX,
    Facts,
    Manifest,
    ManifestError,
    digest,
)
from dpsynth.releasing.keys import Key, load_key, read_public_key

_LARGEST_MANIFEST = 1 << 20
_FILE_BROWSERS_FILES = {".ds_store", "thumbs.db", "desktop.ini", ".directory"}
_APPLE_DOUBLE_MAGIC = b"\x00\x05\x16\x07"


class DamagedReleaseError(InputError):
    """The folder is not what its releaser signed, so it cannot be approved."""


@dataclass(frozen=True)
class Finding:
    """What `verify` found. It is true only if the release passed.

    `releaser`, `facts` and `files` are empty unless the releaser's signature holds. `approvals`
    are the keys whose approvals count, and `ignored_approvals` those whose do not.
    `ignored_files` are a file browser's own, which no signature covers.
    """

    problems: tuple[str, ...]
    identity_checked: bool
    releaser: str | None = None
    facts: Facts | None = None
    files: tuple[str, ...] = ()
    approvals: tuple[str, ...] = ()
    ignored_approvals: tuple[str, ...] = ()
    ignored_files: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether no problem was found."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        """The finding as `--json` prints it."""
        return {"ok": self.ok} | asdict(self)


def verify(folder: str | Path, trust: Iterable[str | Path] | str | Path = ()) -> Finding:
    """Check a release. `trust` holds public keys, or their files; the releaser's must be one.

    Without `trust` this checks integrity and not identity: anyone can sign a folder.
    """
    keys = [trust] if isinstance(trust, str | Path) else trust
    trusted = {read_public_key(key) for key in keys}
    return _judge(*_inspect(Path(folder)), trusted)


def approve(folder: str | Path, key: Key | str | Path) -> Finding:
    """Add a signature to an intact release. Returns what `verify` without `trust` now finds."""
    folder, key = Path(folder), key if isinstance(key, Key) else load_key(key)
    with _locked(folder):
        manifest, problems, ignored = _inspect(folder)
        if manifest is None or problems:
            raise DamagedReleaseError(
                f"{folder} was not approved. {' '.join(problems)} Ask for an intact copy."
            )
        if key.public == manifest.releaser:
            raise InputError(
                f"{key.path} signed this release, so it cannot also approve it. Have someone else "
                "approve it with a key of their own."
            )
        if not _may_approve(key.public, manifest.facts, trusted=()):
            raise InputError(
                f"{key.path} ({key.public}) is not among this release's approvers. Use one of "
                f"theirs: {', '.join(manifest.facts.approvers)}."
            )
        if key.public not in manifest.signers:
            manifest.envelope.sign(key.signer)
            with atomically(folder / MANIFEST) as draft:
                draft.write_bytes(manifest.to_bytes())
    return _judge(manifest, [], ignored, trusted=())


def _judge(
    manifest: Manifest | None, damage: list[str], ignored: list[str], trusted: Collection[str]
) -> Finding:
    if manifest is None:
        return Finding(tuple(damage), identity_checked=bool(trusted))
    problems, facts = [*damage], manifest.facts
    if trusted and manifest.releaser not in trusted:
        problems.append(f"The releaser's key, {manifest.releaser}, is not one that you trust.")
    others = [k for k in manifest.signers if k != manifest.releaser and manifest.is_signed_by(k)]
    approvals = tuple(key for key in others if _may_approve(key, facts, trusted))
    if len(approvals) < facts.approvals_required:
        problems.append(
            f"Too few approvals: {len(approvals)} of the {facts.approvals_required} required. "
            "An approver adds one with `dpsynth approve`."
        )
    return Finding(
        problems=tuple(problems),
        identity_checked=bool(trusted),
        releaser=manifest.releaser,
        facts=facts,
        files=tuple(manifest.digests),
        approvals=approvals,
        ignored_approvals=tuple(key for key in others if key not in approvals),
        ignored_files=tuple(ignored),
    )


def _may_approve(public: str, facts: Facts, trusted: Collection[str]) -> bool:
    """The signed list decides. Without one, a releaser could approve with a key made to order."""
    if facts.approvers:
        return public in facts.approvers
    return not trusted or public in trusted


def _inspect(folder: Path) -> tuple[Manifest | None, list[str], list[str]]:
    """The manifest if its releaser signed it, how the folder departs from it, and what is ignored.

    Only plain files that the folder lists are opened, so no name or link can lead outside it.
    """
    try:
        with os.scandir(folder) as listing:
            is_plain = {entry.name: entry.is_file(follow_symlinks=False) for entry in listing}
    except OSError as error:
        raise InputError(
            f"Cannot open {folder}: {error.strerror}. Give the folder that `dpsynth release` wrote."
        ) from None
    if folder.resolve().name.startswith(STAGING_PREFIX):
        return None, ["This folder was left by a release that did not finish. Delete it."], []
    if not is_plain.pop(MANIFEST, False):
        return None, [f"{MANIFEST} is missing or is not a plain file, so nothing is signed."], []
    try:
        with (folder / MANIFEST).open("rb") as file:
            manifest = Manifest.from_bytes(file.read(_LARGEST_MANIFEST))
    except OSError as error:
        return None, [f"{MANIFEST} cannot be read: {error.strerror}."], []
    except ManifestError as error:
        return None, [str(error)], []
    if not manifest.is_signed_by(manifest.releaser):
        return None, [f"The releaser's signature in {MANIFEST} is missing or does not match."], []
    forged = [key for key in manifest.signers if not manifest.is_signed_by(key)]
    unsigned = sorted(name for name in is_plain.keys() - manifest.digests if is_plain[name])
    ignored = [name for name in unsigned if _is_desktop_metadata(folder / name, manifest)]
    for name in ignored:
        del is_plain[name]
    problems = [f"The signature of {key} does not match." for key in forged]
    return manifest, [*problems, *_differences(folder, is_plain, manifest)], ignored


def _is_desktop_metadata(path: Path, manifest: Manifest) -> bool:
    """Whether a file is of a kind that opening or copying a folder leaves in it.

    `._synthetic.csv` has a table's ending, so it must also begin as an AppleDouble file does.
    """
    owner = path.name.removeprefix("._")
    if owner.lower() in _FILE_BROWSERS_FILES:
        return True
    if owner in (MANIFEST, *manifest.digests):
        with suppress(OSError), path.open("rb") as file:
            return file.read(len(_APPLE_DOUBLE_MAGIC)) == _APPLE_DOUBLE_MAGIC
    return False


def _differences(folder: Path, is_plain: dict[str, bool], manifest: Manifest) -> Iterator[str]:
    for name in sorted({*is_plain, *manifest.digests}):
        if name not in manifest.digests:
            yield f"{name!r} was added."
        elif name not in is_plain:
            yield f"{name!r} is missing."
        elif not is_plain[name]:
            yield f"{name!r} was replaced by a link, a folder or a device."
        else:
            try:
                if digest(folder / name) != manifest.digests[name]:
                    yield f"{name!r} was changed."
            except OSError as error:
                yield f"{name!r} cannot be read: {error.strerror}."


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """So that of two approvals at once, neither is lost. A lock file would be an added file."""
    descriptor = None
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):  # no such folder, which is reported later, or no locks there
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
    try:
        yield
    finally:
        if descriptor is not None:
            os.close(descriptor)
