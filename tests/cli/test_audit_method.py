import json
import threading
from dataclasses import replace

import pytest

import dpsynth
from dpsynth.methods.neural.method import Neural
from dpsynth.private.mechanisms import GaussianMechanism


def copy(frame):
    return frame


def test_an_honest_method_is_not_refuted_and_no_ledger_is_touched(run, ledger_path):
    result = run("audit-method marginal --epsilon 2 --runs 2 --jobs 1 --set rounds=2 --json")
    report = result.json
    assert (report["method"], report["verdict"]) == ("marginal", "not refuted")
    assert report["lower_bound"] < report["claimed_epsilon"] == 2
    assert "evidence and not proof" in result.err
    assert "No shadow fits" in result.err
    assert not ledger_path.exists()


def test_noise_cut_tenfold_is_refuted(run, monkeypatch):
    perturb = GaussianMechanism.perturb

    def quiet(mechanism, *given):
        return perturb(replace(mechanism, sensitivity=mechanism.sensitivity / 10), *given)

    monkeypatch.setattr(GaussianMechanism, "perturb", quiet)
    result = run("audit-method marginal --epsilon 1 --delta 1e-7 --runs 15 --jobs 1 --json")
    assert result.code == 4
    assert json.loads(result.out)["refuted"] is True
    assert "is refuted" in result.err


def test_the_tables_make_a_network_train(monkeypatch):
    trained, train = [], Neural.train

    def watch(method, task, *rest):
        trained.append(len(task.columns) >= 2)
        return train(method, task, *rest)

    monkeypatch.setattr(Neural, "train", watch)
    brief = {"rounds": 1, "steps": 1, "queries": 16}
    result = dpsynth.audit_method("auto", epsilon=1, warm_start=0, settings=brief, runs=2, jobs=1)
    assert result.method == "pategan"
    assert trained == [True, True]


def test_a_method_of_histories_gets_whole_people_as_canaries(monkeypatch):
    monkeypatch.setattr("audits.mechanisms.canaries.GRID_SAMPLE", 3000)
    result = dpsynth.audit_method(
        "timeautodiff", epsilon=1, warm_start=0, settings={"steps": 1}, runs=1, undeclared=False
    )
    assert (result.method, len(result.bounds)) == ("timeautodiff", 2)


def test_a_function_keeps_its_state_unless_jobs_are_asked_for():
    calls = []
    dpsynth.audit_method(lambda frame: calls.append(1) or frame, epsilon=1, runs=3)
    assert len(calls) == 3


def test_a_function_is_audited_in_other_processes():
    steps = []
    result = dpsynth.audit_method(
        lambda frame: frame, epsilon=1, runs=2, jobs=2, progress=lambda *step: steps.append(step)
    )
    assert result.refuted
    assert steps[-1][1:] == (2, 2)
    lock = threading.Lock()
    with pytest.raises(dpsynth.InputError, match="jobs=1"):
        dpsynth.audit_method(lambda frame: lock and frame, epsilon=1, runs=2, jobs=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("nothing --epsilon 1", "There is no method"),
        ("marginal --epsilon inf", "finite ε"),
        ("marginal --epsilon 1 --privacy pate", "trains no network"),
        ("marginal --epsilon 1 --set depth=2", "no setting"),
        ("marginal --epsilon 1 --runs 0", "runs must"),
        ("marginal --epsilon 1 --jobs -1", "jobs must"),
    ],
)
def test_bad_options_are_refused(run, options, message):
    result = run(f"audit-method {options}")
    assert result.code == 2
    assert message in result.err


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [(3, {}, "a name or a function"), (copy, {"warm_start": 0}, "own methods")],
)
def test_bad_arguments_are_refused(method, options, message):
    with pytest.raises(dpsynth.InputError, match=message):
        dpsynth.audit_method(method, epsilon=1, **options)
