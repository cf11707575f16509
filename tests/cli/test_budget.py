import csv
import io
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from urllib.parse import quote

import pytest

from accounting import Ledger, location
from dpsynth.private import noise
from tests.postgres import PASSWORD, SECRET


def test_set_and_show(run, synthesize):
    assert run("budget set ward --epsilon 3").code == 0
    synthesize("--dataset ward")
    account = run("budget show ward --json").json
    assert (account["cap_epsilon"], account["spent_epsilon"]) == (3, 1)
    assert [entry["kind"] for entry in account["entries"]] == ["budget", "charge"]
    assert run("budget show --json").json == {"accounts": [account]}
    assert "marginal" in run("budget show ward").out


def test_entries_show_their_verdicts_and_export_as_csv(run, synthesize):
    assert run("budget show --csv").out.count("\n") == 1
    run("budget set open --epsilon inf")
    synthesize("--dataset ward")
    head = Ledger().note("ward", "release", verdict="inconclusive").head
    assert "inconclusive" in run("budget show ward").out
    assert run("budget show ward --json").json["entries"][-1]["verdict"] == "inconclusive"
    rows = list(csv.DictReader(io.StringIO(run("budget show --csv").out)))
    assert [(r["dataset"], r["kind"], r["verdict"], r["epsilon"]) for r in rows] == [
        ("open", "budget", "", "inf"),
        ("ward", "charge", "", "1.0"),
        ("ward", "release", "inconclusive", ""),
    ]
    assert (rows[-1]["spent_epsilon"], rows[-1]["hash"]) == ("1.0", head)
    assert list(csv.DictReader(io.StringIO(run("budget show ward --csv").out))) == rows[1:]
    for line in ("budget show --csv --json", "budget show nobody --csv"):
        refused = run(line)
        assert (refused.code, refused.out) == (2, "")


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", '=LEN("é,"")', "\xa0=1", "\t1"])
def test_users_text_stays_text_in_a_spreadsheet(run, text):
    fit = {"columns": ["age"], "epsilon": 1, "delta": 1e-6}
    name = Ledger().charge(dataset=f"={text}", unit=text, method=text, **fit).dataset
    (row,) = csv.DictReader(io.StringIO(run("budget show --csv").out))
    assert (row["dataset"], row["unit"], row["method"]) == (f"'{name}", f"'{text}", f"'{text}")


@pytest.mark.parametrize("in_query", [False, True])
def test_a_servers_password_is_never_shown_or_saved(run, synthesize, folder, postgres, in_query):
    url = postgres.location
    if in_query:
        url = f"{postgres.url(password=None)}?password={quote(PASSWORD, safe='')}"
    results = [
        *(run(f"budget {line} --ledger", url) for line in ("show", "verify", "show nobody")),
        synthesize("--model model --ledger", url),
        synthesize("--json --ledger", url),
        synthesize("--epsilon 11 --ledger", url),
        synthesize("--ledger", url.replace(SECRET, f"{SECRET}-wrong")),
        run("budget show --json --ledger", url),
    ]
    assert [result.code for result in results] == [0, 0, 2, 0, 0, 3, 2, 0]
    assert SECRET not in repr(results)
    assert not any(SECRET.encode() in path.read_bytes() for path in folder.iterdir())
    assert (folder / "model").exists()


def test_a_stopped_server_means_no_noise_and_no_output(synthesize, folder, postgres, monkeypatch):
    monkeypatch.setenv("DPSYNTH_LEDGER", postgres.location)
    monkeypatch.setattr(noise, "secret_generator", lambda *key: pytest.fail("noise was drawn"))
    before = set(folder.iterdir())
    postgres.server.stop()
    result = synthesize("--model model --json")
    assert (result.code, result.out) == (2, "")
    assert re.search(r"the ledger at postgresql://.*Check that the server is running", result.err)
    assert SECRET not in result.err
    assert set(folder.iterdir()) == before


