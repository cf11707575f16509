"""Ed25519 keys. A private key is a PKCS#8 PEM file, and a public key is one line of text."""

import base64
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from platformdirs import user_data_path
from securesystemslib.signer import CryptoSigner, SSlibKey

from audits.files import draft_beside
from dpsynth.errors import InputError

_PREFIX = "ed25519:"
_KEY_BYTES = 32
_LARGEST_FILE = 1 << 14
_PUBLIC_REMEDY = f"Give the line that starts with {_PREFIX} in the .pub file of `dpsynth keygen`."


@dataclass(frozen=True)
class Key:
    """A private key, with its public half and the file that it came from."""

    public: str
    path: Path
    signer: CryptoSigner = field(repr=False, compare=False)

    @property
    def public_path(self) -> Path:
        """The .pub file beside the private key's."""
        return Path(f"{self.path}.pub")


def keygen(path: str | Path | None = None) -> Key:
    """Write a private key, and its public key beside it. By default, where `load_key` looks."""
    path = _key_path(path)
    if os.path.isdir(path):  # noqa: PTH112 (Path's can raise)
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    private = Ed25519PrivateKey.generate()
    key = _key_of(private, path)
    secret = private.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    for taken in filter(os.path.lexists, (path, key.public_path)):
        raise InputError(f"{taken} exists, and a key is never overwritten. Choose another file.")
    try:
        if path == _default_path():
            path.parent.mkdir(parents=True, exist_ok=True)
        _create(path, secret, 0o600)
        _create(key.public_path, f"{key.public}\n".encode(), 0o644)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    return key


def load_key(path: str | Path | None = None) -> Key:
    """The key at `path`, else at $DPSYNTH_KEY, else the user's own, which is made on first use."""
    path = _key_path(path)
    # Only that one is ever made: a mistyped path must not become a new identity.
    if path == _default_path() and not os.path.lexists(path):
        try:
            return keygen(path)
        except InputError:
            if not os.path.lexists(path):  # else another process was just ahead
                raise
    content = _read(path, "Check the path, or make a key with `dpsynth keygen`.")
    if content.lstrip().startswith(_PREFIX.encode()):
        raise InputError(f"{path} is a public key. Give the private one, whose name has no .pub.")
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        private = pem.load_pem_private_key(content, password=None)
        if isinstance(private, Ed25519PrivateKey):
            return _key_of(private, path)
    raise InputError(
        f"{path} is not an Ed25519 private key in PEM without a passphrase. Make one with "
        "`dpsynth keygen`."
    )


def parse_public_key(text: str) -> str:
    """`text` in its one spelling, so that two keys are the same just when their texts are."""
    text = text.strip()
    with suppress(ValueError):
        raw = base64.b64decode(text.removeprefix(_PREFIX), validate=True)
        if text.startswith(_PREFIX) and len(raw) == _KEY_BYTES:
            return _spell(raw)
    # Not quoted: it may be a secret, pasted by mistake.
    raise InputError(f"A public key is {_PREFIX} and 44 characters of Base64. {_PUBLIC_REMEDY}")


def read_public_key(text_or_path: str | Path) -> str:
    """A public key, from its text or from its .pub file."""
    text = str(text_or_path).strip()
    if text.startswith(_PREFIX) or not text or _is_secret(text):
        return parse_public_key(text)
    content = _read(Path(text_or_path), _PUBLIC_REMEDY).decode("utf-8-sig", errors="replace")
    if _is_secret(content):
        raise InputError(f"{text} is a private key, which its owner alone holds. {_PUBLIC_REMEDY}")
    try:
        return parse_public_key(content)
    except InputError:
        raise InputError(f"{text} does not hold a public key. {_PUBLIC_REMEDY}") from None


def verifier(public: str) -> SSlibKey:
    """What checks a public key's signatures. Its ID is the key, so a signature carries that."""
    raw = base64.b64decode(public.removeprefix(_PREFIX))
    return SSlibKey(public, "ed25519", "ed25519", {"public": raw.hex()})


def _key_of(private: Ed25519PrivateKey, path: Path) -> Key:
    public = _spell(private.public_key().public_bytes_raw())
    return Key(public, path, CryptoSigner(private, verifier(public)))


def _spell(raw: bytes) -> str:
    return _PREFIX + base64.b64encode(raw).decode()


def _is_secret(text: str) -> bool:
    return "PRIVATE KEY-----" in text


def _default_path() -> Path:
    return user_data_path("dpsynth", appauthor=False) / "signing.key"


def _key_path(path: str | Path | None) -> Path:
    text = str(path or os.environ.get("DPSYNTH_KEY") or _default_path())
    if _is_secret(text):  # any later message would quote it
        raise InputError("--key and DPSYNTH_KEY take the path of a key's file, not its contents.")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's can raise)


def _read(path: Path, remedy: str) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_LARGEST_FILE)
    except OSError as error:
        raise InputError(f"Cannot read the key {path}: {error.strerror}. {remedy}") from None


def _create(path: Path, content: bytes, mode: int) -> None:
    """A link appears whole and, unlike a rename, never replaces a file."""
    draft = draft_beside(path)
    try:
        _write_new(draft, content, mode)
        try:
            os.link(draft, path)
        except OSError:  # this file system has no links, or `path` exists and this fails too
            _write_new(path, content, mode)
    finally:
        with suppress(OSError):
            draft.unlink()


def _write_new(path: Path, content: bytes, mode: int) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
