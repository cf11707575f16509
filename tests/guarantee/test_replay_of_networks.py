"""Every network passes record and replay under each of its trainers."""

import pytest

from accounting import SubsampledGaussian
from dpsynth import registry
from dpsynth.private.mechanisms import Accountant
from tests.guarantee.methods import EVERY_FIT, HISTORY_FIT, NETWORK_FITS, NETWORKS, name_on_receipt
from tests.guarantee.replay import check_neighbour, fingerprint, record, replay
from tests.guarantee.tables import OUTLIER, SCHEMA, Table, patients, visits

PATIENTS = Table.of(patients(1500))
VISITS = Table.of(visits(700))
TARGETED = {
    name: method
    for name, method in NETWORK_FITS.items()
    if method["method"] in ("ctabgan", "ctabgan-plus", "tablegan")
}

every_network = pytest.mark.parametrize("method", NETWORK_FITS.values(), ids=NETWORK_FITS)


def calls(trace, query):
    return sum(what == f"the call to PrivateTable.{query}" for what, _ in trace.seen)


def votes(trace):
    return sum("QuadraticVotes" in str(query) for _, query in trace.seen)


def check(table, neighbour, **options):
    """Replay, and make sure that the method and trainer asked for are the ones that ran."""
    trace, method = (
        check_neighbour(record(table, **options), neighbour, **options),
        options["method"],
    )
    assert trace.receipt.method == name_on_receipt(method)
    assert calls(trace, "start_dpsgd") if method["privacy"] == "dpsgd" else votes(trace)
    if method["privacy"] == "dpsgd":
        assert min(trace.movements("step")) > 0.99
    return trace


def test_no_method_or_trainer_is_left_out():
    tested = {(fit["method"], fit.get("privacy")) for fit in EVERY_FIT.values()}
    for name in set(registry.METHODS) - {HISTORY_FIT["method"]}:  # see the histories' replay
        trainers = NETWORKS[name].trainers if name in NETWORKS else [None]
        assert {(name, trainer) for trainer in trainers} <= tested


@every_network
@pytest.mark.usefixtures("everyone_is_clipped")
def test_an_outlier_from_scratch(method):
    method = method | {"warm_start": 0}
    check(PATIENTS, PATIENTS.plus(OUTLIER, at=700), method=method, source="file")


@every_network
@pytest.mark.usefixtures("everyone_is_clipped")
def test_a_person_with_many_rows_after_a_warm_start(method):
    added = [row | {"patient_id": "new"} for row in [OUTLIER] * 2 + patients(50, seed=1)]
    options = {"schema": SCHEMA, "person": "patient_id", "max_rows_per_person": 3}
    trace = check(VISITS, VISITS.plus(*added, at=300), method=method, **options)
    assert any("warm start" in stage.name for stage in trace.receipt.stages)


@pytest.mark.parametrize("method", TARGETED.values(), ids=TARGETED)
@pytest.mark.parametrize(("target", "warm_start"), [("smoker", 0.5), ("age", 0)])
@pytest.mark.usefixtures("everyone_is_clipped")
def test_an_auxiliary_predictor(method, target, warm_start):
    options = {"method": method | {"warm_start": warm_start}, "schema": SCHEMA, "target": target}
    trace = check(PATIENTS, PATIENTS.plus(OUTLIER, at=0), **options)
    assert calls(trace, "start_dpsgd") == (2 if method["privacy"] == "dpsgd" else 0)


@pytest.mark.usefixtures("everyone_is_clipped")
def test_a_batch_of_several_blocks():
    """The added person moves someone else into the next block."""
    method = NETWORK_FITS["tvae dpsgd"] | {"settings": {"steps": 2, "batch_size": 65_536}}
    check(PATIENTS, PATIENTS.plus(OUTLIER, at=0), method=method, schema=SCHEMA)


@pytest.mark.parametrize("name", ["ctabgan-plus dpsgd", "medgan dpsgd", "tvae dpsgd"])
def test_no_condition_penalty_moment_or_bound_reads_real_rows(name):
    """Given the same noisy answers, wholly different people must give the same model."""
    options = {"method": NETWORK_FITS[name] | {"warm_start": 0}, "target": "smoker"}
    strangers = Table.of([row | {"city": "Hull", "smoker": True} for row in patients(300, seed=1)])
    trace = replay(record(PATIENTS, **options), strangers, **options)
    assert max(trace.movements("step")) > 1


def test_every_step_is_charged_at_the_rate_and_noise_that_it_used(monkeypatch):
    events, debit = [], Accountant.debit
    monkeypatch.setattr(
        Accountant, "debit", lambda self, *given: events.append(given[0]) or debit(self, *given)
    )
    trace = record(PATIENTS, method=NETWORK_FITS["tablegan dpsgd"], schema=SCHEMA, target="smoker")
    paid = [e for e in events if isinstance(e, SubsampledGaussian) for _ in range(e.steps)]
    multipliers = [release.mechanism.noise_multiplier for release in trace.of("step")]
    rates = [rate for what, rate in trace.seen if what == "the sampling rate"]
    assert len(paid) == 6
    assert multipliers == [schedule.noise_multiplier for schedule in paid]
    assert rates == [fingerprint(schedule.sampling_rate) for schedule in paid]
