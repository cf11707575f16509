import errno
import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import audits
import dpsynth
from accounting import Ledger
from dpsynth import Synthesizer
from dpsynth.io.writing import unguarded, write_table
from tests.audits.populations import careers, three
from tests.guarantee.tables import Table, visits
from tests.scale.shrinking import whole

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


def test_only_a_leak_exits_4(run, frames):
    assert run(AUDIT).code == 4
    assert Path("report.html").exists()
    frames[2][:-100].to_csv("fake.csv", index=False)
    assert run(AUDIT).code == 0


def test_a_leak_in_a_fit_s_own_audit_leaves_its_exit_code_alone(synthesize, monkeypatch):
    audit = audits.audit
    monkeypatch.setattr(
        audits, "audit", lambda real, held, _, **options: audit(real, held, real, **options)
    )
    assert synthesize("--audit audit.json").code == 0
    assert json.loads(Path("audit.json").read_text())["leak_detected"]


@pytest.mark.parametrize("name", ["fake.csv", "fake.tsv", "fake.jsonl"])
def test_the_guard_against_formulas_is_undone(run, frames, name):
    labels = ["+ve", "-ve", "'=quoted", "'tis", "tis", "@home", "-"]
    real, holdout, fake = (
        frame.assign(test=np.take(labels, frame.age % 7)).rename(columns={"pay": "+/- change"})
        for frame in frames
    )
    real.to_csv("train.csv", index=False)
    holdout.to_csv("held.csv", index=False)
    fake.to_csv("plain.csv", index=False)
    write_table(pa.Table.from_pandas(pd.read_csv("plain.csv")), name)
    ours, plain = (run(f"{AUDIT} --json --synthetic {each}").json for each in (name, "plain.csv"))
    assert ours["exact_matches"] == 100
    assert ours | {"provenance": 0} == plain | {"provenance": 0}


def test_only_an_apostrophe_before_a_formula_is_dropped():
    texts = pa.array(["'+ve", "'tis", "'-1", "''+ve", "'", "", "'\t="])
    assert unguarded(texts).to_pylist() == ["+ve", "'tis", "'-1", "''+ve", "'", "", "\t="]


@pytest.mark.parametrize("columns", [["+/- change"], ["+/- change", "=b"]])
def test_a_fit_audits_its_own_guarded_file(synthesize, columns):
    pd.DataFrame(dict.fromkeys(columns, ["+ve", "-ve"] * 500)).to_csv("real.csv", index=False)
    assert synthesize("--epsilon 8 --audit audit.json").code == 0
    assert "'+ve" in Path("out.csv").read_text()
    report = json.loads(Path("audit.json").read_text())
    assert [column["name"] for column in report["fidelity"]["columns"]] == columns
    assert report["exact_matches"] > 0.4 * report["sizes"]["synthetic_rows"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_real_files_in_a_code_page(run, frames, encoding):
    for frame, name in zip(frames, ("train", "held", "fake"), strict=True):
        accented = frame.assign(città=np.where(frame.age % 2, "Forlì", "£"))
        accented.to_csv(
            f"{name}.csv", index=False, encoding=encoding if name == "fake" else "cp1252"
        )
    assert "--encoding" in run(AUDIT).err
    assert run(f"{AUDIT} --encoding cp1252 --json").json["exact_matches"] == 100


def test_an_interrupted_audit_keeps_the_earlier_report(synthesize, folder, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    Path("audit.json").write_text("earlier")
    monkeypatch.setattr(audits, "audit", interrupt)
    result = synthesize("--audit audit.json")
    assert result.code != 0
    assert "confidential audit" not in result.err
    assert Path("audit.json").read_text() == "earlier"
    assert not list(folder.glob(".*"))


def test_a_finished_fit_never_leaves_the_earlier_report(synthesize, monkeypatch):
    write_text = Path.write_text

    def nearly_full(path, text, **options):
        if len(text) > 1000:
            raise OSError(errno.ENOSPC, "full")
        write_text(path, text, **options)

    Path("audit.json").write_text("earlier")
    monkeypatch.setattr(Path, "write_text", nearly_full)
    assert synthesize("--audit audit.json").code == 0
    assert "no room" in json.loads(Path("audit.json").read_text())["error"]
    assert Path("audit.json").stat().st_mode & 0o077 == 0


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
    monkeypatch.setattr("audits.tables.REFUSAL_LEVEL", np.inf)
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
    sides, config = [], Synthesizer(epsilon=1).prepare(frame)
    config.open_session(hold_back=True, audited=True).audit(lambda *both: sides.extend(both))
    members, held = (whole(side).cells["patient_id"] for side in sides)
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
