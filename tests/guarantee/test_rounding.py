"""A network rounds alike for a person, bit for bit, whoever else DP-SGD draws."""

import os

import numpy as np
import pytest
import torch
from torch import nn

from accounting import SubsampledGaussian
from dpsynth import RowModel
from dpsynth.methods.neural.models.generator import LossOf
from dpsynth.private import clipping, noise
from dpsynth.private.gradients import NoisyGradients
from tests.guarantee.methods import NETWORKS, history_network
from tests.guarantee.test_clipping import model_and_rows, random_codes, stirred, task

pytestmark = pytest.mark.skipif(
    not torch.backends.mkl.is_available() or os.environ["MKL_CBWR"] != "AUTO",
    reason="This has been shown only for MKL in its reproducible mode.",
)

PEOPLE = 1030  # one block, and a few more
METHODS = [name for name, method in NETWORKS.items() if "dpsgd" in method.trainers]


class Noiseless:
    def release(self, mechanism, ticks):
        return ticks


class Fragile(nn.Module):
    """Fails on any batch that holds one row, so that the door halves the batch down to it."""

    def __init__(self, loss, row):
        super().__init__()
        self.loss, self.row, self.draws = loss, row, getattr(loss, "draws", 0)

    def forward(self, rows, draws):
        if rows[:, self.row].all(dim=1).any():
            raise ValueError
        return self.loss(rows, draws)


@pytest.fixture(autouse=True)
def three_threads():
    """Three cannot divide a batch at a multiple of the vectors' width."""
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield
    torch.set_num_threads(threads)


def loss_and_widths(name):
    if name == "timeautodiff":
        return history_network((4, 4, 4), 5, 0), [5] * 15
    if name == "predictor":
        return model_and_rows("ctabgan", 1, "age")[0].predictor(), task("age").widths
    model, _ = model_and_rows(name, 1)
    return LossOf(model) if isinstance(model, RowModel) else model.critic(), task(None).widths


@pytest.mark.parametrize("max_rows", [1, 3])
@pytest.mark.parametrize("name", [*METHODS, "timeautodiff", "predictor"])
def test_each_layers_inputs_and_gradients(name, max_rows, monkeypatch):
    """A person's gradient is a sum of products of these."""
    loss, widths = loss_and_widths(name)
    random = np.random.default_rng(0)
    sizes = random.integers(1, max_rows + 1, PEOPLE)
    starts, codes = np.cumsum(sizes) - sizes, random_codes(sizes.sum(), widths)
    loss = Fragile(stirred(loss), (codes[0] + np.cumsum([0, *widths[:-1]])).tolist())
    draws = random.standard_normal((len(codes), loss.draws), np.float32)
    trace, clipped, rows, seen = clipping._trace, NoisyGradients._clipped, [], {}

    def noting_rows(door, people, bound):
        rows[:] = [row for at in people for row in range(starts[at], starts[at] + sizes[at])]
        return clipped(door, people, bound)

    def noting_passes(module, losses):
        count, passes = trace(module, losses)
        parts = [part.flatten(1) for calls in passes.values() for call in calls for part in call]
        for row, values in zip(rows, torch.cat(parts, dim=1).numpy(), strict=False):
            seen.setdefault(row, []).append(hash(values.tobytes()))
        return count, passes

    samples = [np.sort(random.choice(PEOPLE, n, replace=False)) for n in (1, 2, 3, 5, 33, 130, 515)]
    samples += [np.arange(1, PEOPLE), np.arange(70)]  # a short last block, and a failure
    monkeypatch.setattr(NoisyGradients, "_clipped", noting_rows)
    monkeypatch.setattr(clipping, "_trace", noting_passes)
    monkeypatch.setattr(noise, "draws", lambda *_: draws[rows])
    monkeypatch.setattr(noise, "poisson_sample", lambda *_: samples.pop())
    schedule = SubsampledGaussian(1.0, 0.5, len(samples))
    door = NoisyGradients(codes, widths, sizes, max_rows, loss, schedule, Noiseless())
    while samples:
        door.step(loss.state_dict(), 1.0)
    assert sum(len(passes) > 1 for passes in seen.values()) > 500
    assert [row for row, passes in seen.items() if len(set(passes)) > 1] == []
    assert torch.get_num_threads() == 3
