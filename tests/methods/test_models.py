"""Each model has what distinguishes it in its paper."""

import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from dpsynth.methods.neural.descent import Descent
from dpsynth.methods.neural.encodings import lay_out
from dpsynth.methods.neural.models.generator import LossOf, sobol_noise
from dpsynth.methods.neural.models.layers import LABEL, MODE
from dpsynth.private.gradients import one_hot
from tests.encoding.fits import task_of
from tests.guarantee.methods import NETWORKS

ROWS, RARE = 4000, 0.03
CONDITIONAL = ["ctgan", "ctabgan", "ctabgan-plus"]
SQUARE = ["ctabgan", "ctabgan-plus", "tablegan"]


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


@cache
def task(target=None):
    random = np.random.default_rng(0)
    cells = {
        "kind": np.where(np.arange(ROWS) < RARE * ROWS, "rare", "usual"),
        "size": (random.choice([20, 80], ROWS) + random.normal(0, 3, ROWS)).round(1),
        "age": random.normal(50, 8, ROWS).round(1),
    }
    return task_of(pd.DataFrame(cells), target=target)


def build(method, target=None):
    kind = NETWORKS[method]
    return kind(lay_out(task(target), kind.encoding))


def noise(model, count=2048):
    return sobol_noise(model.noise_size, np.random.default_rng(0))(count)


def random_codes(count=512):
    return np.random.default_rng(0).integers(task().widths, size=(count, 3))


def as_rows(codes):
    return one_hot(codes, task().widths)


def has(module, *kinds):
    return any(isinstance(layer, kinds) for layer in module.modules())


@pytest.mark.parametrize("method", CONDITIONAL)
def test_rare_conditions_are_common_in_training_alone(method):
    model = build(method)
    rare, batch = model.layout.shares[:2].argmin(), model.batch(noise(model))
    with torch.no_grad():
        assert batch.probabilities[:, rare].mean() > 4 * RARE
        assert batch.weights @ batch.probabilities[:, rare] == pytest.approx(RARE, abs=0.015)
        assert model(noise(model))[:, rare].mean() == pytest.approx(RARE, abs=0.015)


@pytest.mark.parametrize("method", CONDITIONAL)
def test_a_condition_is_met_and_a_miss_is_penalised(method):
    model = build(method)
    batch = model.batch(noise(model))
    assert (model.conditions.flags.times(batch.probabilities) * batch.context).sum(
        dim=1
    ).mean() > 0.9
    deaf = copy.deepcopy(model)
    deaf.probabilities = lambda logits: model.probabilities(0 * logits)
    assert deaf.batch(noise(model)).penalty > 5 * batch.penalty > 0


@pytest.mark.parametrize("method", CONDITIONAL)
def test_a_real_row_brings_a_condition_that_it_meets(method):
    model, rows = build(method), as_rows(random_codes())
    critic, kinds = model.critic(), [LABEL] if method == "ctgan" else [LABEL, MODE]
    context = critic.context_of(rows, torch.randn(len(rows), critic.draws))
    assert (context.sum(dim=1) == 1).all()
    assert (context <= model.conditions.flags.times(rows)).all()
    assert context.any(dim=0).sum() == np.isin(model.layout.kinds, kinds).sum()


@pytest.mark.parametrize("method", ["ctgan", *SQUARE, "medgan"])
def test_the_networks_and_losses_are_the_papers(method):
    model = build(method, "kind")
    critic = model.critic()
    assert has(model, nn.ConvTranspose2d, nn.Conv2d) == has(critic, nn.Conv2d) == (method in SQUARE)
    assert has(critic, nn.LayerNorm) == (method == "ctabgan-plus")
    assert critic.wasserstein == (method in ("ctgan", "ctabgan-plus"))
    assert (model.predictor() is not None) == (method in SQUARE)
    assert build(method).predictor() is None


