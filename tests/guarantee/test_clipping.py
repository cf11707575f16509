"""Clipped gradients are those of plain autograd, run on one person at a time."""

import math
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
import torch
from opacus.layers import DPGRU, DPLSTM
from torch import nn

from accounting import SubsampledGaussian
from dpsynth import RowModel
from dpsynth.methods.neural.encodings import lay_out
from dpsynth.methods.neural.models.generator import LossOf
from dpsynth.private.clipping import clip_and_sum, trainable
from dpsynth.private.gradients import one_hot
from tests.encoding.fits import task_of
from tests.guarantee.methods import NETWORKS, history_network
from tests.guarantee.tables import SCHEMA, bins, door, patients

WIDTHS = (4, 4, 4)
SIZES = {"a row each": [1] * 9, "several rows": [1, 3, 2, 8, 1, 5]}
every_size = pytest.mark.parametrize("sizes", list(map(np.array, SIZES.values())), ids=SIZES)


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


class Loss(nn.Module):
    """Layers in a row, or as `run` calls them, and then a loss that weighs every output."""

    def __init__(self, *layers, run=None):
        super().__init__()
        self.layers, self._run = nn.Sequential(*layers), run

    def forward(self, rows, draws):
        outputs = (self._run(rows, *self.layers) if self._run else self.layers(rows)).flatten(1)
        return (outputs - torch.linspace(-1, 2, outputs.shape[1])).square().sum(dim=1)


def frozen(layer, name):
    getattr(layer, name).requires_grad_(False)
    return layer


def sequence(rows):
    return rows.unflatten(1, (3, 4))


def recurrent(kind, **options):
    return Loss(kind(4, 5, batch_first=True, **options), run=lambda x, rnn: rnn(sequence(x))[0])


def embedding(**options):
    """A row looks up some entries twice."""
    return Loss(nn.Embedding(4, 3, **options), run=lambda x, e: e(sequence(x).argmax(dim=2)))


AS_SEQUENCE, AS_IMAGE = nn.Unflatten(1, (3, 4)), nn.Unflatten(1, (1, 3, 4))
LAYERS = {
    "Linear": lambda: Loss(nn.Linear(12, 16), nn.Tanh(), nn.Linear(16, 2)),
    "no bias": lambda: Loss(nn.Linear(12, 16, bias=False), nn.Tanh(), nn.Linear(16, 2, bias=False)),
    "reused": lambda: Loss(nn.Linear(12, 12), run=lambda x, layer: layer(layer(x).tanh())),
    "unused": lambda: Loss(nn.Linear(12, 2), nn.Linear(2, 2), run=lambda x, used, _: used(x)),
    "three axes": lambda: Loss(AS_SEQUENCE, nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1)),
    "in place": lambda: Loss(nn.Linear(12, 16), nn.ReLU(inplace=True), nn.Linear(16, 2)),
    "three axes in place": lambda: Loss(AS_SEQUENCE, nn.Linear(4, 6), nn.ReLU(inplace=True)),
    "frozen weight": lambda: Loss(frozen(nn.Linear(12, 6), "weight"), nn.Linear(6, 2)),
    "frozen bias": lambda: Loss(frozen(nn.Linear(12, 6), "bias"), nn.Linear(6, 2)),
    "frozen layer": lambda: Loss(nn.Linear(12, 6), nn.Linear(6, 2).requires_grad_(False)),
    "wide": lambda: Loss(nn.Linear(12, 130), nn.Linear(130, 140), nn.ReLU(inplace=True)),
    "wide, three axes, reused": lambda: Loss(
        nn.Linear(4, 128),
        nn.Linear(128, 128, bias=False),
        run=lambda x, first, wide: wide(wide(first(sequence(x))).relu_()),
    ),
    "Conv2d": lambda: Loss(AS_IMAGE, nn.Conv2d(1, 4, 2), nn.Tanh(), nn.Conv2d(4, 2, 2, 2, 1)),
    "Conv2d in place": lambda: Loss(AS_IMAGE, nn.Conv2d(1, 4, 2), nn.ReLU(inplace=True)),
    "Conv2d frozen": lambda: Loss(AS_IMAGE, frozen(nn.Conv2d(1, 4, 2), "weight")),
    "LayerNorm": lambda: Loss(nn.Linear(12, 6), nn.LayerNorm(6)),
    "GroupNorm": lambda: Loss(AS_IMAGE, nn.Conv2d(1, 4, 2), nn.GroupNorm(2, 4)),
    "Embedding": embedding,
    "DPGRU": lambda: recurrent(DPGRU),
    "DPLSTM": lambda: recurrent(DPLSTM, num_layers=2, bidirectional=True),
}
every_layer = pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)


