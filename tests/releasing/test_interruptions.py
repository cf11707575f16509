"""A release that is cut short leaves nothing that looks released, and nothing uncharged."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import dpsynth
from dpsynth import Ledger, LedgerError
from dpsynth.fit import fitting
from dpsynth.releasing import releaser
from tests.postgres import SECRET
from tests.releasing.attempts import LOOSE, stays
from tests.releasing.dying import STEPS


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
def test_a_kill_at_each_step(tmp_path, attempt):
    command = [sys.executable, "-m", "tests.releasing.dying", tmp_path]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, timeout=300)
    for at, (step, entries) in enumerate(STEPS.items()):
        folder = tmp_path / str(at)
        if entries:
            ledger = Ledger(folder / "ledger.sqlite").verify()
            assert (ledger.ok, ledger.entries) == (True, entries), step
        else:
            assert not (folder / "ledger.sqlite").exists()
        found = {path.name: dpsynth.verify(path).ok for path in folder.iterdir() if path.is_dir()}
        if step.endswith("save_model"):  # which comes once the release is whole
            assert found == {"out": True}
        else:
            assert not any(ok or not name.startswith(".") for name, ok in found.items()), step
        assert not (folder / "model").exists()
    # What the last unfinished one left is no obstacle to another try.
    assert attempt(stays(1500), LOOSE, out=tmp_path / str(len(STEPS) - 2) / "out").folder


@pytest.mark.parametrize(
    ("owner", "step", "kinds"),
    [(Ledger, "charge", []), (fitting, "fit", ["charge"]), (releaser, "_note", ["charge"])],
    ids=["before the charge", "during the fit", "before the verdict"],
)
def test_a_server_stopped_mid_release(attempt, postgres, monkeypatch, tmp_path, owner, step, kinds):
    go_on = getattr(owner, step)

    def crash(*arguments, **keywords):
        postgres.server.stop()
        return go_on(*arguments, **keywords)

    monkeypatch.setattr(owner, step, crash)
    with pytest.raises(LedgerError, match=r"ledger at postgresql://.*127\.0\.0\.1") as error:
        attempt(stays(1500), LOOSE, ledger=postgres.location, model=tmp_path / "model")
    assert SECRET not in str(error.value)
    assert [path.name for path in tmp_path.iterdir()] == ["policy.toml"]
    postgres.server.start()
    accounts = Ledger(postgres.location).accounts()
    assert [entry.kind for account in accounts for entry in account.entries] == kinds
