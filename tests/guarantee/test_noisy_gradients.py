"""DP-SGD's door samples, adds noise and stops as its schedule says."""

import copy
import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from accounting import Cost, SubsampledGaussian
from dpsynth.private import noise
from dpsynth.private.mechanisms import OverspendError
from tests.guarantee.replay import fingerprint
from tests.guarantee.tables import bins, door
from tests.guarantee.test_noise import DRAWS, assert_normal, seed_everything

SILENT = 1e-6  # a noise multiplier that moves no count


class Tally(nn.Module):
    """A row's gradient is its one-hot, so a step counts the people drawn with each label."""

    def __init__(self, labels):
        super().__init__()
        self.layer = nn.Linear(labels, 1, bias=False)

    def forward(self, rows, draws):
        return self.layer(rows)[:, 0]


def start_dpsgd(cells, schedule, loss=None, labels="ab", table=None):
    loss = loss or Tally(len(labels))
    table = table or door({"x": list(cells)})
    gradients = table.start_dpsgd([bins("x", labels)], loss, schedule, 0.0)
    return lambda bound=2.0: gradients.step(loss.state_dict(), bound).numpy()


@pytest.mark.parametrize(
    ("cells", "rate", "max_rows", "bound"),
    [("ab", 1.0, 1, 0.01), ("ab", 1.0, 4, 30.0), ("ab", 1e-15, 1, 1.0), ("", 0.5, 1, 1.0)],
    ids=["rows", "people", "an empty batch", "an empty table"],
)
def test_the_noise_is_the_multiplier_times_the_bound(cells, rate, max_rows, bound):
    loss = Tally(2)
    loss.unused = nn.Linear(DRAWS, 1, bias=False)
    table = door({"x": list(cells), "who": list(cells)}, person="who", max_rows=max_rows)
    step = start_dpsgd(cells, SubsampledGaussian(3.0, rate, 2), loss, table=table)
    first, second = (step(bound)[2:] for _ in range(2))
    assert_normal(first, 3 * bound)
    assert_normal(first - second, 3 * bound * math.sqrt(2))


def test_a_step_keeps_full_precision_whatever_its_caller_has_set():
    class Scaled(Tally):
        def forward(self, rows, draws):
            return super().forward(rows * 1.003, draws)  # which half precision would round away

    step = start_dpsgd("ab", SubsampledGaussian(SILENT, 1.0, 1), Scaled(2))
    with torch.autocast("cpu", torch.bfloat16):
        assert step() == pytest.approx([1.003, 1.003], abs=1e-4)


def test_no_step_goes_past_the_schedule(draws):
    step = start_dpsgd("ab", SubsampledGaussian(1.0, 1e-15, 3))  # empty batches count too
    for _ in range(3):
        step()
    draws.clear()
    with pytest.raises(OverspendError):
        step()
    assert draws == []


def test_the_whole_schedule_is_paid_for_before_its_first_step(draws):
    table, schedule = door({"x": ["a"]}, Cost(1.0)), SubsampledGaussian(10.0, 1.0, 60)
    start_dpsgd("a", schedule, table=table)
    assert (table.events, table.spent.mu_squared) == ((schedule,), pytest.approx(0.6))
    with pytest.raises(OverspendError):
        start_dpsgd("a", schedule, table=table)
    assert draws == []


@pytest.mark.parametrize("bound", [0.0, -1.0, math.nan, math.inf])
def test_a_senseless_bound_buys_nothing(bound, draws):
    with pytest.raises(ValueError, match="bound"):
        start_dpsgd("ab", SubsampledGaussian(1.0, 1.0, 1))(bound)
    assert draws == []


def test_weights_that_are_no_numbers_give_noise_alone():
    class Squared(Tally):
        def forward(self, rows, draws):
            return super().forward(rows, draws).square()

    step = start_dpsgd("ab", SubsampledGaussian(SILENT, 1.0, 1), loss := Squared(2))
    loss.layer.weight.data.fill_(math.nan)
    assert step() == pytest.approx(0, abs=1e-3)


def test_each_person_tosses_a_coin_of_their_own():
    """All 16 subsets of four people come as often as independent coins would give them."""
    rate, trials = 0.3, 10_000
    subsets = [np.sum(2 ** noise.poisson_sample(4, rate)) for _ in range(trials)]
    sizes = np.array([subset.bit_count() for subset in range(16)])
    expected = trials * rate**sizes * (1 - rate) ** (4 - sizes)
    assert stats.chisquare(np.bincount(subsets, minlength=16), expected).pvalue > 1e-9


def test_the_door_draws_people_afresh_at_the_schedules_rate_with_all_their_rows():
    cells = {"who": np.repeat(np.arange(10_000), 2), "x": list("ab") * 10_000}
    table = door(cells, person="who", max_rows=2)
    step = start_dpsgd("", SubsampledGaussian(SILENT, 0.2, 12), table=table)
    with_a, with_b = np.rint(2 * np.array([step() for _ in range(12)])).T
    assert with_a.tolist() == with_b.tolist()
    assert with_a == pytest.approx(2000, abs=7 * 40)
    assert np.ptp(with_a) > 0


def test_samples_and_draws_cannot_be_seeded():
    samples, drawn = [], []
    for _ in range(2):
        seed_everything()
        samples.append(noise.poisson_sample(1000, 0.5).tolist())
        drawn.append(noise.draws(DRAWS // 2, 2).ravel())
    assert samples[0] != samples[1]
    assert_normal(drawn[0], 1)
    assert_normal(drawn[0] - drawn[1], math.sqrt(2))


def test_real_rows_leave_no_trace_in_the_callers_module_or_in_torchs_generator():
    class Careless(Tally):
        """Does what the probe's small batches would never show."""

        def forward(self, rows, draws):
            if len(rows) > 100:
                self.last_rows = rows
                self.layer.weight.data += torch.rand(len(rows)).mean()
            return super().forward(rows, draws)

    loss = Careless(2)
    before, state = fingerprint(copy.deepcopy(loss)), torch.get_rng_state()
    step = start_dpsgd("aab" * 100, SubsampledGaussian(SILENT, 1.0, 1), loss)
    with torch.no_grad():
        assert step() == pytest.approx([200, 100], abs=0.01)
    assert fingerprint(loss) == before
    assert loss.layer.weight.grad is None
    assert torch.equal(torch.get_rng_state(), state)


def test_a_person_on_whom_the_loss_fails_counts_as_zero_and_spoils_no_one_else():
    class Fragile(Tally):
        def forward(self, rows, draws):
            if rows[:, 1].any() and self.layer.weight[0, 0] == 7:
                raise ValueError(f"invalid values: {rows}")
            return super().forward(rows, draws)

    loss = Fragile(2)
    step = start_dpsgd("a" * 300 + "b" + "a" * 200, SubsampledGaussian(SILENT, 1.0, 1), loss)
    loss.layer.weight.data.fill_(7)
    assert step() == pytest.approx([500, 0], abs=0.01)
