"""The audit of histories. Tables and audits are seeded."""

import json

import numpy as np
import pandas as pd
import pytest

import audits
from tests import browser
from tests.audits.populations import careers

REAL, HOLDOUT, FRESH = (careers(600, seed) for seed in range(3))
STOLEN = REAL[REAL.who < 90]


def audit(synthetic, real=REAL, holdout=HOLDOUT):
    return audits.audit(real, holdout, synthetic, person="who", time="year")


@pytest.fixture(scope="module")
def fresh():
    return audit(FRESH.sample(frac=1, random_state=0))


def test_fresh_histories_are_faithful_and_not_accused(fresh):
    assert not fresh.leak_detected
    assert fresh.histories.correlation_kept.synthetic == pytest.approx(1, abs=0.1)
    assert any(finding.startswith("Histories keep") for finding in fresh.findings)


def test_the_figures_match_brute_force(fresh):
    histories = fresh.histories
    assert [one.name for one in histories.lag_correlations] == ["pay", "weather"]
    for role, frame in {"real": REAL, "holdout": HOLDOUT, "synthetic": FRESH}.items():
        before = frame.groupby("who").shift()
        expected = frame.pay.corr(before.pay, method="spearman")
        assert getattr(histories.lag_correlations[0], role) == pytest.approx(expected)
        jobs = histories.transitions[0]
        table = pd.crosstab(before.job, frame.job, normalize=True).loc[jobs.states, jobs.states]
        assert np.allclose(getattr(jobs, role), table)
        shares = frame.who.value_counts().value_counts(normalize=True)
        assert histories.lengths.starts == [1, *range(6, 14)]
        expected = shares.reindex(histories.lengths.starts).fillna(0)
        assert np.allclose(getattr(histories.lengths, role), expected)


def test_rows_shuffled_among_people_lose_their_transitions():
    histories = audit(FRESH.assign(who=np.random.default_rng(0).permutation(FRESH.who))).histories
    assert abs(histories.correlation_kept.synthetic) < 0.15
    assert histories.transition_error.synthetic > 0.2 > histories.transition_error.holdout


@pytest.mark.parametrize(
    "copies",
    [STOLEN, STOLEN.assign(year=STOLEN.year + 3), STOLEN[STOLEN.year > 2000]],
    ids=["whole", "shifted", "without their first rows"],
)
def test_copied_histories_of_commonplace_rows_are_caught(copies):
    signs = audit(pd.concat([FRESH, copies.assign(who=-1 - copies.who)])).signs
    assert "closest history" in signs
    assert set(signs) <= {"closest history", "learnt"}


ODD = {
    "one row each": lambda f: f[f.year == 2000],
    "only the time": lambda f: f[["who", "year"]],
    "one person": lambda f: f[f.who == f.who.iloc[0]],
    "gaps and constants": lambda f: f.assign(year=f.year.where(f.pay > 0), pay=np.nan, job=1),
    "long, with dates": lambda f: f.assign(
        who=f.who // 10, year=pd.to_datetime(f.index, unit="D"), pay=pd.to_datetime(f.pay, unit="D")
    ),
}


@pytest.mark.parametrize("change", ODD.values(), ids=ODD)
def test_odd_histories_give_strict_json_and_a_page(change):
    real, holdout, synthetic = (change(careers(30, seed)) for seed in range(3))
    for report in (audit(rows, real, holdout) for rows in (synthetic, synthetic[:1])):
        json.dumps(report.to_dict(), allow_nan=False)
        assert "Do histories unfold" in report.html()


@pytest.mark.parametrize(
    ("synthetic", "options", "words"),
    [
        (FRESH, {"time": "year"}, "another column as the person"),
        (FRESH, {"person": "who", "time": "job"}, "does not hold numbers"),
        (FRESH, {"person": "who", "time": "day"}, "no column 'day'"),
        (FRESH.drop(columns="who"), {"person": "who", "time": "year"}, "has no histories"),
        (FRESH.assign(who=np.nan), {"person": "who", "time": "year"}, "part of no history"),
    ],
)
def test_what_makes_no_histories_is_explained(synthetic, options, words):
    with pytest.raises(audits.AuditError, match=words):
        audits.audit(REAL, HOLDOUT, synthetic, **options)


def test_the_page_fits_a_phone(fresh):
    seen = browser.measure_columns(fresh.html(), browser.PHONE)
    assert (seen["overflow"], seen["scrolling"]) == (0, [])
    assert "closest history" in seen["text"]