def random_codes(count, widths=WIDTHS):
    return np.random.default_rng(0).integers(widths, size=(count, len(widths)))


def one_at_a_time(module, losses, sizes, *inputs):
    gradients = []
    for person in zip(*(each.split(sizes.tolist()) for each in inputs), strict=True):
        loss = losses(*person).sum()
        parts = torch.autograd.grad(loss, trainable(module), materialize_grads=True)
        gradients.append(torch.cat([part.flatten() for part in parts]))
    return torch.stack(gradients)


def assert_is_clipped_sum(total, gradients, bound, tolerance=2e-3):
    expected = (bound / gradients.norm(dim=1)).clamp(max=1) @ gradients
    assert (total - expected).norm() < tolerance * expected.norm()


def assert_clips_as_autograd(module, losses, sizes, *inputs):
    gradients = one_at_a_time(module, losses, sizes, *inputs)
    lengths = gradients.norm(dim=1)
    bound = float(lengths.median())  # so that some people are clipped and some are not
    clipped = clip_and_sum(module, partial(losses, *inputs), bound, sizes)
    # Lengths may be a little high, as a margin for rounding, but never low.
    assert (clipped.lengths <= lengths * 1.01 + 1e-12).all()
    assert (clipped.lengths >= lengths * (1 - 1e-5)).all()
    assert_is_clipped_sum(clipped.total, gradients, bound)


@every_layer
@every_size
def test_each_kind_of_layer(make, sizes):
    loss, rows = make(), one_hot(random_codes(sizes.sum()), WIDTHS)
    assert_clips_as_autograd(loss, loss, sizes, rows, rows[:, :0])


@every_layer
def test_the_door_takes_each_kind_and_answers_at_the_weights_given(make):
    sizes = np.array(SIZES["several rows"])
    loss, codes = make(), random_codes(sizes.sum())
    cells = dict(zip("xyz", codes.T, strict=True)) | {"who": np.repeat(list("abcdef"), sizes)}
    table = door(cells, person="who", max_rows=8)
    columns = [bins(name, "0123") for name in "xyz"]
    gradients = table.start_dpsgd(columns, loss, SubsampledGaussian(1e-7, 1.0, 1), 0.0)
    for weight in trainable(loss):
        weight.data += 0.3 * torch.randn_like(weight)
    rows = one_hot(codes, WIDTHS)
    means = one_at_a_time(loss, loss, sizes, rows, rows[:, :0]) / torch.tensor(sizes)[:, None]
    bound = float(means.norm(dim=1).median())
    assert_is_clipped_sum(gradients.step(loss.state_dict(), bound), means, bound)


@cache
def task(target):
    return task_of(pd.DataFrame(patients(1500)), schema=SCHEMA, target=target)


def model_and_rows(method, count, target=None, **choices):
    kind, widths = NETWORKS[method].choosing(choices), task(target).widths
    return kind(lay_out(task(target), kind.encoding)), one_hot(random_codes(count, widths), widths)


def stirred(module):
    """A last layer that starts at zero would hide every gradient before it."""
    for weight in trainable(module):
        weight.data += 0.1 * torch.randn_like(weight)
    return module


def assert_row_loss_clips(loss, sizes, rows):
    draws = torch.randn(len(rows), getattr(loss, "draws", 0))
    assert_clips_as_autograd(loss, loss, sizes, rows, draws)


