"""Files of format version 1, fitted on simulated stays, must open whole. Never regenerate them."""

import shutil
from pathlib import Path

import pytest

import dpsynth

FOLDER = Path(__file__).parent / "v1"


@pytest.mark.parametrize("method", ["marginal", "pategan"])
def test_a_model_still_gives_the_table_that_it_learnt(method):
    model = dpsynth.load(FOLDER / f"{method}.dpsynth")
    assert (model.receipt.method, model.receipt.unit) == (method, "person:patient_id")
    rows = model.sample(4000, seed=0)
    assert rows.patient_id.is_unique
    assert (rows.ward.isin(["A", "B"]) == (rows.wing == "east")).all()
    assert (rows.cost == 0).mean() == pytest.approx(0.3, abs=0.05)
    assert set((rows.discharged - rows.admitted).dt.days) == set(range(5))


def test_a_ledger_still_verifies_and_keeps_its_total(tmp_path):
    ledger = dpsynth.Ledger(shutil.copy(FOLDER / "ledger.sqlite", tmp_path))
    assert ledger.verify().ok
    account = ledger.account("stays")
    assert [entry.method for entry in account.entries] == [None, "marginal", "pategan"]
    assert (account.cap_epsilon, round(account.spent_epsilon)) == (20, 12)
