"""What the audit must catch, and what it must not accuse. Tables and audits are seeded."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import audits
from audits.attacks.membership import Ceiling
from tests.audits.populations import people, three

REAL, HOLDOUT, FRESH = three(3000, 1500, 3000)


def leaking(share, blur=0.0):
    copies = REAL.sample(frac=share, random_state=0)
    numbers = copies[["pay", "height", "weight"]]
    noise = np.random.default_rng(0).normal(size=numbers.shape) * blur * numbers.std().to_numpy()
    return pd.concat([FRESH, copies.assign(**(numbers + noise))])


def test_a_fresh_sample_passes_and_the_control_says_how_surely():
    report = audits.audit(REAL, HOLDOUT, FRESH)
    assert (report.verdict, report.leak_detected, report.exact_matches) == (
        "no leak found",
        False,
        0,
    )
    assert report.smallest_visible_leak <= 0.05
    assert report.membership.epsilon_lower_bound == 0
    assert report.dcr.closer_to_training == pytest.approx(0.5, abs=0.05)
    low, high = report.dcr.closer_to_training_interval
    assert 0.45 < low < report.dcr.closer_to_training < high < 0.55


def test_repeats_of_a_few_synthetic_rows_do_not_narrow_the_interval():
    few, many = (
        audits.audit(REAL[:300], HOLDOUT[:300], pd.concat(times * [FRESH[:20]])).dcr
        for times in (1, 50)
    )
    assert many.closer_to_training_interval == pytest.approx(few.closer_to_training_interval)


def test_one_per_cent_copied_is_caught_and_counted():
    report = audits.audit(REAL, HOLDOUT, leaking(0.01))
    assert "exact copies" in report.signs
    assert (report.verdict, report.exact_matches) == ("leak", 30)


def test_blurred_copies_are_caught():
    report = audits.audit(REAL, HOLDOUT, leaking(0.05, blur=0.03))
    assert report.exact_matches == 0
    assert {"closest distance", "DOMIAS"} <= set(report.signs)


def test_every_test_sees_a_whole_copy_and_the_claim_is_refuted():
    report = audits.audit(REAL, HOLDOUT, REAL, ceiling=Ceiling.of_gaussian(1, 1e-6))
    attacks = {attack.name for attack in report.membership.attacks}
    others = {"closest record", "exact copies", "singling out", "linkability", "inference"}
    assert len(attacks) == 5
    assert set(report.signs) == attacks | others
    assert (report.dcr.closer_to_training, report.membership.auc) == (1, 1)
    assert report.membership.breaks_guarantee


def test_copied_identifiers_are_caught_though_the_rows_are_fresh():
    real, holdout = (
        f.assign(email=[f"{tag}{at}@example.org" for at in f.index])
        for tag, f in (("a", REAL), ("b", HOLDOUT))
    )
    report = audits.audit(real, holdout, FRESH.assign(email=real.email))
    assert (report.signs, report.identifiers) == (["exact copies"], ["email"])


def test_fresh_serial_numbers_do_not_hide_copies():
    real, holdout = REAL.assign(row=range(3000)), HOLDOUT.assign(row=range(3000, 4500))
    assert audits.audit(real, holdout, REAL.assign(row=range(2999, -1, -1))).exact_matches == 3000


def test_ties_duplicates_and_unequal_sizes_do_not_bias_the_closest_record():
    real, holdout, fresh = (f[["trade", "senior"]] for f in three(8000, 800, 2000))
    report = audits.audit(real, holdout, fresh)
    assert not report.leak_detected
    assert report.copies.synthetic_rows == pytest.approx(report.copies.expected_rows, rel=0.02)
    # Copies of rows that everyone shares cannot be seen, and the audit must admit it.
    assert (report.verdict, report.smallest_visible_leak) == ("inconclusive", None)
    assert report.dcr.closer_to_training == pytest.approx(0.5, abs=0.05)


def test_a_small_holdout_is_inconclusive():
    assert audits.audit(REAL, HOLDOUT[:30], FRESH).verdict == "inconclusive"


def test_a_holdout_of_other_people_is_flagged():
    report = audits.audit(REAL, HOLDOUT.assign(age=HOLDOUT.age + 15), FRESH)
    assert report.holdout_differs_in == ["age"]
    assert report.verdict != "no leak found"


def visits(count, seed):
    """Each person's rows are nearly alike, which a test of rows would take for many witnesses."""
    rows = people(count, seed).assign(who=[f"{seed}-{at}" for at in range(count)])
    rows = rows.loc[rows.index.repeat(8)]
    return rows.assign(weight=rows.weight + np.random.default_rng(seed).normal(size=len(rows)))


def test_people_are_audited_whole():
    real, holdout, fresh = visits(500, 1), visits(400, 2), visits(500, 3)
    report = audits.audit(real, holdout, fresh, person="who")
    assert (report.leak_detected, report.sizes.members, report.holdout_differs_in) == (
        False,
        500,
        [],
    )
    assert audits.audit(real, holdout, pd.concat([fresh, real[:800:8]]), person="who").leak_detected
    with pytest.raises(audits.AuditError, match="Hold back whole people"):
        audits.audit(real[::2], real[1::2], fresh, person="who")


ODD = {
    "constant and empty": lambda f: f.assign(one=1, word="x", gaps=np.nan, nothing=None),
    "one number": lambda f: f[["pay"]],
    "one constant": lambda f: f[["pay"]].assign(pay=0.0),
    "no number": lambda f: f[["trade", "senior"]],
    "infinite and huge": lambda f: f.assign(pay=f.pay.where(f.age > 30, np.inf) * 1e25),
    "nullable": lambda f: f.convert_dtypes().assign(flag=f.age > 40),
    "one row": lambda f: f[:1],
    "three rows": lambda f: f[:3],
}


@pytest.mark.parametrize("change", ODD.values(), ids=ODD)
def test_odd_tables_give_strict_json(change):
    frames = [change(frame) for frame in three(200, 100, 150)]
    for target in frames[0].columns[[0, -1]]:
        document = audits.audit(*frames, target=target).to_dict()
        assert json.loads(json.dumps(document, allow_nan=False))["leak_detected"] is False


def test_a_missing_column_is_named():
    with pytest.raises(audits.AuditError, match="synthetic table lacks 'age'"):
        audits.audit(REAL, HOLDOUT, FRESH.drop(columns="age"))


def test_only_a_small_trace_in_counts_is_faint():
    membership = audits.audit(REAL, HOLDOUT, FRESH).membership
    assert membership.is_faint(["marginal ratio", "learnt"])
    assert not membership.is_faint(["marginal ratio", "DOMIAS"])
    assert not replace(membership, auc=0.56).is_faint(["marginal ratio"])
    assert not replace(membership, epsilon_lower_bound=0.6).is_faint(["marginal ratio"])
