"""Mechanisms whose ε is known. Every coin is seeded, so no test here fails by chance."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from accounting import gdp_epsilon
from audits import AuditError
from audits.mechanisms import audit_mechanism, canaries
from audits.mechanisms.auditing import Plan
from audits.mechanisms.canaries import Canaries, canary_bound
from audits.mechanisms.shadows import NEIGHBOURS, shadow_bound
from audits.mechanisms.subject import Subject

PAIR = NEIGHBOURS["lone outlier"]


def audit(mechanism, **options):
    usual = {"epsilon": 1.0, "delta": 1e-6, "runs": 8, "jobs": 1, "seed": 0}
    return audit_mechanism(mechanism, **usual | options)


def bounds(result):
    return {bound.name: bound.epsilon for bound in result.bounds}


def copy(frame):
    return frame


def shadows(with_target, without, error=0.05):
    """The bound from fits whose one telling output is the share of the target's row."""
    seen = [np.pad(np.c_[side], [(0, 0), (7, 1)]) for side in (with_target, without)]
    return shadow_bound("", PAIR, *seen, 0.0, error)


def test_a_copy_is_caught_by_every_test():
    result = audit(copy, runs=200)
    assert len(result.bounds) == 6
    assert all(bound.epsilon > 1.5 for bound in result.bounds)
    assert result.verdict == "refuted"
    # Of 40 fits a side, 28 judge the attack, and six tests share the error.
    surest = (0.05 / 6 / 2) ** (1 / 28)
    assert bounds(result)["lone outlier"] == pytest.approx(special.logit(surest), abs=1e-4)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["refuted"] is True


def test_a_mechanism_that_ignores_its_rows_shows_nothing():
    random = np.random.default_rng(1)

    def invent(frame, schema):
        fields = {field["name"]: field["constraints"].get("enum") for field in schema["fields"]}
        return pd.DataFrame({name: random.choice(v or [0.5], 200) for name, v in fields.items()})

    result = audit(invent, runs=200)
    assert result.lower_bound == 0
    assert result.verdict == "not refuted"
    assert "evidence and not proof" in str(result)


def test_each_family_of_canaries_sees_its_own_leak():
    random = np.random.default_rng(1)

    def shuffle_columns(frame):
        return frame.apply(lambda column: random.permutation(column.to_numpy()))

    def copy_bounds(frame):
        numbers = frame.select_dtypes("number")
        drawn = {name: random.uniform(min(c), max(c), 100) for name, c in numbers.items()}
        return pd.DataFrame(dict.fromkeys(frame, "v0") | drawn, index=range(100))

    def copy_two_columns(frame):
        return frame.assign(**dict.fromkeys(frame.columns[2:]))

    def leaks(mechanism):
        return {name for name, bound in bounds(audit(mechanism)).items() if bound > 0.3}

    assert leaks(shuffle_columns) == {"histograms", "undeclared labels", "extreme values"}
    assert leaks(copy_bounds) == {"extreme values"}
    assert leaks(copy_two_columns) == {"relations"}


def test_noisy_histograms_get_a_bound_that_is_under_their_epsilon_but_not_far():
    random, mu = np.random.default_rng(1), 1.0

    def histograms(frame):
        tags, rows = frame.columns[2:], 30_000
        output = pd.DataFrame(dict.fromkeys(frame.columns[:2], "v0"), index=range(rows))
        for name in tags:
            counts = frame[name].value_counts().sort_index()
            noisy = (counts + 3 + random.normal(0, math.sqrt(len(tags)) / mu, len(counts))).clip(0)
            spots = (np.arange(rows) + 0.5) / rows * noisy.sum()
            output[name] = counts.index[np.searchsorted(noisy.cumsum(), spots)]
        return output

    assert 1.2 < audit(histograms, undeclared=False).lower_bound < gdp_epsilon(mu, 1e-6)


@pytest.mark.parametrize("epsilon", [0.5, 2.0])
def test_both_bounds_are_nearly_tight_for_randomised_response(epsilon):
    random = np.random.default_rng(1)
    truths = np.arange(8192) % 2 == 0
    answers = (truths == (random.random(len(truths)) < special.expit(epsilon))).astype(float)
    one_run = canary_bound("", [Canaries(truths, answers)], 0.0, 0.05, random)
    many_runs = shadows(answers[truths], answers[~truths])
    for bound in (one_run, many_runs):
        assert epsilon - 0.25 < bound.epsilon <= epsilon


def test_a_leak_that_shows_only_absence_is_found():
    random = np.random.default_rng(1)
    bound = shadows(np.ones(300), (random.random(300) < 0.5).astype(float))
    assert bound.epsilon > 2.5
    assert "without the target" in bound.evidence


def test_choosing_among_attacks_raises_no_more_false_alarms_than_is_stated():
    random, trials, error = np.random.default_rng(1), 100, 0.2
    one_run = many_runs = 0
    for _ in range(trials):
        fit = Canaries(random.random(256) < 0.5, random.random(256))
        one_run += canary_bound("", [fit], 0.0, error, random).epsilon > 0
        many_runs += shadow_bound("", PAIR, *random.random((2, 30, 9)), 0.0, error).epsilon > 0
    assert max(one_run, many_runs) <= stats.binom.ppf(0.9, trials, error)


def test_tied_scores_do_not_inherit_the_order_of_the_canaries():
    fit = Canaries(np.arange(1000) < 500, np.zeros(1000))
    assert canary_bound("", [fit], 0.0, 0.01, np.random.default_rng(1)).epsilon == 0


def test_the_schema_gives_no_coin_away():
    schemas = []

    def watch(frame, schema):
        schemas.append(schema)
        return frame

    for seed in (0, 1):
        random = np.random.default_rng(seed)
        canaries.declared(Subject(watch), random, 1, 100)
        canaries.undeclared(Subject(watch), random, 1)
        PAIR.fit(Subject(watch), random, 1, with_target=bool(seed))
    assert schemas[:3] == schemas[3:]


def test_too_few_runs_are_called_inconclusive():
    result = audit(copy, epsilon=10.0, runs=1)
    assert result.verdict == "inconclusive"
    assert "too few" in result.findings[0]


def test_an_empty_output_shows_nothing():
    assert audit(lambda frame: frame[:0], runs=2).lower_bound == 0


@pytest.mark.parametrize("runs", [1, 2, 16, 199, 200, 203, 1500, 10**6])
def test_a_plan_makes_exactly_the_runs_asked_for(runs):
    plan = Plan.of(runs, 1.0, 1e-6, undeclared=True)
    assert plan.declared_runs >= 1
    assert plan.declared_runs + plan.undeclared_runs + 4 * plan.shadow_runs == runs


@pytest.mark.parametrize(
    ("mechanism", "options", "message"),
    [
        (lambda frame: None, {}, "returned NoneType"),
        (lambda frame: frame.iloc[:, 1:], {}, "lacks the column 'left'"),
        (lambda frame: 1 / 0, {"runs": 1}, "Mend that first. ZeroDivisionError"),
        (lambda frame: frame.assign(tag=frame["tag_0"]), {}, "undeclared=False"),
        (copy, {"epsilon": math.inf}, "finite ε"),
        (copy, {"epsilon": "1"}, "finite ε"),
        (copy, {"delta": 1}, "delta must"),
        (copy, {"runs": 2.5}, "runs must"),
        (copy, {"jobs": 0}, "jobs must"),
    ],
)
def test_refusals(mechanism, options, message):
    with pytest.raises(AuditError, match=message):
        audit(mechanism, **options)