@pytest.mark.parametrize("method", [m for m in NETWORKS if "dpsgd" in NETWORKS[m].trainers])
@every_size
def test_each_methods_losses(method, sizes):
    model, rows = model_and_rows(method, sizes.sum())
    if isinstance(model, RowModel):
        assert_row_loss_clips(LossOf(stirred(model)), sizes, rows)
        return
    critic, batch = model.critic(), model.batch(torch.randn(len(rows), model.noise_size))
    assert_row_loss_clips(critic, sizes, rows)
    on_fakes = partial(critic.losses, real=False)
    assert_clips_as_autograd(critic, on_fakes, sizes, rows, batch.context.detach())


@pytest.mark.parametrize("variant", ["tab", "med"])
@every_size
def test_autodiffs_other_variants(variant, sizes):
    model, rows = model_and_rows("autodiff", sizes.sum(), variant=variant)
    assert_row_loss_clips(LossOf(stirred(model)), sizes, rows)


@every_size
def test_stasys_loss_while_it_is_paced(sizes):
    model, rows = model_and_rows("stasy", sizes.sum())
    draws = torch.randn(len(rows), model.draws)
    model.thresholds.copy_(
        stirred(model).losses(rows, draws).detach().quantile(torch.tensor([0.3, 0.8]))
    )
    assert_clips_as_autograd(model, model.losses, sizes, rows, draws)


@pytest.mark.parametrize(("steps", "time"), [(1, 0), (5, 0), (5, None)])
def test_whole_histories(steps, time):
    model, lengths = stirred(history_network(WIDTHS, steps, time)), np.array([5, 1, 3, 2, 5, 4])
    codes = random_codes(len(lengths) * steps).reshape(len(lengths), steps, -1)
    codes[np.arange(steps) >= lengths[:, None]] = WIDTHS  # each column's bin for "none"
    rows = one_hot(codes.reshape(len(lengths), -1), [width + 1 for width in WIDTHS] * steps)
    assert_row_loss_clips(model, np.ones_like(lengths), rows)


@pytest.mark.parametrize("target", ["city", "age"], ids=["classifier", "regressor"])
@every_size
def test_the_predictor(target, sizes):
    model, rows = model_and_rows("ctabgan", sizes.sum(), target)
    assert (model.layout.ranks is not None) == (target == "age")
    assert_row_loss_clips(model.predictor(), sizes, rows)


@pytest.mark.parametrize("layer", ["Linear", "three axes", "wide", "Conv2d", "LayerNorm", "DPGRU"])
@every_size
def test_a_person_with_a_row_that_is_no_number_counts_as_zero(layer, sizes):
    loss, rows = LAYERS[layer](), one_hot(random_codes(sizes.sum()), WIDTHS)
    others = one_at_a_time(loss, loss, sizes, rows, rows[:, :0])[torch.arange(len(sizes)) != 1]
    for bad in (math.nan, math.inf, -math.inf):
        rows[1, 0] = bad
        total = clip_and_sum(loss, partial(loss, rows, None), 0.1, sizes).total
        assert_is_clipped_sum(total, others, 0.1)


@pytest.mark.parametrize("layer", ["no bias", "reused", "three axes", "wide", "Conv2d"])
@pytest.mark.parametrize("count", [1, 3])
def test_no_scale_of_row_or_loss_gets_past_the_bound(layer, count):
    loss, rows = LAYERS[layer](), one_hot(random_codes(count), WIDTHS)

    def length(of_rows, of_loss):
        def losses():
            return of_loss * loss(of_rows * rows, None)

        return clip_and_sum(loss, losses, 1e-6, np.array([count])).total.double().norm()

    scales = (1e-40, 1e-25, 1e-12, 1.0, 1e12, 1e18, 1e25, 3e38)
    assert all(length(first, second) <= 1.001e-6 for first in scales for second in scales)
    assert length(1, 1) > 0.99e-6
    assert length(1, 3e38) == 0


def test_rows_whose_huge_gradients_all_but_cancel_do_not_get_past_the_bound():
    """Rounding can take the whole of a Gram matrix's sum, and leave a length of zero."""
    layer, signs = nn.Linear(12, 8), torch.tensor([1e6, -1e6])
    for _ in range(50):
        rows = torch.randn(12) + 1e-4 * torch.randn(2, 12)
        losses = partial(lambda rows: signs * layer(rows).sum(dim=1), rows)
        assert clip_and_sum(layer, losses, 1.0, np.array([2])).total.norm() <= 1
