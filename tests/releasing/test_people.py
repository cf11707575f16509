"""Rows without an identifier, rows past the cap, and a unit that was only guessed."""

import json

import numpy as np
import pandas as pd
import pytest

import dpsynth
from tests.encoding.fits import fit, notes, written
from tests.releasing.attempts import BRIEF, LOOSE, by_name, fix_noise, unmet


def visits(sizes, unidentified=0):
    owners = np.repeat(np.arange(len(sizes)), sizes)
    kinds = np.where(np.repeat(sizes, sizes) > 100, "dialysis", "other")
    return pd.DataFrame(
        {
            "patient_id": [*map(str, owners), *[None] * unidentified],
            "kind": [*kinds, *["guest"] * unidentified],
            "age": np.random.default_rng(0).integers(18, 90, len(owners) + unidentified),
        }
    )


DIALYSIS = visits([1] * 20_000 + [150] * 120)


def test_a_row_without_an_identifier_is_a_person_of_its_own():
    model = fit(visits([2] * 1000, unidentified=2000), method={"settings": BRIEF})
    assert model.receipt.estimated_rows == 4000
    assert model.receipt.unidentified_share == 0.5
    assert "About 50% of the rows have no 'patient_id'" in notes(model)
    assert (written(model).kind == "guest").mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(("size", "cap", "share"), [(8, 8, 0), (10, 8, 0.2), (3, 1, 2 / 3)])
def test_the_receipt_gives_the_share_past_the_cap(size, cap, share):
    model = fit(visits([size] * 500), method={"settings": BRIEF}, max_rows_per_person=cap)
    assert model.receipt.dropped_share == pytest.approx(share, abs=0.01)
    assert model.receipt.estimated_rows == pytest.approx(500 * size, rel=0.01)


def test_a_few_people_with_half_of_the_rows_are_noticed_through_the_noise(monkeypatch):
    fix_noise(monkeypatch)
    model = fit(DIALYSIS, 1, {"settings": BRIEF})
    assert 0.3 < model.receipt.dropped_share < 0.65  # truly 0.47
    assert "past the cap" in notes(model)


def test_the_default_gate_fails_a_release_that_drops_half_of_the_rows(attempt):
    outcome = attempt(DIALYSIS, epsilon=2)
    assert unmet(outcome)["dropped rows"] == "fail"
    assert outcome.folder is None


def test_the_default_gate_limits_rows_without_an_identifier(attempt):
    outcome = attempt(visits([1] * 7000, unidentified=3000), LOOSE)
    assert unmet(outcome) == {"unidentified rows": "fail"}
    assert by_name(outcome)["unidentified rows"].value == pytest.approx(0.3, abs=0.02)


def test_a_release_chooses_a_cap_that_its_policy_allows_and_its_card_gives_both_shares(attempt):
    outcome = attempt(visits(np.random.default_rng(0).geometric(0.25, 20_000)), LOOSE, epsilon=2)
    assert unmet(outcome) == {}
    guarantee = json.loads((outcome.folder / "card.json").read_text())["guarantee"]
    assert 0 < guarantee["dropped_share"] < 0.06
    assert guarantee["unidentified_share"] == 0


@pytest.mark.parametrize(
    ("person", "status"), [(None, "the organisation's job"), ("patient_id", "met")]
)
def test_the_card_calls_only_a_named_unit_met(attempt, person, status):
    outcome = attempt(visits([1] * 8000), LOOSE, person=person)
    hazards = json.loads((outcome.folder / "card.json").read_text())["hazards"]
    assert {h["name"]: h["status"] for h in hazards}["The unit is a whole person"] == status


def test_a_guess_does_not_meet_a_policy_that_demands_a_person(attempt):
    outcome = attempt(visits([1] * 100), "scope = { unit = 'person' }")
    assert unmet(outcome) == {"privacy unit": "fail"}
    assert not outcome.charged


@pytest.mark.parametrize("name", ["staff_id", "id"])
def test_a_doubtful_name_is_asked_about_before_the_charge(name):
    with pytest.raises(dpsynth.InputError, match=f"--person {name}"):
        dpsynth.synthesize(visits([5] * 10).rename(columns={"patient_id": name}), epsilon=1)
    assert dpsynth.Ledger().accounts() == []
