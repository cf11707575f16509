import base64
import hashlib
import json
import multiprocessing
import os
import shutil
import signal
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from dpsynth import InputError, approve, keygen, verify
from dpsynth.releasing import folder as folders
from dpsynth.releasing import keys as key_files
from dpsynth.releasing.folder import MANIFEST, Facts, Manifest, check_destination, publish
from dpsynth.releasing.keys import load_key, parse_public_key, read_public_key

FORK = multiprocessing.get_context("fork")
NAMES = ("card.html", "card.json", "policy.toml", "synthetic.csv")
FILES = dict.fromkeys(NAMES, lambda path: path.write_text(path.name))
FACTS = Facts("claims", "ab" * 32, 3, approvals_required=0, approvers=())


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("approvers")
    return [keygen(folder / name) for name in "abcdefgh"]


@pytest.fixture
def out(tmp_path):
    (tmp_path / "releases").mkdir()
    return tmp_path / "releases" / "first"


@pytest.fixture
def release(out, default_key):
    def release(**facts):
        publish(out, FILES, default_key, replace(FACTS, **facts))
        return out

    return release


@pytest.fixture
def own_key(tmp_path, monkeypatch):
    monkeypatch.delenv("DPSYNTH_KEY")
    monkeypatch.setattr(key_files, "user_data_path", lambda *_, **__: tmp_path / "data")
    return tmp_path / "data" / "signing.key"


def in_processes(*actions):
    start = FORK.Barrier(len(actions))
    processes = [FORK.Process(target=lambda a=a: (start.wait(), a())) for a in actions]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def edit_envelope(folder, change):
    envelope = json.loads((folder / MANIFEST).read_text())
    change(envelope)
    (folder / MANIFEST).write_text(json.dumps(envelope, indent=2, sort_keys=True) + "\n")


def add_signature(folder, key):
    """As `approve` would, but for its rules."""
    manifest = Manifest.from_bytes((folder / MANIFEST).read_bytes())
    manifest.envelope.sign(key.signer)
    (folder / MANIFEST).write_bytes(manifest.to_bytes())


def problems(folder, trust=()):
    finding = verify(folder, trust)
    assert not finding
    return " ".join(finding.problems)


@pytest.mark.parametrize("has_links", [True, False])
def test_a_private_key_is_born_readable_by_its_owner_alone(tmp_path, monkeypatch, has_links):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "chmod", refuse)
    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    umask = os.umask(0)
    try:
        key = keygen(tmp_path / "me.key")
    finally:
        os.umask(umask)
    assert key.path.stat().st_mode & 0o777 == 0o600
    assert sorted(path.name for path in tmp_path.iterdir()) == ["me.key", "me.key.pub"]
    assert load_key(key.path) == key
    assert read_public_key(key.public_path) == read_public_key(f" {key.public}\n") == key.public


@pytest.mark.parametrize("name", ["key", "key.pub"])
def test_keygen_never_overwrites_or_follows_a_link(tmp_path, name):
    (tmp_path / name).symlink_to(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="never overwritten"):
        keygen(tmp_path / "key")
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_only_the_users_own_key_is_made_on_first_use(own_key, tmp_path, monkeypatch):
    assert load_key(None) == load_key(None) == load_key(own_key)
    monkeypatch.setenv("DPSYNTH_KEY", str(tmp_path / "mistyped"))
    with pytest.raises(InputError, match=r"Cannot read the key.*dpsynth keygen"):
        load_key(None)
    assert keygen(None) == load_key(None) != load_key(own_key)


def test_racing_first_uses_agree_on_one_key(own_key, tmp_path):
    def use():
        (tmp_path / f"{os.getpid()}.seen").write_text(load_key(None).public)

    assert in_processes(*[use] * 8) == [0] * 8
    assert {p.read_text() for p in tmp_path.glob("*.seen")} == {read_public_key(f"{own_key}.pub")}


