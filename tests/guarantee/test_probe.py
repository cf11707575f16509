"""A module that clipping could not bound is refused before the charge, and no honest one is."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from opacus.layers import DPGRU, DPLSTM
from torch import nn

import dpsynth
from accounting import Cost, SubsampledGaussian
from dpsynth import InputError, Layout, Synthesizer
from dpsynth.methods.neural.models.generator import LossOf
from dpsynth.private.probe import probe
from tests.guarantee.methods import (
    BRIEF_SETTINGS,
    NETWORKS,
    OwnGenerator,
    OwnRowModel,
    history_network,
)
from tests.guarantee.tables import SCHEMA, bins, door, patients

FRAME = pd.DataFrame(patients(1500))


class Apply(nn.Module):
    """Calls `function` on its input and its parts."""

    def __init__(self, function, *parts):
        super().__init__()
        self._function, self.parts = function, nn.ModuleList(parts)

    def forward(self, given):
        return self._function(given, *self.parts)


class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(4))

    def forward(self, given):
        return given * self.scale


class CentredOnItsFirstBatch(nn.Module):
    mean = None

    def forward(self, given):
        if self.mean is None:
            self.mean = given.mean(0).detach()
        return given - self.mean


def hooked():
    layer = nn.Linear(4, 4)
    layer.register_forward_hook(lambda *_: None)
    return layer


def tied():
    first, second = nn.Linear(4, 4), nn.Linear(4, 4)
    second.weight = first.weight
    return nn.Sequential(first, second)


def starts_at_zero():
    layer = nn.Linear(4, 4, bias=False)
    nn.init.zeros_(layer.weight)
    return Apply(lambda x, layer: x + layer(layer(x).mean(0).expand_as(x)), layer)


def recurrent(kind):
    return Apply(lambda x, rnn: rnn(x[:, :, None])[0][:, -1], kind(1, 4, batch_first=True))


def row_model_with(part):
    class Model(OwnRowModel):
        def __init__(self, layout):
            super().__init__(layout)
            self.encoder = nn.Sequential(self.encoder, part())

    return Model


def critic_with(part):
    class Model(OwnGenerator):
        def critic(self):
            critic = dpsynth.Critic(self.layout)
            width = critic.head.in_features
            critic.body = nn.Sequential(nn.Linear(self.layout.size, 4), part(), nn.Linear(4, width))
            return critic

    return Model


@pytest.fixture
def assert_refused(ledger_path, draws):
    def check(kind, words, privacy="dpsgd"):
        with pytest.raises(InputError, match=words):
            Synthesizer(kind, epsilon=1, privacy=privacy).fit(FRAME, target="smoker")
        assert not ledger_path.exists()
        assert draws == []

    return check


MIXES = "mixes rows"
FAULTS = {
    "less the mean": (lambda: Apply(lambda x: x - x.mean(0)), MIXES),
    "less the detached mean": (lambda: Apply(lambda x: x - x.mean(0).detach()), MIXES),
    "the mean in the gradient alone": (
        lambda: Apply(lambda x: x + (x.mean(0) - x.mean(0).detach())),
        MIXES,
    ),
    "a little of the mean": (lambda: Apply(lambda x: x + 0.05 * x.mean(0)), MIXES),
    "the mean, through weights of zero": (starts_at_zero, MIXES),
    "the batch's maximum": (lambda: Apply(lambda x: x - x.max(0).values), MIXES),
    "the batch's size": (lambda: Apply(lambda x: x / len(x)), MIXES),
    "roll": (lambda: Apply(lambda x: x.roll(1, 0)), MIXES),
    "BatchNorm": (lambda: nn.BatchNorm1d(4), "BatchNorm"),
    "BatchNorm without weights": (lambda: nn.BatchNorm1d(4, affine=False), MIXES),
    "BatchNorm without memory": (
        lambda: nn.BatchNorm1d(4, affine=False, track_running_stats=False),
        MIXES,
    ),
    "the first batch's mean": (CentredOnItsFirstBatch, "keeps something"),
    "a guard against large values": (
        lambda: Apply(lambda x: x / x.abs().sum() if x.abs().max() > 3 else x),
        MIXES,
    ),
    "a hook": (hooked, "has hooks"),
    "dropout": (lambda: nn.Dropout(0.01), "draws random numbers"),
    "tied weights": (tied, "share a weight"),
    "a raw parameter": (Scale, "holds weights in a Scale"),
    "a weight outside its layer": (
        lambda: Apply(lambda x, layer: layer(x) @ layer.weight, nn.Linear(4, 4)),
        "outside its layer",
    ),
    "rows out of order": (
        lambda: Apply(lambda x, layer: layer(x.flip(0)).flip(0), nn.Linear(4, 4)),
        "first axis",
    ),
    "nn.LSTM": (lambda: recurrent(nn.LSTM), "DPLSTM"),
    "a logarithm of zero": (lambda: Apply(lambda x: (0 * x).log() * 0), "not finite"),
}


@pytest.mark.parametrize(("part", "words"), FAULTS.values(), ids=FAULTS)
@pytest.mark.parametrize("holder", [row_model_with, critic_with])
def test_a_faulty_part(holder, part, words, assert_refused):
    assert_refused(holder(part), words)


@pytest.mark.parametrize(
    "reshape",
    [lambda x: x[:, None], torch.mean, torch.detach, lambda x: x.tolist()],
    ids=["a column", "a mean", "no gradient", "a list"],
)
def test_a_loss_that_is_not_one_number_a_row(reshape, assert_refused):
    class Model(OwnRowModel):
        def losses(self, rows, draws):
            return reshape(super().losses(rows, draws))

    assert_refused(Model, "one loss for each row")


def test_a_predictor_that_mixes_rows(assert_refused):
    class Model(OwnGenerator):
        def predictor(self):
            mixing = row_model_with(FAULTS["roll"][0])
            return None if self.layout.target is None else LossOf(mixing(self.layout))

    assert_refused(Model, MIXES)


def test_logits_for_the_encoded_row_in_place_of_the_bins(assert_refused):
    class Model(OwnGenerator):
        encoding = "modes"

        def logits(self, noise):
            return super().logits(noise)[:, : self.layout.size]

    assert_refused(Model, "layout.bins", "pate")


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        (nn.Linear, "derived from dpsynth.Generator"),
        (dpsynth.Generator, "no budget was spent.*NotImplementedError"),
        (type("Model", (OwnGenerator,), {"encoding": "magic"}), "encoding must be"),
        (type("Model", (OwnGenerator,), {"logits": lambda self, noise: noise}), "layout.bins"),
    ],
)
def test_a_class_that_is_no_working_generator(kind, words, assert_refused):
    assert_refused(kind, words, "pate")


def test_the_door_probes_for_itself_before_it_debits():
    table, layout = door({"x": ["a"]}), Layout.one_hot([2])
    loss = LossOf(row_model_with(FAULTS["less the mean"][0])(layout))
    with pytest.raises(InputError, match=MIXES):
        table.start_dpsgd([bins("x", "ab")], loss, SubsampledGaussian(1.0, 0.5, 1), 0.0)
    assert table.spent == Cost(0.0)


@pytest.mark.parametrize(("holder", "kind"), [(row_model_with, DPLSTM), (critic_with, DPGRU)])
def test_a_recurrent_layer_from_opacus_trains(holder, kind):
    model = holder(lambda: recurrent(kind))
    synthesizer = Synthesizer(model, epsilon=8, privacy="dpsgd", settings=BRIEF_SETTINGS["dpsgd"])
    receipt = synthesizer.fit(FRAME, schema=SCHEMA).receipt
    assert receipt.stages[-1].name == "noisy gradients"
    assert any("your own code" in note for note in receipt.notes)


@pytest.mark.parametrize("method", [m for m in NETWORKS if "dpsgd" in NETWORKS[m].trainers])
@pytest.mark.parametrize(("columns", "widest"), [(2, 2), (2, 128), (15, 40), (400, 4)])
def test_the_built_in_losses_pass_on_any_shape_of_table(method, columns, widest):
    """They are probed after the charge, when a refusal would cost the user the budget."""
    random = np.random.default_rng(0)
    widths = random.integers(2, widest + 1, size=columns)
    shares = np.concatenate([random.dirichlet(np.full(width, 0.3)) + 1e-6 for width in widths])
    layout = replace(Layout.one_hot(widths.tolist()), shares=shares, target=0)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = NETWORKS[method](layout)
        main = LossOf(model) if isinstance(model, dpsynth.RowModel) else model.critic()
        for loss in filter(None, [main, model.predictor()]):
            probe(loss, layout.widths)


@pytest.mark.parametrize("variant", ["tab", "med"])
@pytest.mark.parametrize("widths", [[2, 2], [128, 3], [4] * 400], ids=["small", "deep", "wide"])
def test_autodiffs_other_variants_pass(variant, widths):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        kind = NETWORKS["autodiff"].choosing({"variant": variant})
        probe(LossOf(kind(Layout.one_hot(widths))), widths)


@pytest.mark.parametrize(
    ("widths", "steps", "time"),
    [([2], 1, 0), ([2, 128], 2, None), ([12] * 20, 15, 0), ([4] * 100, 4, 0), ([8, 3, 2], 64, 0)],
    ids=["least", "deep", "a panel", "widest", "longest"],
)
def test_the_loss_of_histories_passes_on_any_shape(widths, steps, time):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        probe(history_network(widths, steps, time), [width + 1 for width in widths] * steps)


def test_a_users_diffusion_needs_no_gradients_through_its_sampler(assert_refused):
    class Model(OwnRowModel):
        matches_moments = False

        def logits(self, noise):
            return super().logits(noise).detach()

        def losses(self, rows, draws):
            return self.surprise(self.decoder(self.encoder(rows) + draws), rows)

    assert_refused(Model, "cannot be trained through its rows", "pate")
    assert_refused(type("Model", (Model,), {"matches_moments": True}), "must depend on weights")
    synthesizer = Synthesizer(Model, epsilon=8, settings=BRIEF_SETTINGS["dpsgd"])
    assert synthesizer.fit(FRAME, schema=SCHEMA).receipt.stages[-1].name == "noisy gradients"


def test_rounding_at_a_kink_is_not_taken_for_mixing():
    class Kinked(nn.Module):
        """Rounds by the size of its batch so coarsely that one try in ten would refuse it."""

        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(6, 256)

        def forward(self, rows, draws):
            return (self.layer(rows) + 4e-6 * len(rows)).abs().mean(dim=1)

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        for _ in range(50):
            probe(Kinked(), (3, 3))
