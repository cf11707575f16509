import pandas as pd
import pytest

from accounting import Ledger
from dpsynth.fit import fitting
from tests.guarantee.tables import OUTLIER, Table, patients, visits


def test_json_is_one_object_and_progress_goes_elsewhere(synthesize):
    result = synthesize("--schema schema.json --dataset ward --rows 70 --delta 1e-7 --json")
    expected = {"method": "marginal", "epsilon": 1, "delta": 1e-7, "dataset": "ward", "rows": 70}
    assert expected.items() <= result.json.items()
    assert result.json["spent_epsilon"] == Ledger().account("ward").spent_epsilon > 0
    assert "Measuring each column" in result.err
    written = pd.read_csv("out.csv")
    assert (len(written), list(written)) == (70, list(pd.read_csv("real.csv")))


def test_the_receipt_gives_both_accountants_the_stages_and_the_total(synthesize):
    synthesize("--dataset ward")
    result = synthesize("--dataset ward")
    assert (result.code, result.out) == (0, "")
    for words in ("ε = 1, δ = 1e-06", "moments accountant", "column histograms", "attacker"):
        assert words in result.err
    assert "ward has now spent ε = 1.45" in result.err


def test_pategan_runs_with_its_options(run):
    result = run(
        "synthesize real.csv --schema schema.json --epsilon 8 --out out.parquet --method pategan "
        "--privacy pate --warm-start 0 --set rounds=2 --set steps=2 --set queries=16 --json"
    )
    assert result.json["method"] == "pategan"
    assert len(pd.read_parquet("out.parquet")) == result.json["rows"]


def test_a_person_column_is_noticed_and_named(synthesize, folder):
    Table.of(visits(300)).write(folder / "real.csv")
    result = synthesize("--max-rows-per-person 2 --json")
    assert (result.json["unit"], result.json["max_rows_per_person"]) == ("person:patient_id", 2)
    assert "'patient_id' was taken to identify a person" in result.err
    other_unit = synthesize("--person none")
    assert (other_unit.code, Ledger().verify().entries) == (2, 1)


def test_a_renamed_and_reordered_file_is_charged_to_the_same_account(synthesize, run):
    first = synthesize("--json").json
    pd.read_csv("real.csv").iloc[::-1, ::-1].to_csv("other.csv", index=False)
    second = run("synthesize other.csv --epsilon 1 --out out.csv --set steps=2 --json").json
    assert second["dataset"] == first["dataset"]
    assert second["spent_epsilon"] > first["spent_epsilon"]


def test_the_ledger_option_beats_the_environment(synthesize, ledger_path):
    assert synthesize("--ledger books.sqlite").code == 0
    assert Ledger("books.sqlite").verify().entries == 1
    assert not ledger_path.exists()


def test_no_one_persons_value_is_printed(synthesize, folder):
    Table.of(patients(1000)).plus(OUTLIER, at=0).write(folder / "real.csv")
    result = synthesize("--json")
    assert result.code == 0
    for secret in ("Zanzibar", "987654321987", "1066-10", "example.org"):
        assert secret not in result.out + result.err


def test_markup_in_names_stays_text(synthesize, run):
    names = ["[bold]a[/bold]", "[/oops]", ":smile:", "[link=b]c"]
    pd.read_csv("real.csv").iloc[:, :4].set_axis(names, axis=1).to_csv("real.csv", index=False)
    result = synthesize("--dataset [/red]ward")
    assert result.code == 0
    assert all(name in result.err for name in [*names, "[/red]ward"])
    assert "[/red]ward" in run("budget show").out
    assert "[/nowhere]" in synthesize("--target [/nowhere]").err


def test_control_codes_in_names_do_not_reach_the_terminal(run):
    result = run("synthesize --epsilon 1 --out out.csv", "\x1b[2Jgone.csv")
    assert "\x1b" not in result.err
    assert "\\x1b[2Jgone.csv" in result.err


@pytest.mark.parametrize(
    "options", ["--out gone/out.csv", "--model gone/model", "--out gone/out.csv --model model"]
)
def test_what_was_paid_for_is_kept_when_a_folder_vanishes_during_the_fit(
    synthesize, run, folder, monkeypatch, options
):
    (folder / "gone").mkdir()
    fit = fitting.fit
    monkeypatch.setattr(fitting, "fit", lambda *given: (folder / "gone").rmdir() or fit(*given))
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    result = synthesize(options)
    assert result.code == 2
    assert run("sample --out out.csv", result.err.split("dpsynth sample ")[1].strip()).code == 0


@pytest.mark.parametrize("options", ["", "--method pategan --set aggregator=laplace"])
def test_no_privacy_needs_an_account_with_no_cap(run, options):
    settings = "--warm-start 0 --set rounds=2" if options else "--set steps=2"
    line = f"synthesize real.csv --epsilon inf --dataset control --out out.csv {options} {settings}"
    refused = run(line)
    assert refused.code == 3
    assert "budget set control --epsilon inf" in refused.err
    run("budget set control --epsilon inf")
    result = run(f"{line} --json")
    assert (result.json["epsilon"], result.json["spent_epsilon"]) == ("inf", "inf")
    assert result.json["rows"] == 1000
    assert "trained without privacy" in result.err


def test_constraints_outside_their_object_are_noted(run, synthesize, folder):
    (folder / "loose.json").write_text('{"fields": [{"name": "age", "minimum": 0, "maximum": 40}]}')
    note = """field 'age': "minimum", "maximum". Put each under "constraints"."""
    assert note in synthesize("--schema loose.json --json").json["notes"][0]
    assert note in run("plan --schema loose.json --rows 1000 --epsilon 1 --json").err
    assert not run("plan --schema schema.json --rows 1000 --epsilon 1").err


def test_a_file_in_a_code_page(synthesize, run, folder):
    (folder / "real.csv").write_text("città,n\n" + "Forlì,1\n£,2\n" * 1000, encoding="cp1252")
    assert "--encoding" in synthesize().err
    assert synthesize("--encoding cp1252 --epsilon 4 --audit audit.json").code == 0
    assert {"Forlì", "£"} <= set(pd.read_csv("out.csv", encoding="utf-8")["città"])
    assert '"error": "Confidential' not in (folder / "audit.json").read_text()
    assert run("schema real.csv --encoding cp1252").json["fields"][0]["name"] == "città"
    release = "release real.csv --epsilon 1 --out out --set steps=2"
    assert run(release).code == 2
    assert "Verdict" in run(f"{release} --encoding cp1252").err
