import errno
import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dpsynth
from accounting import Ledger
from dpsynth.private.dividing import hold_back
from dpsynth.tables.opening import open_parts
from tests.audits.populations import careers, three
from tests.guarantee.tables import Table, visits

AUDIT = "audit --real train.csv --holdout held.csv --synthetic fake.csv --out report.html"


@pytest.fixture
def frames():
    real, holdout, fresh = three()
    frames = real, holdout, pd.concat([fresh, real[:100]])
    for frame, name in zip(frames, ("train", "held", "fake"), strict=True):
        frame.to_csv(f"{name}.csv", index=False)
    return frames


def test_json_has_the_promised_keys_and_nothing_is_charged(run, frames):
    result = run(f"{AUDIT} --target senior --epsilon 1 --json").json
    assert (result["leak_detected"], result["exact_matches"]) == (True, 100)
    assert result["membership"]["auc"] > 0.5 < result["dcr"]["closer_to_training"]
    assert result["membership"]["ceiling"]["epsilon"] == 1
    digest = hashlib.sha256(Path("fake.csv").read_bytes()).hexdigest()
    assert result["provenance"]["synthetic_sha256"] == digest
    assert digest in Path("report.html").read_text()
    assert "onfidential" in Path("report.html").read_text()
    assert Path("report.html").stat().st_mode & 0o077 == 0
    assert Ledger().accounts() == []


def test_a_leak_exits_0_and_the_help_says_what_scripts_should_read(run, frames):
    result = run(f"{AUDIT} --json")
    assert (result.code, result.json["leak_detected"]) == (0, True)
    assert "leak_detected" in run("audit --help").out


def test_copies_are_found_however_the_other_tool_spells_them(run, frames):
    respelt = frames[2].assign(age=frames[2].age.astype(float)).iloc[:, ::-1]
    respelt.to_csv(
        "fake.csv", index=False, sep=";", decimal=",", date_format="%d/%m/%Y", na_rep="NA"
    )
    assert run(f"{AUDIT} --json").json["exact_matches"] == 100


def test_frames_and_files_give_the_same_report(frames):
    roles = ("real", "holdout", "synthetic")
    from_frames = dpsynth.audit(**dict(zip(roles, frames, strict=True)))
    from_files = dpsynth.audit(real="train.csv", holdout="held.csv", synthetic="fake.csv")
    assert from_frames.to_dict() | {"provenance": 0} == from_files.to_dict() | {"provenance": 0}
    assert (from_frames.provenance.hashed, from_files.provenance.hashed) == ("values", "file")
    kinds = {column.name: column.kind for column in from_files.fidelity.columns}
    assert (kinds["hired"], kinds["pay"], kinds["trade"]) == ("time", "number", "label")


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("--out train.csv", "would overwrite the real table"),
        ("--out report.pdf", "HTML or JSON"),
        ("--holdout nowhere.csv", "nowhere.csv"),
        ("--holdout real.csv", "lacks"),
        ("--holdout train.csv", "same rows"),
        ("--target salary", "'salary'"),
        ("--time hired", "needs --person"),
        ("--time when --person age", "'when'"),
        ("--model train.csv --epsilon 1", "not both"),
    ],
)
def test_bad_input_is_explained(run, frames, more, words):
    result = run(f"{AUDIT} {more}")
    assert result.code == 2
    assert words in result.err
    assert not Path("report.html").exists()


@pytest.mark.parametrize("option", ["target", "person", "time"])
def test_a_list_of_columns_is_explained(frames, option):
    with pytest.raises(dpsynth.InputError, match=f"{option} must be one column's name"):
        dpsynth.audit(real=frames[0], holdout=frames[1], synthetic=frames[2], **{option: ["age"]})


def test_a_full_disk_is_told_of_by_the_report_s_own_name(run, frames, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr("os.fsync", fail)
    result = run(AUDIT)
    assert result.code == 2
    assert "Cannot write report.html" in result.err


def test_a_holdout_drawn_from_the_training_rows_is_refused(run, frames):
    frames[0].sample(300, random_state=0).to_csv("held.csv", index=False)
    result = run(AUDIT)
    assert result.code == 2
    assert "one is drawn from the other" in result.err
    assert not Path("report.html").exists()


def test_a_fit_s_own_split_is_never_refused(synthesize, monkeypatch):
    monkeypatch.setattr("audits.split._REFUSAL_LEVEL", np.inf)
    synthesize("--audit audit.json --json")
    assert "error" not in json.loads(Path("audit.json").read_text())


def test_synthesize_holds_people_back_and_keeps_the_findings_out_of_its_log(synthesize):
    result = synthesize("--epsilon 8 --dataset ward --audit audit.json --json")
    report = json.loads(Path("audit.json").read_text())
    sizes = report["sizes"]
    assert sizes["real_rows"] + sizes["holdout_rows"] == 1000
    assert sizes["holdout_rows"] == pytest.approx(200, abs=70)
    assert sizes["synthetic_rows"] == result.json["rows"] == pytest.approx(1000, abs=150)
    assert report["membership"]["ceiling"]["epsilon"] == 8
    assert report["verdict"] not in result.err + result.out
    assert [entry.kind for entry in Ledger().account("ward").entries] == ["charge", "audit"]


def test_people_are_held_back_whole_and_leave_no_trace_among_the_members():
    frame = Table.of(visits(2000)).frame()
    sides = hold_back(open_parts(frame), [], "patient_id", 0.2)
    members, held = (side.head(10**9)[0].cells["patient_id"] for side in sides)
    assert len(members) + len(held) == len(frame)
    assert not set(members.dictionary.to_pylist()) & set(held.dictionary.to_pylist())
    assert len(held.dictionary) == pytest.approx(400, abs=100)


def test_a_model_overfitted_without_privacy_is_caught():
    real, holdout, _ = three(400, 400, 1)
    Ledger().set_budget("few", np.inf)
    model = dpsynth.Synthesizer(epsilon=np.inf).fit(real, dataset="few")
    report = dpsynth.audit(real=real, holdout=holdout, synthetic=model.sample(8000), model=model)
    assert report.p_value < 1e-9
    assert report.membership.ceiling is None


@pytest.mark.parametrize("suffix", ["json", "html"])
def test_an_audit_that_fails_says_so_only_in_its_confidential_file(synthesize, suffix):
    """Whether it fails depends on the rows, and the exit status and the log are public."""
    Path("real.csv").write_text("ward,age\nA,31\n")
    result = synthesize(f"--audit audit.{suffix} --json")
    assert result.json["method"] == "marginal"
    assert "no rows" not in result.err
    assert "table has no rows" in Path(f"audit.{suffix}").read_text()


def test_the_time_comes_from_the_option_the_fit_or_the_model(run):
    for seed, name in enumerate(("train", "held")):
        careers(200, seed, longest=4).to_csv(f"{name}.csv", index=False)
    fit = "synthesize train.csv --epsilon 10 --warm-start 0 --set steps=1 --out fake.csv"
    run(f"{fit} --person who --time year --model model --audit own.json")
    reports = [
        json.loads(Path("own.json").read_text()),
        run(f"{AUDIT} --json --model model").json,
        run(f"{AUDIT} --json --person who --time year").json,
    ]
    assert [report["histories"]["time"] for report in reports] == 3 * ["year"]
    assert len({report["provenance"]["synthetic_sha256"] for report in reports}) == 1
    assert run(f"{AUDIT} --json --person who").json["histories"] is None
