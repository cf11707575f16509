import json
import subprocess
import sys

import pytest

from dpsynth.releasing.folder import Facts, publish


@pytest.fixture
def release(folder, default_key):
    def release(approvals=0):
        files = {"synthetic.csv": lambda path: path.write_text("age\n40\n")}
        facts = Facts("[red]ward\x1b[2J", "ab" * 32, 2, approvals, ())
        publish(folder / "release", files, default_key, facts)
        return folder / "release"

    return release


def test_keygen_prints_the_public_key_alone(run, folder):
    made = run("keygen --out me.key")
    assert (made.code, made.out) == (0, (folder / "me.key.pub").read_text())
    assert (folder / "me.key").read_text().splitlines()[1] not in made.err
    assert run("keygen --out you.key --json").json["public_key_file"] == "you.key.pub"


def test_verify_says_when_it_checked_no_identity(run, release, default_key):
    release()
    unchecked, checked = run("verify release"), run("verify release --trust", default_key.public)
    assert (unchecked.code, checked.code) == (0, 0)
    assert "integrity, not identity" in unchecked.out
    assert "not identity" not in checked.out + checked.err
    assert r"[red]ward\x1b[2J" in checked.out
    found = run("verify release --json").json
    assert (found["ok"], found["identity_checked"]) == (True, False)
    assert (found["releaser"], found["facts"]["ledger_entries"]) == (default_key.public, 2)


def test_from_release_to_approval(run, release, default_key):
    release(approvals=1)
    run("keygen --out officer")
    assert run("verify release").code == 4
    assert run("approve release --key", str(default_key.path)).code == 2
    assert "Approvals: 1 (1 required)" in run("approve release --key officer").out
    assert run("verify release --trust officer.pub").code == 4
    unknown = run("verify release --trust", default_key.public)
    assert unknown.code == 4
    assert "--trust does not name it" in unknown.err
    assert run("verify release --trust officer.pub --trust", default_key.public).code == 0


def test_a_changed_release_is_neither_verified_nor_approved(run, release):
    folder = release()
    (folder / "synthetic.csv").write_text("age\n41\n")
    before = (folder / "manifest.json").read_bytes()
    run("keygen --out officer")
    for line in ("verify release", "approve release --key officer"):
        result = run(line)
        assert (result.code, result.out) == (4, "")
        assert "'synthetic.csv' was changed" in result.err
    assert (folder / "manifest.json").read_bytes() == before
    assert json.loads(run("verify release --json").out)["ok"] is False
    assert run("verify .").code == 4


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["keygen"], "never overwritten"),
        (["keygen", "--out", "."], "is a folder"),
        (["keygen", "--out", "nowhere/key"], "Cannot write"),
        (["verify", "nowhere"], "Cannot open"),
        (["verify", "real.csv"], "Cannot open"),
        (["verify", "release", "--trust", "nobody.pub"], "Cannot read the key"),
        (["verify", "release", "--trust", "real.csv"], "does not hold a public key"),
        (["verify", "release", "--trust", ""], "A public key is"),  # an unset variable in CI
        (["approve", "release", "--key", "real.csv"], "not an Ed25519 private key"),
    ],
)
def test_bad_input_names_its_cause(run, release, arguments, cause):
    release()
    result = run("", *arguments)
    assert (result.code, result.out) == (2, "")
    assert cause in result.err


def test_verify_needs_no_network_no_ledger_and_no_numerical_library(release, default_key):
    release()
    script = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys('torch numpy pandas pyarrow scipy accounting'.split()))\n"
        "sys.addaudithook(lambda event, _: event.startswith('socket.') and sys.exit(event))\n"
        "from dpsynth.cli.main import main\n"
        "main()"
    )
    command = [sys.executable, "-c", script, "verify", "release", "--trust", default_key.public]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    assert "is intact" in done.stdout