def test_an_overspend_draws_nothing_and_names_the_largest_epsilon_that_fits(
    run, synthesize, folder, monkeypatch
):
    run("budget set ward --epsilon 1.2")
    synthesize("--dataset ward --out first.csv")
    before = run("budget show ward --json").json
    with monkeypatch.context() as patch:
        patch.setattr(noise, "secret_generator", lambda *key: pytest.fail("noise was drawn"))
        refused = synthesize("--dataset ward --json")
    assert (refused.code, refused.out) == (3, "")
    assert run("budget show ward --json").json == before
    assert not (folder / "out.csv").exists()

    largest = float(re.search(r"largest ε that still fits is (\d\.\d+)", refused.err)[1])
    assert synthesize(f"--dataset ward --epsilon {largest * 1.001}").code == 3
    assert synthesize(f"--dataset ward --epsilon {largest}").code == 0


def test_an_edited_entry_fails_verify_and_stops_further_fits(run, synthesize, ledger_path):
    synthesize()
    assert run("budget verify --json").json["ok"]
    with closing(sqlite3.connect(ledger_path)) as database, database:
        database.execute("UPDATE ledger_entries SET details = replace(details, '1.0', '0.1')")
    result = run("budget verify")
    assert result.code == 4
    assert "Entry 1 was changed" in result.err
    assert synthesize().code == 2


def test_a_process_killed_mid_fit_leaves_its_charge_and_nothing_else(run, folder, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")  # so that progress is drawn on a pipe as it happens
    monkeypatch.setenv("TERM", "xterm")
    before = set(folder.iterdir())
    line = (
        "-m dpsynth synthesize real.csv --schema schema.json --epsilon 8 --dataset ward "
        "--out out.csv --model model --method pategan --set rounds=1000 --set steps=10000"
    )
    with subprocess.Popen([sys.executable, *line.split()], stderr=subprocess.PIPE) as process:
        shown = b""
        try:
            while b"Measuring each column" not in shown and (more := process.stderr.read1()):
                shown += more
            assert process.poll() is None, shown
        finally:
            process.kill()
    assert b"Measuring each column" in shown
    assert run("budget show ward --json").json["spent_epsilon"] == 8
    assert run("budget verify").code == 0
    assert set(folder.iterdir()) == before


@pytest.mark.parametrize("line", ["--help", "synthesize --help", "budget show --csv"])
def test_quick_commands_do_not_import_torch(run, line):
    run("budget set ward --epsilon 3")
    command = [sys.executable, "-X", "importtime", "-m", "dpsynth", *line.split()]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {row.rpartition("|")[2].strip() for row in imports.splitlines()}
    assert "typer" in modules
    assert not modules & {"torch", "pandas"}


def test_the_operator_hears_of_a_new_account_once_and_of_a_misspelt_one(run, synthesize, caplog):
    assert "new account" not in synthesize("--dataset bank --json").out
    assert synthesize("--dataset bank").code == 0
    for refused in (
        synthesize("--dataset bnak"),
        run("release real.csv --epsilon 1 --out out --dataset bnak"),
    ):
        assert refused.code == 2
        assert "budget set bnak" in refused.err
    assert caplog.messages == ["Opened a new account, 'bank', with a cap of ε = 10."]
    assert Ledger().verify().entries == 2


def test_the_default_ledger_verifies_before_its_first_entry(run, folder, monkeypatch):
    monkeypatch.delenv("DPSYNTH_LEDGER")
    monkeypatch.setattr(location, "user_data_path", lambda *_, **__: folder / "data")
    assert run("budget verify --json").json["entries"] == 0
    assert not (folder / "data").exists()


def test_the_remedy_for_a_name_given_late_carries_the_spending_over(run, synthesize):
    synthesize()
    run("budget set patients --epsilon 3")
    refused = synthesize("--dataset patients --out second.csv")
    assert refused.code == 2
    assert run(re.search(r"`dpsynth (.*?)`", " ".join(refused.err.split()))[1]).code == 0
    assert synthesize("--dataset patients --out second.csv").code == 0
    (account,) = run("budget show --json").json["accounts"]
    assert (account["name"], round(account["spent_epsilon"], 2)) == ("patients", 1.45)


@pytest.mark.parametrize("option", ["--ledger", "--dataset"])
def test_an_empty_option_is_refused(synthesize, option):
    assert synthesize(option, "").code == 2
    assert Ledger().accounts() == []
