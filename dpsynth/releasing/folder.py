"""A release's folder, which appears whole and signed or not at all, and its manifest.

The manifest is an in-toto Statement in a DSSE envelope. The releaser signs the statement, which
names the releaser's key. An approval is one more signature on it, so fits no other release.
"""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import Signature

from dpsynth.errors import InputError
from dpsynth.io.paths import require_removable, temporary
from dpsynth.releasing.keys import Key, parse_public_key, verifier

MANIFEST = "manifest.json"
STAGING_PREFIX = ".dpsynth-unfinished-"
FORMAT_VERSION = 1
PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:dpsynth:release"


class ManifestError(Exception):
    """The manifest cannot be read. The message says why."""


@dataclass(frozen=True)
class Facts:
    """What is signed beside the files. With no `approvers`, any key but the releaser's may."""

    dataset: str
    ledger_head: str
    ledger_entries: int
    approvals_required: int
    approvers: tuple[str, ...]


@dataclass(frozen=True)
class Manifest:
    """`digests` maps each file's name to its SHA-256. Reading a manifest checks no signature."""

    digests: Mapping[str, str]
    facts: Facts
    releaser: str
    envelope: Envelope

    @classmethod
    def signed(cls, digests: Mapping[str, str], facts: Facts, key: Key) -> "Manifest":
        """A new manifest, with `key` as its releaser and its only signature."""
        statement = {
            "_type": STATEMENT_TYPE,
            "subject": [{"name": n, "digest": {"sha256": digests[n]}} for n in sorted(digests)],
            "predicateType": PREDICATE_TYPE,
            "predicate": {"format_version": FORMAT_VERSION, "releaser": key.public} | asdict(facts),
        }
        envelope = Envelope(json.dumps(statement).encode(), PAYLOAD_TYPE, {})
        envelope.sign(key.signer)
        return cls(digests, facts, key.public, envelope)

    @classmethod
    def from_bytes(cls, content: bytes) -> "Manifest":
        """The inverse of `to_bytes`. Raises `ManifestError` for any other content."""
        try:
            manifest = cls._of(Envelope.from_dict(json.loads(content)))
            # No signature covers the envelope itself, so nothing else may ride in it.
            if manifest.to_bytes() == content:
                return manifest
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            pass
        raise ManifestError(f"{MANIFEST} is damaged, or is not a dpsynth manifest.")

    @classmethod
    def _of(cls, envelope: Envelope) -> "Manifest":
        statement = json.loads(envelope.payload)
        types = envelope.payload_type, statement["_type"], statement["predicateType"]
        if types != (PAYLOAD_TYPE, STATEMENT_TYPE, PREDICATE_TYPE):
            raise ValueError("another kind of statement")
        predicate = statement["predicate"]
        if (version := _typed(int, predicate["format_version"])) != FORMAT_VERSION:
            raise ManifestError(
                f"{MANIFEST} has format version {version}, and this dpsynth reads version "
                f"{FORMAT_VERSION}. Upgrade dpsynth to verify it."
            )
        subjects = statement["subject"]
        digests = {_typed(str, s["name"]): _typed(str, s["digest"]["sha256"]) for s in subjects}
        facts, releaser = _typed(Facts, predicate), predicate["releaser"]
        if not 0 < len(digests) == len(subjects) or facts.approvals_required < 0:
            raise ValueError("not a release")
        keys = releaser, *facts.approvers, *envelope.signatures
        if any(parse_public_key(key) != key for key in keys):
            raise ValueError("a second spelling would let one key count twice")
        bare = {key: Signature(key, s.signature) for key, s in envelope.signatures.items()}
        return cls(digests, facts, releaser, Envelope(envelope.payload, PAYLOAD_TYPE, bare))

    def to_bytes(self) -> bytes:
        """The content of the manifest's file."""
        return f"{json.dumps(self.envelope.to_dict(), indent=2, sort_keys=True)}\n".encode()

    @property
    def signers(self) -> tuple[str, ...]:
        """The keys that it claims signatures from."""
        return tuple(self.envelope.signatures)

    def is_signed_by(self, public: str) -> bool:
        """Whether it holds a valid signature by that public key."""
        try:
            self.envelope.verify([verifier(public)], threshold=1)
        except VerificationError:
            return False
        return True


def digest(path: Path) -> str:
    """A file's SHA-256, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _typed(kind: type, value: object) -> Any:
    return TypeAdapter(kind).validate_json(json.dumps(value), strict=True)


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