@pytest.mark.parametrize("method", SQUARE)
def test_the_information_loss_sees_what_differs_when_the_head_is_zero(method):
    model, codes = build(method), random_codes()
    critic, real, fake = model.critic(), as_rows(codes), as_rows(codes * [1, 1, 0])
    critic.requires_grad_(False).gaps.requires_grad_(True)
    nn.init.zeros_(critic.head.weight)
    nn.init.zeros_(critic.gaps.weight)
    context = critic.context_of(real, torch.zeros(len(real), 1) - 3)

    def loss(fake):
        return (critic.losses(real, context, True) + critic.losses(fake, context, False)).mean()

    descent = Descent(critic, 0.1)
    assert descent.gradient(loss(real)).norm() < 1e-3 * descent.gradient(loss(fake)).norm()
    descent.run(lambda: loss(fake), 5)
    assert (
        critic.generator_losses(fake, context).mean()
        > critic.generator_losses(real, context).mean()
    )


def test_the_gradient_penalty_grows_with_the_critics_slope():
    critic, rows = build("ctgan").critic(), as_rows(random_codes())
    context, penalties = critic.context_of(rows, torch.zeros(len(rows), 1)), []
    for factor in (100, 10, 0):
        critic.head.weight.data *= factor
        penalties.append(critic.gradient_penalty(rows, context).item())
    assert penalties[1] > 50 * penalties[0] > penalties[2] == 0


@pytest.mark.parametrize(("target", "at"), [("kind", 0), ("age", 2)])
def test_the_predictor_learns_the_target_from_the_other_columns_alone(target, at):
    unrelated, widths = random_codes(), task().widths
    related = unrelated.copy()
    related[:, at] = unrelated[:, 1] * widths[at] // widths[1]

    def taught(codes):
        predictor, rows = build("ctabgan", target).predictor(), as_rows(codes)
        Descent(predictor, 0.05).run(lambda: predictor(rows, rows[:, :0]).mean(), 80, decay=True)
        return predictor, predictor(rows, rows[:, :0]).mean()

    predictor, loss = taught(related)
    assert loss < 0.3 * taught(unrelated)[1]
    even = torch.full((len(related),), 1 / len(related))
    agreeing, not_agreeing = (
        predictor.disagreement(as_rows(c), even) for c in (related, unrelated)
    )
    assert agreeing < 0.1 * not_agreeing


def test_medgans_critic_sees_the_mean_of_a_generated_batch():
    model = build("medgan")
    given, critic = noise(model, 8), model.critic()
    varied, collapsed = model.batch(given), model.batch(given[:1].expand_as(given))
    assert (varied.context == varied.context[0]).all()
    first, second = (
        critic.generator_losses(varied.probabilities, b.context) for b in (varied, collapsed)
    )
    assert (first != second).all()


def test_medgan_generates_through_the_decoder_that_was_pretrained():
    model, rows = build("medgan"), as_rows(random_codes())
    coder, before = model.autoencoder(), model(noise(model)).detach()
    start = coder(rows, rows[:, :0]).mean().item()
    Descent(coder, 0.05).run(lambda: coder(rows, rows[:, :0]).mean(), 40)
    assert coder(rows, rows[:, :0]).mean() < 0.2 * start
    assert (model(noise(model)) - before).abs().max() > 0.2


def test_tvaes_prior_gives_what_its_encoder_was_shown():
    """Without the divergence, latents would lie where the prior's noise never goes."""
    model, codes, widths = build("tvae"), random_codes(), task().widths
    codes[:, 0] = codes[:, 1] < widths[1] // 2
    loss, rows = LossOf(model), as_rows(codes)
    descent = Descent(loss, model.learning_rate)
    descent.run(lambda: loss(rows, torch.randn(len(rows), loss.draws)).mean(), 200, decay=True)
    kind, size, _ = model.mixture(np.random.default_rng(0)).sample(2000, np.random.default_rng(0)).T
    assert (kind == (size < widths[1] // 2)).mean() > 0.75
