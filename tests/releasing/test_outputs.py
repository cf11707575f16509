"""A release writes over none of its inputs, and loses nothing that it has paid for."""

import errno
import json
import tempfile
from pathlib import Path

import pytest

import dpsynth
from dpsynth import InputError, Ledger, keygen, load, verify
from tests.releasing.attempts import LOOSE, SCHEMA, stays


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": "table/0.parquet", "model": "table/0.parquet"}, "overwrite the private table"),
        ({"model": "table/model"}, "join the files of the private table"),
        ({"audit": "table/audit.html"}, "join the files of the private table"),
        ({"out": "table/release"}, "join the files of the private table"),
        ({"audit": "schema.json"}, "overwrite the schema"),
        ({"model": "default-ledger.sqlite"}, "overwrite the ledger"),
        ({"model": "books", "ledger": "sqlite:///books"}, "overwrite the ledger"),
        ({"model": "policy.toml"}, "overwrite the policy"),
        ({"model": "own.key"}, "overwrite the key"),
        ({"model": "own.key.pub"}, "overwrite the public key"),
        ({"model": "both.json", "audit": "both.json"}, "overwrite the model"),
    ],
    ids=str,
)
def test_an_output_that_is_an_input_is_refused_for_free(attempt, options, message):
    Path("table").mkdir()
    stays(1500).to_parquet("table/0.parquet")
    Path("schema.json").write_text(json.dumps(SCHEMA))
    Path("policy.toml").write_text(LOOSE)
    usual = {"data": "table", "schema": "schema.json", "key": keygen("own.key").path}
    before = contents()
    with pytest.raises(InputError, match=message):
        attempt(policy=LOOSE, **usual | options)
    assert contents() == before
    assert not Ledger().accounts()


@pytest.fixture
def mishap(attempt, tmp_path, monkeypatch):
    """The error of a release whose folder `gone` vanishes once it has been charged."""
    for name in ("gone", "spare"):
        Path(name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "spare"))

    def progress(stage, *_):
        if stage == "The gate":
            Path("gone").rmdir()

    def mishap(policy=LOOSE, **options):
        usual = {"out": "out", "model": "model", "audit": "audit.json", "progress": progress}
        with pytest.raises(InputError, match=r"does not exist|No space left") as error:
            attempt(stays(1500), policy, **usual | options)
        return str(error.value)

    return mishap


@pytest.mark.parametrize("lost", ["out", "model", "audit"])
def test_an_output_that_fails_is_kept_elsewhere(mishap, lost):
    places = {"out": Path("out"), "model": Path("model"), "audit": Path("audit.json")}
    message = mishap(**{lost: "gone" / places[lost]})
    (places[lost],) = Path("spare").absolute().glob("*/*")
    assert "The verdict is pass" in message
    assert all(f"is at {place}" in message for place in places.values())
    assert verify(places["out"]).ok
    assert len(load(places["model"]).sample(5)) == 5
    assert "membership" in json.loads(places["audit"].read_text("utf-8"))


def test_with_nowhere_to_keep_the_model_the_rest_is_still_told(mishap):
    Path("spare").rmdir()
    message = mishap(model="gone/model")
    assert "The release is at out. The model could not be kept" in message
    assert "audit is at audit.json" in message


def test_a_full_disk_loses_neither_the_audit_nor_a_refusal_s_verdict(mishap, monkeypatch):
    write_text = Path.write_text

    def filling(path, text, **options):
        if path.suffix == ".tmp" and "spare" not in path.parts:
            raise OSError(errno.ENOSPC, "full")
        write_text(path, text, **options)

    monkeypatch.setattr(Path, "write_text", filling)
    message = mishap("accuracy.max_two_way_error = 0.001")
    (kept,) = Path("spare").absolute().glob("*/*")
    assert "The verdict is fail" in message
    assert "two-way error" in message
    assert f"audit is at {kept}" in message
    assert "membership" in json.loads(kept.read_text("utf-8"))


def test_the_size_of_the_audit_decides_nothing_outside_its_file(attempt, monkeypatch):
    write_text = Path.write_text

    def nearly_full(path, text, **options):
        if path.suffix == ".tmp" and len(text) > 1000:
            raise OSError(errno.ENOSPC, "full")
        write_text(path, text, **options)

    monkeypatch.setattr(Path, "write_text", nearly_full)
    assert attempt(stays(1500), LOOSE, audit="audit.json").verdict == "pass"
    assert "no room" in json.loads(Path("audit.json").read_text("utf-8"))["error"]


def test_the_guard_against_formulas_upsets_neither_the_gate_nor_the_audit(attempt):
    table = stays(1500)
    table["+/- result"] = table.pop("smoker").map({True: "+ve", False: "'-ve"})
    outcome = attempt(table, LOOSE, audit="audit.json")
    assert verify(outcome.folder).ok
    assert "'+ve" in (outcome.folder / "synthetic.csv").read_text("utf-8")
    assert next(c.value for c in outcome.criteria if c.name == "one-way error") < 0.12
    report = json.loads(Path("audit.json").read_text("utf-8"))
    (column,) = (c for c in report["fidelity"]["columns"] if c["name"] == "+/- result")
    assert column["jensen_shannon"] < 0.05


@pytest.mark.parametrize("verdict", ["pass", "fail", "inconclusive"])
def test_only_a_pass_is_true(verdict):
    assert bool(dpsynth.Release(verdict, [], "stays", True, 1.0, None)) == (verdict == "pass")
