"""The faults found in public PATE-GANs (Ganev et al., arXiv 2406.13985), in whole fits.

Those of the shards are in test_shard_teachers.py, of the Laplace noise in test_noise.py, of
charging too late in test_door.py, and of the accountant in tests/accounting/test_pate_faults.py.
"""

import math

import numpy as np
import pandas as pd
import pytest

from accounting import LaplaceVotes
from dpsynth import Synthesizer
from dpsynth.private.mechanisms import Accountant
from dpsynth.private.teachers import QuadraticVotes
from tests.guarantee.methods import METHODS
from tests.guarantee.replay import check_neighbour, record, replay
from tests.guarantee.tables import OUTLIER, Table, bins, door, patients

PATEGANS = {name: method for name, method in METHODS.items() if method["method"] == "pategan"}
PATIENTS = Table.of(patients(1500))
every_pategan = pytest.mark.parametrize("method", PATEGANS.values(), ids=PATEGANS)


def binary_schema(names):
    limits = {"enum": [0, 1], "required": True}
    return {"fields": [{"name": name, "type": "integer", "constraints": limits} for name in names]}


def test_bounds_and_categories_are_not_taken_from_the_rows():
    frame = PATIENTS.plus(OUTLIER, at=0).frame()
    rows = Synthesizer(epsilon=8, **METHODS["pategan from scratch"]).fit(frame).sample(20_000)
    assert {"Leeds", "York", "Hull"} <= set(rows["city"])
    assert OUTLIER["city"] not in set(rows["city"])
    assert OUTLIER["age"] not in set(rows["age"].dropna())


@every_pategan
def test_no_student_penalty_or_choice_among_runs_reads_real_rows(method):
    """Given the same noisy answers, wholly different people must give the same model."""
    original = record(PATIENTS, method=method)
    strangers = Table.of([row | {"city": "Ely", "age": 5} for row in patients(300, seed=1)])
    trace = replay(original, strangers, method=method)
    assert trace.receipt.method == "pategan"
    assert max(trace.movements()) > 100


@every_pategan
def test_real_labels_are_not_the_generators_conditions(method):
    original = record(PATIENTS, method=method, target="smoker")
    smokers = Table.of([row | {"smoker": True} for row in PATIENTS.records])
    assert replay(original, smokers, method=method, target="smoker").receipt.method == "pategan"


@pytest.fixture
def debits(monkeypatch):
    events, debit = [], Accountant.debit
    monkeypatch.setattr(
        Accountant, "debit", lambda self, *given: events.append(given[0]) or debit(self, *given)
    )
    return events


def test_every_gaussian_vote_is_charged(debits):
    trace = record(PATIENTS, method=METHODS["pategan from scratch"])
    assert len(trace.of("sum")) == 2
    assert len(debits) == len(trace.releases)


def test_every_laplace_vote_is_charged_at_the_scale_that_it_used(debits):
    votes = record(PATIENTS, method=METHODS["pategan laplace"]).of("vote")
    [schedule] = [event for event in debits if isinstance(event, LaplaceVotes)]
    assert len(votes) > 1
    assert sum(len(vote.answer) for vote in votes) == schedule.count > 0
    assert {vote.mechanism.inverse_scale for vote in votes} == {schedule.inverse_scale}


@every_pategan
def test_the_worst_case_passes_record_and_replay(method):
    """Four rows of zeros, with or without a row of ones, and two teachers."""
    if method["settings"].get("aggregator") == "laplace":
        method = method | {"settings": method["settings"] | {"teachers": 2}}
    zeros = Table.of([dict.fromkeys("abc", 0)] * 4)
    options = {"method": method, "schema": binary_schema("abc")}
    # Five rows seldom get as far as a network, so the answers come from a table that does.
    crowd = Table.of([dict.fromkeys("abc", number % 2) for number in range(1000)])
    without = replay(record(crowd, **options), zeros, **options)
    for at in range(5):
        trace = check_neighbour(without, zeros.plus(dict.fromkeys("abc", 1), at=at), **options)
        assert trace.receipt.method == "pategan"


def test_in_the_worst_case_a_vote_reveals_no_more_than_two_lambda():
    schedule, columns = LaplaceVotes(0.5, 100_000), [bins(name, "01") for name in "abc"]
    practice, ones = np.zeros((4, 3), int), np.ones((schedule.count, 3), int)
    chances = []
    for cells in ([0, 0, 0, 0], [0, 0, 0, 0, 1]):
        teachers = door(dict.fromkeys("abc", cells)).start_pate(columns, 2, schedule)
        chances.append(teachers.vote(practice, ones).mean())
    # One teacher of two changes its mind, for a loss of 0.59 ± 0.01.
    assert 0.4 < math.log(chances[1] / chances[0]) < schedule.epsilon_per_vote


def test_quadratic_teachers_score_each_pair_of_different_columns():
    random = np.random.default_rng(0)
    likeness, codes = random.normal(size=(9, 5)), random.integers(3, size=(20, 3))
    teachers = QuadraticVotes([bins(name, "012") for name in "abc"], likeness)
    parts = [likeness[3 * column + codes[:, column]] for column in range(3)]
    expected = sum(parts[i] * parts[j] for i in range(3) for j in range(3) if i != j)
    np.testing.assert_allclose(
        teachers.of_rows(codes), expected - expected.mean(axis=1, keepdims=True), atol=1e-5
    )


def test_from_scratch_it_learns_a_strong_dependency():
    settings = {"rounds": 4, "steps": 40, "queries": 256, "batch_size": 128}
    a, c = np.random.default_rng(0).integers(2, size=(2, 5000))
    synthesizer = Synthesizer("pategan", epsilon=3, warm_start=0, settings=settings)
    frame = pd.DataFrame({"a": a, "b": a, "c": c})
    rows = synthesizer.fit(frame, schema=binary_schema("abc")).sample(5000)
    assert (rows["a"] == rows["b"]).mean() > 0.8
    assert (rows["a"] == rows["c"]).mean() == pytest.approx(0.5, abs=0.15)
