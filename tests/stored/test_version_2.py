"""Networks of format version 2 and a signed release, of simulated stays. Never regenerate them."""

import json
from pathlib import Path

import pytest

import dpsynth
from dpsynth.releasing.policy import load_policy

FOLDER = Path(__file__).parent / "v2"
RELEASER = "ed25519:uarjw9L+J5UeGzVUec5VzxbDyoTJ1fjBar41o3Z18nw="
APPROVER = "ed25519:/uw+DCcJIS/w++jHKS+5MS2J77VE8vJFVfqjJDV1hpw="


@pytest.mark.parametrize("method", ["ctgan", "ctabgan", "tvae", "autodiff", "tabddpm"])
def test_a_network_still_gives_the_table_that_it_learnt(method):
    model = dpsynth.load(FOLDER / f"{method}.dpsynth")
    assert (model.receipt.method, model.receipt.epsilon) == (method, 4)
    rows = model.sample(4000, seed=0)
    assert ((rows.ward == "C") == (rows.wing == "west")).mean() > 0.95
    assert (rows.ward == "A").mean() == pytest.approx(0.5, abs=0.05)
    assert (rows.cost == 0).mean() == pytest.approx(0.3, abs=0.05)


def test_a_model_of_histories_still_gives_them():
    model = dpsynth.load(FOLDER / "timeautodiff.dpsynth")
    assert (model.receipt.method, model.receipt.unit) == ("timeautodiff", "person:patient")
    rows = model.sample(4000, seed=0)
    people = rows.groupby("patient")
    assert people.size().value_counts(normalize=True)[4] == pytest.approx(0.5, abs=0.05)
    assert (people.week.diff().dropna() > 0).all()
    assert (people.sex.nunique() == 1).all()
    before = people.ward.shift().dropna()
    assert (before != rows.ward[before.index]).mean() == pytest.approx(0.9, abs=0.05)


def test_a_release_still_verifies_with_its_approval():
    release = FOLDER / "release"
    finding = dpsynth.verify(release, trust=RELEASER)
    assert (finding.problems, finding.approvals) == ((), (APPROVER,))
    assert not dpsynth.verify(release, trust=APPROVER).ok
    assert load_policy(release / "policy.toml").approvals.keys == [APPROVER]
    assert json.loads((release / "card.json").read_bytes())["guarantee"]["epsilon"] == 2