def test_other_files_are_not_keys(tmp_path, keys):
    curve, locked = ec.generate_private_key(ec.SECP256R1()), ed25519.Ed25519PrivateKey.generate()
    form = pem.Encoding.PEM, pem.PrivateFormat.PKCS8
    for content in (
        b"",
        b"\xff\x00",
        curve.private_bytes(*form, pem.NoEncryption()),
        locked.private_bytes(*form, pem.BestAvailableEncryption(b"phrase")),
    ):
        (tmp_path / "key").write_bytes(content)
        with pytest.raises(InputError, match="not an Ed25519 private key"):
            load_key(tmp_path / "key")
        with pytest.raises(InputError, match=r"\.pub file"):
            read_public_key(tmp_path / "key")
    with pytest.raises(InputError, match="is a public key"):
        load_key(keys[0].public_path)


def test_a_private_key_in_the_wrong_place_is_never_quoted(keys):
    secret = keys[0].path.read_text()
    for use in (load_key, keygen, read_public_key, parse_public_key):
        with pytest.raises(InputError) as refusal:
            use(secret)
        assert secret.splitlines()[1] not in str(refusal.value)


@pytest.mark.parametrize("text", ["", "ed25519:", "ed25519:AAAA", "ed25519:é", "A" * 43 + "="])
def test_a_malformed_public_key_is_refused(text):
    with pytest.raises(InputError, match="44 characters"):
        parse_public_key(text)


def test_the_manifest_can_be_checked_from_the_specifications_alone(release, default_key):
    envelope = json.loads((release() / MANIFEST).read_text())
    payload, (signature,) = base64.b64decode(envelope["payload"]), envelope["signatures"]
    public = base64.b64decode(default_key.public.removeprefix("ed25519:"))
    ed25519.Ed25519PublicKey.from_public_bytes(public).verify(
        base64.b64decode(signature["sig"]),
        b"DSSEv1 28 application/vnd.in-toto+json %d %b" % (len(payload), payload),
    )
    assert json.loads(payload) == {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [
            {"name": name, "digest": {"sha256": hashlib.sha256(name.encode()).hexdigest()}}
            for name in NAMES
        ],
        "predicateType": "urn:dpsynth:release",
        "predicate": {
            "format_version": 1,
            "releaser": default_key.public,
            "dataset": "claims",
            "ledger_head": "ab" * 32,
            "ledger_entries": 3,
            "approvals_required": 0,
            "approvers": [],
        },
    }


def test_a_release_verifies_wherever_it_is_copied(release, default_key, keys, tmp_path):
    copy = shutil.copytree(release(), tmp_path / "copy")
    finding = verify(str(copy))
    assert (finding.ok, finding.identity_checked, finding.facts) == (True, False, FACTS)
    assert verify(copy, default_key.public).ok
    assert verify(copy, [keys[0].public, default_key.public_path]).identity_checked
    assert "not one that you trust" in problems(copy, [keys[0].public])


@pytest.mark.parametrize("name", [*NAMES, MANIFEST])
def test_a_changed_missing_or_replaced_file_fails(release, tmp_path, name):
    path = release() / name
    original = shutil.copy(path, tmp_path / "original")
    for spoil in (
        lambda: path.write_bytes(original.read_bytes() + b"\n"),
        lambda: None,
        lambda: path.symlink_to(original),
        lambda: os.mkfifo(path),
    ):
        path.unlink(missing_ok=True)
        spoil()
        assert name in problems(path.parent)


@pytest.mark.parametrize(
    "name", ["real.csv", ".hidden", "._synthetic.csv", "Thumbs.db.csv", "\udcff\n"]
)
@pytest.mark.parametrize("add", [Path.touch, Path.mkdir, lambda path: path.symlink_to("nowhere")])
def test_anything_added_fails(release, out, name, add):
    add(release() / name)
    assert problems(out) == f"{name!r} was added."


