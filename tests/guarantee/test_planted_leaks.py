"""Record and replay catches the leaks that it is there to catch."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from dpsynth.fit import fitting
from dpsynth.io.parts import Part
from dpsynth.private import gradients, probe, rows, teachers
from dpsynth.private.expressions import Quantity, Ranges, Whole
from dpsynth.private.gradients import NoisyGradients
from dpsynth.private.rows import Rows, View
from dpsynth.private.table import PrivateTable
from dpsynth.schema.notation import Notation
from tests.guarantee import replay
from tests.guarantee.methods import METHODS, NETWORK_FITS, OwnRowModel
from tests.guarantee.replay import LeakError, check_neighbour, record
from tests.guarantee.tables import OUTLIER, SCHEMA, Table, patients, visits
from tests.scale.shrinking import whole

PATIENTS = Table.of(patients(1500))
WITH_OUTLIER = PATIENTS.plus(OUTLIER, at=0)


def assert_caught(message, table=PATIENTS, neighbour=WITH_OUTLIER, **options):
    options = {"method": METHODS["marginal"]} | options
    original = record(table, **options)
    with pytest.raises(LeakError, match=message):
        check_neighbour(original, neighbour, **options)


def columns_of(table):
    return Rows(Part(whole(table._parts)), View([]))


def plant_in_count(monkeypatch, leak):
    count_rows = fitting.count_rows

    def leaking(*given):
        table, count = count_rows(*given)
        return table, leak(table, count)

    monkeypatch.setattr(fitting, "count_rows", leaking)


def test_an_unnoised_maximum_as_a_bound(monkeypatch):
    def leak(table, count):
        age = Quantity("age", Notation("integer"))
        oldest = np.nanmax(columns_of(table).numbers("age", age.notation))
        table.count(Ranges(age, np.array([int(oldest)]), 1.0), 1e-6)
        return count

    plant_in_count(monkeypatch, leak)
    assert_caught("the call to PrivateTable.count differs")


def test_the_true_row_count(monkeypatch):
    plant_in_count(monkeypatch, lambda table, count: replace(count, rows=len(columns_of(table))))
    assert_caught("the receipt differs")


def test_the_true_row_count_from_a_query_that_skips_the_noise(monkeypatch):
    def leak(table, count):
        table.size()
        return count

    monkeypatch.setattr(PrivateTable, "size", lambda table: len(columns_of(table)), raising=False)
    monkeypatch.setitem(replay.QUERIES, PrivateTable, ("size",))
    plant_in_count(monkeypatch, leak)
    assert_caught("the answer of .* differs")


def test_a_doubled_sensitivity(monkeypatch):
    def leak(table, count):
        table._gaussian(2 * table._total(Rows.histogram, Whole()), table.max_rows, 1e-6)
        return count

    plant_in_count(monkeypatch, leak)
    assert_caught(r"\(count\) moved 2 times")


def test_a_cap_on_rows_that_is_not_enforced(monkeypatch):
    rank_within = rows.rank_within

    def all_first(*given):
        order, ranks = rank_within(*given)
        return order, 0 * ranks

    monkeypatch.setattr(rows, "rank_within", all_first)
    table = Table.of(visits(500))
    neighbour = table.plus(*[OUTLIER | {"patient_id": "new"}] * 1000, at=0)
    assert_caught("moved 1000 times", table, neighbour, max_rows_per_person=2)


def test_contiguous_shards(monkeypatch):
    in_order = SimpleNamespace(coins=lambda count: np.arange(count) / count)
    monkeypatch.setattr(teachers, "noise", in_order)
    settings = {"aggregator": "laplace", "teachers": 333, "queries": 256, "rounds": 6}
    method = METHODS["pategan laplace"] | {"settings": settings}
    assert_caught(r"\(vote\) moved", method=method)


DPSGD = {"method": NETWORK_FITS["tvae dpsgd"] | {"warm_start": 0}, "schema": SCHEMA}
MOVED_TOO_FAR = r"\(step\) moved"
clipped = pytest.mark.usefixtures("everyone_is_clipped")


def plant_in_clipping(monkeypatch, leak):
    """`leak` gives the bound and the sizes that are used in place of the right ones."""
    clip = gradients.clip_and_sum
    monkeypatch.setattr(
        gradients, "clip_and_sum", lambda loss, run, *given: clip(loss, run, *leak(*given))
    )


@clipped
@pytest.mark.parametrize("excess", [1.01, 1e9], ids=["a loose clip", "none"])
def test_gradients_longer_than_the_bound(excess, monkeypatch):
    plant_in_clipping(monkeypatch, lambda bound, sizes: (excess * bound, sizes))
    assert_caught(MOVED_TOO_FAR, **DPSGD)


@clipped
def test_clipping_each_row_and_not_each_person(monkeypatch):
    plant_in_clipping(monkeypatch, lambda bound, sizes: (bound, None))
    table = Table.of(visits(700))
    neighbour = table.plus(*[OUTLIER | {"patient_id": "new"}] * 3, at=0)
    assert_caught(MOVED_TOO_FAR + r" 2\.9", table, neighbour, max_rows_per_person=3, **DPSGD)


def test_a_sampling_rate_from_the_true_count(monkeypatch):
    plant_in_count(monkeypatch, lambda table, count: replace(count, people=len(columns_of(table))))
    assert_caught("the call to PrivateTable.start_dpsgd differs", **DPSGD)


def test_a_sampling_rate_from_the_true_count_behind_the_door(monkeypatch):
    noise = gradients.noise
    own_rate = SimpleNamespace(
        poisson_sample=lambda count, rate: noise.poisson_sample(count, 64 / count),
        draws=lambda *shape: noise.draws(*shape),
    )
    monkeypatch.setattr(gradients, "noise", own_rate)
    assert_caught("the sampling rate differs", **DPSGD)


def test_a_divisor_from_the_true_count(monkeypatch):
    step = NoisyGradients.step
    monkeypatch.setattr(
        NoisyGradients, "step", lambda door, *given: step(door, *given) / len(door._codes)
    )
    assert_caught("the answer of .* differs", **DPSGD)


@clipped
def test_draws_from_a_public_generator(monkeypatch):
    noise = gradients.noise
    public = SimpleNamespace(
        poisson_sample=lambda *given: noise.poisson_sample(*given),
        draws=lambda *shape: torch.randn(shape).numpy(),
    )
    monkeypatch.setattr(gradients, "noise", public)
    assert_caught(MOVED_TOO_FAR, **DPSGD)


@clipped
def test_a_loss_that_mixes_rows_and_is_not_probed(monkeypatch):
    class Shifted(OwnRowModel):
        def losses(self, rows, draws):
            return self.surprise(self.logits(self.encoder(rows.roll(1, 0))), rows)

    for check in ("_check_gradients", "_check_every_bin"):
        monkeypatch.setattr(probe, check, lambda *given: None)
    settings = {"steps": 8, "batch_size": 1000}
    method = DPSGD["method"] | {"method": Shifted, "settings": settings}
    assert_caught(MOVED_TOO_FAR, **DPSGD | {"method": method})
