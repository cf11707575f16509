"""The diffusion models' mathematics, against cases that have an exact answer. All are seeded."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.integrate import quad

import dpsynth
from dpsynth import InputError, Layout, Synthesizer
from dpsynth.methods.neural.encodings import lay_out
from dpsynth.methods.neural.models import diffusion
from dpsynth.methods.neural.models.diffusion import (
    SAMPLERS,
    AutoDiff,
    LatentScore,
    TimeEmbedded,
    TimeGated,
    cosine,
    variance_exploding,
    variance_preserving,
)
from dpsynth.methods.neural.models.layers import SCALAR
from dpsynth.methods.neural.models.row_diffusion import RowDiffusion, Stasy
from dpsynth.private.gradients import one_hot
from tests.encoding.fits import fit, task_of
from tests.guarantee.methods import BRIEF_SETTINGS, NETWORKS, shorten

POINTS = 20_000
CHANCE = 0.02  # so many draws stray further from their distribution once in four million tries
WEIGHTS, MEANS, SPREADS = torch.tensor([[0.3, 0.7], [-1.4, 0.6], [0.3, 0.5]])


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def exact_denoiser(schedule):
    def denoise(points, times):
        signal, noise = schedule(times[:, None])
        variances, offsets = (signal * SPREADS) ** 2 + noise**2, points - signal * MEANS
        belonging = (WEIGHTS.log() - offsets**2 / variances / 2 - variances.log() / 2).softmax(1)
        cleaned = MEANS + signal * SPREADS**2 / variances * offsets
        return (belonging * cleaned).sum(dim=1, keepdim=True)

    return denoise


def distance(points):
    """Kolmogorov's, from the mixture."""
    below = torch.special.ndtr((points.sort(dim=0).values - MEANS) / SPREADS) @ WEIGHTS
    return (below - torch.linspace(0, 1, len(points))).abs().max()


def normal_quantiles():
    return torch.special.ndtri((torch.arange(POINTS)[:, None] + 0.5) / POINTS)


@pytest.mark.parametrize("schedule", [variance_preserving, variance_exploding, cosine])
def test_the_flow_gives_the_distribution_under_any_schedule(schedule):
    times = torch.linspace(1, diffusion.FIRST_TIME, 41)
    signal, noise = schedule(times[0])
    start = signal * (WEIGHTS @ MEANS) + (signal**2 + noise**2).sqrt() * normal_quantiles()
    points = diffusion.probability_flow(exact_denoiser(schedule), schedule, start, times)
    assert distance(points) < 0.006


def test_euler_maruyama_gives_the_distribution():
    denoise = exact_denoiser(variance_preserving)
    assert distance(diffusion.euler_maruyama(denoise, torch.randn(POINTS, 1), 200)) < CHANCE + 0.005


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_an_untrained_score_gives_a_standard_normal_in_the_steps_that_autodiff_takes(sampler):
    """The decoder is trained on one sampler's latents, and may be given the other's."""
    latents = LatentScore(TimeGated(1, 2, 1)).sample(normal_quantiles(), sampler)
    assert latents.mean() == pytest.approx(0, abs=0.04)
    assert latents.std() == pytest.approx(1, abs=0.035)


@pytest.mark.parametrize("time", [0.001, 0.1, 0.5, 1.0])
def test_the_vp_schedule_solves_the_papers_sde(time):
    squared_signal = np.exp(-quad(lambda t: 0.1 + 19.9 * t, 0, time)[0])
    found = torch.stack(variance_preserving(torch.tensor(time))).numpy()
    assert found == pytest.approx(np.sqrt([squared_signal, 1 - squared_signal]), rel=1e-5)


def test_the_ve_schedule_has_stasys_range():
    _, noises = variance_exploding(torch.tensor([0.0, 1.0]))
    assert noises.tolist() == pytest.approx([0.01, 10])


@cache
def table():
    """Rare labels, a spike, gaps and a long tail."""
    random, rows = np.random.default_rng(0), 4000
    spiky = random.choice([0, np.nan, 1], rows, p=[0.3, 0.1, 0.6]) * random.lognormal(5, 1, rows)
    cells = {
        "kind": random.choice(list("abcd"), rows, p=[0.8, 0.14, 0.05, 0.01]),
        "flag": random.random(rows) < 0.1,
        "cost": spiky.round(),
        "age": random.normal(50, 8, rows).round(1),
    }
    return pd.DataFrame(cells)


@cache
def task():
    return task_of(table())


def build(method):
    kind = NETWORKS[method]
    return kind(lay_out(task(), kind.encoding))


@pytest.mark.parametrize("method", ["tabddpm", "stasy"])
def test_an_untrained_model_gives_the_shares(method):
    """Its denoiser is then exact for independent columns, so any error is the sampler's."""
    model = build(method)
    shares = model.layout.shares
    assert SCALAR in model.layout.kinds
    probabilities = model(torch.randn(POINTS, model.noise_size)).numpy()
    scatter = np.sqrt(shares * (1 - shares) / POINTS)
    assert (np.abs(probabilities.mean(axis=0) - shares) < 6 * scatter).all()
    # A sampler that did nothing would give the shares too, but in every row.
    assert (probabilities**2).sum(axis=1).mean() > 0.5 * len(model.layout.widths)