APPLE_DOUBLE = b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X        "


@pytest.mark.parametrize(
    "name", [".DS_Store", "Thumbs.db", "Desktop.ini", "._synthetic.csv", "._manifest.json"]
)
def test_a_file_browser_s_file_is_named_and_ignored(release, out, keys, name):
    (release() / name).write_bytes(APPLE_DOUBLE)
    for finding in (approve(out, keys[0]), verify(out)):
        assert (finding.ok, finding.files, finding.ignored_files) == (True, NAMES, (name,))


@pytest.mark.parametrize(
    ("name", "add"),
    [
        ("._synthetic.csv", lambda path: path.write_text("age\n31\n")),
        ("._real.csv", lambda path: path.write_bytes(APPLE_DOUBLE)),
        (".DS_Store", Path.mkdir),
        ("Thumbs.db", lambda path: path.symlink_to("synthetic.csv")),
    ],
)
def test_nothing_else_passes_for_a_file_browser_s_file(release, out, name, add):
    add(release() / name)
    assert problems(out) == f"{name!r} was added."


def test_a_change_to_any_byte_of_the_manifest_fails(release, out, keys):
    approve(release(), keys[0])
    original = (out / MANIFEST).read_bytes()
    for at, byte in enumerate(original):
        (out / MANIFEST).write_bytes(original[:at] + bytes([byte ^ 1]) + original[at + 1 :])
        assert not verify(out), at


@pytest.mark.parametrize("content", [b"", b"null", b"[]", b"{}", b"\xff", b"[" * 10**5], ids=len)
def test_a_damaged_manifest_fails(release, out, content):
    (release() / MANIFEST).write_bytes(content)
    assert "is damaged" in problems(out)


@pytest.mark.parametrize(
    "change",
    [
        lambda envelope: envelope.update(note="unsigned"),
        lambda envelope: envelope["signatures"][0].update(note="unsigned"),
        lambda envelope: envelope["signatures"][0].update(keyid=7),
        lambda envelope: envelope["signatures"].clear(),
        lambda envelope: envelope["signatures"].extend(envelope["signatures"]),
    ],
)
def test_an_edited_envelope_fails(release, out, change):
    edit_envelope(release(), lambda _: None)
    assert verify(out)
    edit_envelope(out, change)
    assert not verify(out)


