import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from dpsynth.private import noise


def test_set_and_show(run, synthesize):
    assert run("budget set ward --epsilon 3").code == 0
    synthesize("--dataset ward")
    account = run("budget show ward --json").json
    assert (account["cap_epsilon"], account["spent_epsilon"]) == (3, 1)
    assert [entry["kind"] for entry in account["entries"]] == ["budget", "charge"]
    assert run("budget show --json").json == {"accounts": [account]}
    assert "marginal" in run("budget show ward").out


def test_an_overspend_draws_nothing_and_names_the_largest_epsilon_that_fits(
    run, synthesize, folder, monkeypatch
):
    run("budget set ward --epsilon 1.2")
    synthesize("--dataset ward --out first.csv")
    before = run("budget show ward --json").json
    with monkeypatch.context() as patch:
        patch.setattr(noise, "secret_generator", lambda: pytest.fail("noise was drawn"))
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


@pytest.mark.parametrize("line", ["--help", "synthesize --help", "budget show"])
def test_quick_commands_do_not_import_torch(run, line):
    run("budget set ward --epsilon 3")
    command = [sys.executable, "-X", "importtime", "-m", "dpsynth", *line.split()]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {row.rpartition("|")[2].strip() for row in imports.splitlines()}
    assert "typer" in modules
    assert not modules & {"torch", "pandas"}