class Twins(torch.nn.Module):
    """The exact network for two columns that are always equal."""

    def __init__(self, model):
        super().__init__()
        self._scales, self._shares = model.scales, model.shares

    def forward(self, alone, times):
        likelihoods = (alone / self._scales + self._shares).clamp(min=1e-6) / self._shares
        return likelihoods.log().roll(len(self._shares) // 2, dims=-1)


@pytest.mark.parametrize("method", ["tabddpm", "stasy"])
def test_an_exact_network_gives_columns_that_agree(method):
    shares = np.array([0.7, 0.2, 0.1])
    model = NETWORKS[method](Layout.one_hot([3, 3], np.tile(shares, 2)))
    model.network = Twins(model)
    first, second = model(torch.randn(POINTS, model.noise_size)).chunk(2, dim=1)
    assert (first.T @ second / POINTS).numpy() == pytest.approx(np.diag(shares), abs=CHANCE + 0.01)


def rows_and_draws(model, count=4000):
    widths = model.layout.widths
    codes = np.random.default_rng(0).integers(widths, size=(count, len(widths)))
    return one_hot(codes, widths), torch.randn(count, model.draws)


def test_self_paced_weights_fall_from_one_to_zero_and_carry_no_gradient():
    model = build("stasy")
    rows, draws = rows_and_draws(model)
    plain = RowDiffusion.losses(model, rows, draws)
    easy, hard = thresholds = plain.detach().quantile(torch.tensor([0.3, 0.7]))
    model.thresholds.copy_(thresholds)
    paced = model.losses(rows, draws)
    weights = torch.tensor(np.interp(plain.detach(), [easy, hard], [1, 0])).float()
    torch.testing.assert_close(paced, weights * plain, atol=1e-4, rtol=1e-4)
    ours, wanted = (
        torch.autograd.grad(losses.mean(), model.network.last.weight)
        for losses in (paced, weights * plain)
    )
    torch.testing.assert_close(ours, wanted)


@pytest.mark.parametrize(
    ("progress", "in_full", "left_out"), [(0, 0.8, 0.05), (0.15, 0.9, 0.025), (0.3, 1, 0)]
)
def test_the_pace_takes_in_more_rows_as_training_goes_on(progress, in_full, left_out):
    model = build("stasy")
    rows, draws = rows_and_draws(model, POINTS)
    model.pace(rows, 0.0)
    model.pace(rows, progress)
    weights = model.losses(rows, draws) / RowDiffusion.losses(model, rows, draws)
    assert (weights == 1).float().mean() == pytest.approx(in_full, abs=0.025)
    assert (weights == 0).float().mean() == pytest.approx(left_out, abs=0.015)


def test_training_sets_the_pace(monkeypatch):
    shorten(monkeypatch)
    seen = []
    monkeypatch.setattr(Stasy, "pace", lambda model, rows, progress: seen.append(progress))
    settings = {"steps": 40, "batch_size": 16}
    fit(table(), method={"method": "stasy", "warm_start": 0, "settings": settings})
    assert seen == [0, 0.5]


@pytest.mark.parametrize(
    ("variant", "sampler"), [("stasy", "euler-maruyama"), ("tab", "flow"), ("med", "flow")]
)
def test_autodiffs_choices_are_used_and_survive_saving(variant, sampler, monkeypatch, tmp_path):
    shorten(monkeypatch)
    settings = BRIEF_SETTINGS["pate"] | {"variant": variant, "sampler": sampler}
    fit(table(), method={"method": "autodiff", "settings": settings}).save(tmp_path / "model")
    loaded, used, sample = dpsynth.load(tmp_path / "model"), set(), LatentScore.sample
    monkeypatch.setattr(LatentScore, "sample", lambda *given: used.add(given[2]) or sample(*given))
    loaded.sample(10)
    network = loaded._model.sampler
    assert (network.variant, used) == (variant, {sampler})
    assert isinstance(network.score.network, TimeEmbedded) == (variant == "tab")
    assert network.encoding == ("quantile" if variant == "tab" else "spikes")
    assert (AutoDiff.variant, AutoDiff.sampler) == ("stasy", "flow")


@pytest.mark.parametrize(
    ("method", "options", "words"),
    [
        ("autodiff", {"settings": {"variant": "big"}}, "stasy or tab or med, not 'big'"),
        ("autodiff", {"settings": {"sampler": 1}}, "flow or euler-maruyama, not '1'"),
        ("autodiff", {"settings": {"samplers": "flow"}}, "It has: .*variant, sampler"),
        ("tabddpm", {"settings": {"variant": "tab"}}, "no setting 'variant'"),
        ("tabddpm", {"privacy": "pate"}, "only under dpsgd"),
        ("stasy", {"privacy": "pate"}, "only under dpsgd"),
    ],
)
def test_a_bad_choice_is_refused_before_the_charge(method, options, words, ledger_path):
    with pytest.raises(InputError, match=words):
        Synthesizer(method, epsilon=1, **options).fit(table())
    assert not ledger_path.exists()


class Unanimous(Stasy):
    """Every column repeats one biased coin, which all their offsets move together."""

    def logits(self, noise):
        logit = (self.offset[1::2] - self.offset[::2]).sum() + 1
        heads = torch.special.ndtr(noise[:, :1]) < logit.sigmoid()
        return 10.0 * torch.cat([~heads, heads], dim=1).repeat(1, len(self.layout.widths))


def test_matching_the_shares_settles_when_columns_move_together():
    model, random = Unanimous(Layout.one_hot([2] * 20)), np.random.default_rng(0)
    model.match_shares(random)
    assert model.mixture(random).probabilities[0].mean(axis=0) == pytest.approx(0.5, abs=0.05)