def test_a_newer_format_asks_for_an_upgrade(release, out, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(folders, "FORMAT_VERSION", 2)
        release()
    assert "Upgrade dpsynth" in problems(out)


def test_a_signed_name_never_leads_outside_the_folder(out, default_key):
    out.mkdir()
    outside = out.with_name("outside")
    outside.touch()
    digests = dict.fromkeys(("../outside", str(outside)), folders.digest(outside))
    (out / MANIFEST).write_bytes(Manifest.signed(digests, FACTS, default_key).to_bytes())
    assert problems(out).count("is missing") == 2


def test_approvals_are_counted_once_for_each_other_key(release, out, default_key, keys):
    release(approvals_required=2)
    with pytest.raises(InputError, match="cannot also approve"):
        approve(out, default_key.path)
    approve(out, keys[0].path), approve(out, keys[0].path)
    assert "1 of the 2 required" in problems(out)
    assert approve(out, keys[1]).approvals == (keys[0].public, keys[1].public)
    assert verify(out)


def test_the_releasers_key_in_another_spelling_is_no_approval(release, out, default_key):
    # Base64's last character has two bits to spare.
    alias = f"{default_key.public[:-2]}{chr(ord(default_key.public[-2]) + 1)}="
    assert parse_public_key(alias) == default_key.public
    release(approvals_required=1)
    edit_envelope(out, lambda e: e["signatures"].append(e["signatures"][0] | {"keyid": alias}))
    assert not verify(out)


def test_with_trust_a_strangers_approval_does_not_count(release, out, default_key, keys):
    approve(release(approvals_required=1), keys[0])
    finding = verify(out, [default_key.public])
    assert (finding.ok, finding.ignored_approvals) == (False, (keys[0].public,))
    assert verify(out, [default_key.public, keys[0].public])
    assert "not one that you trust" in problems(out, [keys[0].public])


def test_a_signed_list_of_approvers_decides(release, out, default_key, keys):
    listed, other = keys[:2]
    release(approvals_required=1, approvers=(listed.public, default_key.public))
    with pytest.raises(InputError, match="not among this release's approvers"):
        approve(out, other)
    add_signature(out, other)
    for trust in ((), [default_key.public, other.public]):
        assert "0 of the 1 required" in problems(out, trust)
    approve(out, listed)
    assert verify(out, [default_key.public]).approvals == (listed.public,)


def test_an_approval_does_not_carry_over_to_another_release(release, out, keys):
    approve(release(approvals_required=1), keys[0])
    approval = json.loads((out / MANIFEST).read_text())["signatures"][1]
    shutil.rmtree(out)
    release(approvals_required=1, ledger_entries=5)
    edit_envelope(out, lambda envelope: envelope["signatures"].append(approval))
    assert "does not match. Too few approvals" in problems(out)


def test_approvals_at_the_same_moment_are_all_kept(release, out, keys):
    release(approvals_required=len(keys))
    assert not any(in_processes(*(lambda key=key: approve(out, key) for key in keys)))
    assert verify(out)


def test_a_new_or_empty_folder_will_do_and_keeps_its_mode(release, out):
    check_destination(out)
    assert not any(out.parent.iterdir())
    target = out.with_name("target")
    target.mkdir(mode=0o700)
    out.symlink_to(target)
    check_destination(out)
    assert verify(release())
    assert target.stat().st_mode & 0o777 == 0o700
    assert set(out.parent.iterdir()) == {out, target}


def test_other_destinations_are_refused_and_left_alone(out, monkeypatch):
    out.mkdir()
    monkeypatch.chdir(out)
    out.with_name("file").touch()
    before = set(out.parent.rglob("*"))
    for place, cause in (
        (out.parent, "is not empty"),
        (out.with_name("file"), "is a file"),
        (out / "no" / "parent", "does not exist"),
        (out / ("x" * 300), "Cannot write"),
        (Path(), "working folder"),
    ):
        with pytest.raises(InputError, match=cause):
            check_destination(place)
    assert set(out.parent.rglob("*")) == before


def test_a_full_disk_leaves_nothing(out, default_key):
    def fail(_):
        raise OSError(28, "")

    with pytest.raises(InputError, match="No space left"):
        publish(out, FILES | {"synthetic.csv": fail}, default_key, FACTS)
    assert not any(out.parent.iterdir())


def test_of_two_releases_to_one_folder_the_first_stands(release, out, default_key):
    with pytest.raises(InputError, match="Cannot write"):
        publish(out, {"late": lambda path: (release(), path.touch())}, default_key, FACTS)
    assert verify(out).files == NAMES
    assert list(out.parent.iterdir()) == [out]


def test_a_kill_at_any_line_leaves_the_whole_release_or_none(release, out):
    def release_and_die(after):
        def trace(frame, event, _):
            nonlocal after
            if (after := after - (event == "line")) < 0:
                os.kill(os.getpid(), signal.SIGKILL)
            return trace

        sys.settrace(lambda frame, *_: trace if frame.f_code is folders.publish.__code__ else None)
        release()

    outcomes = []
    while in_processes(lambda: release_and_die(len(outcomes))) == [-signal.SIGKILL]:
        outcomes.append(out.exists())
        for left in list(out.parent.iterdir()):
            assert verify(left).ok == (left == out) != left.name.startswith(".")
            shutil.rmtree(left)
    assert set(outcomes) == {False, True}
    assert verify(out)
