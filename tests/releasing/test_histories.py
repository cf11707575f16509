"""The gate on histories. One brief fit gives the columns' types, and chosen rows are judged."""

import math
from importlib import resources
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

import dpsynth
from accounting import Cost
from dpsynth.fit import fitting
from dpsynth.private.mechanisms import Accountant
from dpsynth.private.rows import View
from dpsynth.private.table import PrivateTable
from dpsynth.progress import silent
from dpsynth.releasing import gate
from dpsynth.releasing.histories import CORRELATIONS, LENGTHS, TRANSITIONS
from dpsynth.releasing.policy import load_policy
from tests.audits.populations import careers
from tests.releasing.attempts import LOOSE, SCHEMA, by_name, fix_noise, stays

REAL, FRESH = (careers(3000, seed, longest=6) for seed in range(2))
SHUFFLED = FRESH.assign(who=np.random.default_rng(0).permutation(FRESH.who))
NAMES = LENGTHS, TRANSITIONS, CORRELATIONS


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    ledger = dpsynth.Ledger(tmp_path_factory.mktemp("histories") / "ledger.sqlite")
    ledger.set_budget("careers", math.inf)
    config = dpsynth.Synthesizer(epsilon=math.inf, warm_start=0, settings={"steps": 1}).prepare(
        REAL, person="who", time="year", max_rows_per_person=6, ledger=ledger, dataset="careers"
    )
    return config, fitting.fit(config, config.open_session(), silent)


@pytest.fixture
def judge(fitted, monkeypatch, tmp_path):
    """By default with the noise of ε = 4."""
    fix_noise(monkeypatch)

    def judge(synthetic, mu_squared=0.7, policy="approvals.required = 0"):
        (path := tmp_path / "policy.toml").write_text(policy)
        (config, model), rows = fitted, pa.Table.from_pandas(synthetic, preserve_index=False)
        members, held_back = (
            PrivateTable(config.source._parts, View(config.fields, "who"), Accountant(charge))
            for charge in [Cost(mu_squared)] * 2
        )
        session = SimpleNamespace(members=members, held_back=held_back, charge=Cost(mu_squared))
        criteria = gate.measure(load_policy(path), config, session, model, rows)
        return {criterion.name: criterion for criterion in criteria if criterion.name in NAMES}

    return judge


@pytest.mark.parametrize(
    ("synthetic", "verdicts"),
    [
        (FRESH, ["pass", "pass", "pass"]),
        (SHUFFLED, ["pass", "fail", "fail"]),
        (FRESH[FRESH.year < 2004], ["fail"]),
        (FRESH.assign(who=FRESH.index), ["fail", "inconclusive", "inconclusive"]),
    ],
    ids=["fresh", "shuffled among people", "cut short", "single rows"],
)
def test_the_default_policy(judge, synthetic, verdicts):
    found = judge(synthetic)
    assert [found[name].verdict for name in NAMES][: len(verdicts)] == verdicts


def test_without_noise_the_figures_match_brute_force(judge):
    # Correlations that are off in opposite directions must not cancel.
    synthetic = FRESH[(FRESH.year < 2005) | (FRESH.who % 2 == 0)]
    synthetic = synthetic.assign(
        pay=np.random.default_rng(0).permutation(synthetic.pay),
        weather=np.where(synthetic.who % 4 < 2, "dry", "wet"),
    )

    def distance(first, second):
        shares = (part.value_counts(normalize=True) for part in (first, second))
        return next(shares).sub(next(shares), fill_value=0).abs().sum() / 2

    def steps(frame, name):
        return frame[[name]].assign(before=frame.groupby("who")[name].shift()).dropna()

    def correlation(frame, name):
        return steps(frame, name).rank().corr().iloc[0, 1]

    found = judge(synthetic, mu_squared=1e9)
    lengths = distance(REAL.who.value_counts(), synthetic.who.value_counts())
    tables = [distance(steps(REAL, name), steps(synthetic, name)) for name in REAL.columns[1:]]
    lags = [abs(correlation(REAL, n) - correlation(synthetic, n)) for n in ("pay", "weather")]
    assert found[LENGTHS].value == pytest.approx(lengths, abs=0.001)
    assert found[TRANSITIONS].value == pytest.approx(np.mean(tables), abs=0.01)
    assert found[CORRELATIONS].value == pytest.approx(np.mean(lags), abs=0.02)


def test_a_limit_of_one_is_not_measured(judge):
    assert list(judge(FRESH, policy="histories.max_transition_error = 1")) == [
        LENGTHS,
        CORRELATIONS,
    ]


def test_without_a_time_they_take_none_of_the_budget(attempt, monkeypatch):
    weighed, side = set(), gate.Split
    monkeypatch.setattr(
        gate, "Split", lambda *a: weighed.update(filter(a[-1].get, a[-1])) or side(*a)
    )
    outcome = attempt(stays(500), LOOSE, schema=SCHEMA)
    assert weighed == {"closeness", "copies", "rows", "one-way", "two-way"}
    assert not by_name(outcome).keys() & NAMES


def test_limits_of_ones_own_need_a_time_and_are_refused_for_free(attempt, tmp_path):
    with pytest.raises(dpsynth.InputError, match="only a release with --time"):
        attempt(stays(500), "histories.max_length_error = 0.1")
    assert dpsynth.Ledger().accounts() == []
    built_in = resources.files("dpsynth.releasing") / "default_policy.toml"
    assert not load_policy(built_in).needs_time
