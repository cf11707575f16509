"""A release's manifest: an in-toto Statement in a DSSE envelope.

The releaser signs the statement, which names the releaser's key. An approval is one more signature
on the same statement, so it cannot be moved to another release.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import Signature

from dpsynth.releasing.keys import Key, parse_public_key, verifier

MANIFEST = "manifest.json"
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
        return f"{json.dumps(self.envelope.to_dict(), indent=2, sort_keys=True)}\n".encode()

    @property
    def signers(self) -> tuple[str, ...]:
        """The keys that it claims signatures from."""
        return tuple(self.envelope.signatures)

    def is_signed_by(self, public: str) -> bool:
        try:
            self.envelope.verify([verifier(public)], threshold=1)
        except VerificationError:
            return False
        return True


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _typed(kind: type, value: object) -> Any:
    return TypeAdapter(kind).validate_json(json.dumps(value), strict=True)
