"""Diffusion's schedules, samplers and networks, and AutoDiff, which puts them to work on latents.

At time t, from 0 to 1, a clean x has become signal·x + noise·z. Everything here is in those terms,
so that any schedule runs with any sampler.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from dpsynth.methods.neural.models.autoencoders import Autoencoder
from dpsynth.methods.neural.models.generator import RowModel
from dpsynth.methods.neural.models.layers import Layout

SAMPLERS = ("flow", "euler-maruyama")
# Set by hand on the adult and credit tables.
FIRST_TIME = 1e-3
TIME_FEATURES = 8
_LAST_USEFUL_TIME = 0.6  # past this a latent is all but pure noise
_FLOW_TIMES = torch.linspace(_LAST_USEFUL_TIME**0.75, FIRST_TIME**0.75, 7) ** (1 / 0.75)
_LATENT, _HIDDEN = 8, 32
_NOISE_DRAWS = 4  # averaged before clipping, which lowers the variance and costs no budget

Schedule = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From times to their signal and noise."""
Denoiser = Callable[[Tensor, Tensor], Tensor]
"""From noisy points and a time for each, to the clean points that they most likely were."""


def variance_preserving(times: Tensor) -> tuple[Tensor, Tensor]:
    """The VP-SDE with β(t) = 0.1 + 19.9t."""
    log_signal = -4.975 * times**2 - 0.05 * times
    return log_signal.exp(), (-torch.expm1(2 * log_signal)).sqrt()


def cosine(times: Tensor) -> tuple[Tensor, Tensor]:
    """TabDDPM's cosine schedule."""
    angle = (times * 0.99 + 0.008) / 1.008 * (math.pi / 2)
    return angle.cos(), angle.sin()


def variance_exploding(times: Tensor) -> tuple[Tensor, Tensor]:
    """The VE-SDE with σ from 0.01 to 10."""
    return torch.ones_like(times), 0.01 * 1000**times


def time_features(times: Tensor) -> Tensor:
    """`TIME_FEATURES` sines and cosines of each time."""
    angles = times[..., None] * (math.pi * torch.arange(1, TIME_FEATURES // 2 + 1))
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


def own_generator(noise: Tensor) -> torch.Generator:
    """A generator seeded by `noise`, so that a sampler's output is a function of that alone."""
    return torch.Generator(noise.device).manual_seed(int(noise.flatten()[0].abs() * 2**40))


def probability_flow(
    denoise: Denoiser, schedule: Schedule, points: Tensor, times: Tensor
) -> Tensor:
    """Follows the flow down through `times`, with a second-order step (DPM-Solver++ 2M)."""
    signals, noises = schedule(times)
    strides = (signals / noises).log().diff()
    before = None
    for at, stride in enumerate(strides):
        clean = aim = denoise(points, times[at].expand(points.shape[:-1]))
        if before is not None:
            # Strides grow without limit near time 0, where following the trend would overshoot.
            aim = clean + (clean - before) * (stride / strides[at - 1]).clamp(max=1) / 2
        shrink = noises[at + 1] / noises[at]
        points, before = shrink * points + (signals[at + 1] - shrink * signals[at]) * aim, clean
    return points


def euler_maruyama(denoise: Denoiser, points: Tensor, steps: int) -> Tensor:
    """Integrates the VP-SDE backward, as AutoDiff does."""
    random = own_generator(points)
    for time, later in pairwise(torch.linspace(1, FIRST_TIME, steps + 1)):
        signal, noise = variance_preserving(time)
        score = (signal * denoise(points, time.expand(points.shape[:-1])) - points) / noise**2
        rate = (0.1 + 19.9 * time) * (time - later)
        jitter = torch.randn(points.shape, generator=random)
        points = points + rate * (points / 2 + score) + rate.sqrt() * jitter
    return points


class TimeEmbedded(nn.Module):
    """TabDDPM's network: an embedding of the time is added to the first layer."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs + TIME_FEATURES, hidden)
        self.last = _zeroed(2 * hidden, outputs)

    def forward(self, given: Tensor, times: Tensor) -> Tensor:
        hidden = self.first(torch.cat([given, time_features(times)], dim=-1))
        output: Tensor = self.last(torch.cat([hidden, silu(hidden)], dim=-1) / 2)
        return output


class TimeGated(nn.Module):
    """STaSy's network: the time opens a gate on each unit, and shifts it."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, hidden, bias=False)
        self.gate = nn.Linear(TIME_FEATURES, 2 * hidden)
        self.last = _zeroed(2 * hidden, outputs)

    def forward(self, given: Tensor, times: Tensor) -> Tensor:
        gate, shift = self.gate(time_features(times)).chunk(2, dim=-1)
        hidden = self.first(given) * 2 * gate.sigmoid() + shift
        output: Tensor = self.last(torch.cat([hidden, silu(hidden)], dim=-1) / 2)
        return output


def _zeroed(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.zeros_(layer.weight)
    return layer


class LatentScore(nn.Module):
    """A VP-SDE's score. Its network corrects a standard normal's, so noise in it does little harm.

    The network takes noisy latents, their times and any context.
    """

    euler_steps = 100
    """The steps of the Euler-Maruyama sampler."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def losses(
        self, latents: Tensor, normal_times: Tensor, jitter: Tensor, *context: Tensor
    ) -> Tensor:
        """The error in the velocity: the score's, weighted so that every time counts alike."""
        times = FIRST_TIME + _LAST_USEFUL_TIME * torch.special.ndtr(normal_times)
        signal, noise = variance_preserving(times[..., None])
        guess: Tensor = self.network(signal * latents + noise * jitter, times, *context)
        return (guess - (signal * jitter - noise * latents)).square().sum(dim=-1)

    @torch.no_grad()
    def sample(self, noise: Tensor, sampler: str, *context: Tensor) -> Tensor:
        """A latent for each row of standard normal noise, by one of the `SAMPLERS`."""

        def denoise(points: Tensor, times: Tensor) -> Tensor:
            signal, spread = variance_preserving(times[..., None])
            learnt = times[..., None] <= _LAST_USEFUL_TIME + FIRST_TIME
            velocity: Tensor = self.network(points, times, *context)
            return signal * points - spread * learnt * velocity

        if sampler == "flow":
            times = _FLOW_TIMES.to(noise.device)
            return probability_flow(denoise, variance_preserving, noise, times)
        return euler_maruyama(denoise, noise, self.euler_steps)


class AutoDiff(RowModel):
    """AutoDiff (Suh, Lin, Hsieh, Honarkhah and Cheng, 2023): diffusion on an encoder's latents.

    The variant `stasy` scales by min-max and gates by time. `tab` has quantiles and TabDDPM's
    network. `med` is `stasy` with a squared error on labels too. All give repeated values their own
    code.
    """

    trainers = ("pate", "dpsgd")
    choices: ClassVar = {"variant": ("stasy", "tab", "med"), "sampler": SAMPLERS}
    variant, sampler, encoding = "stasy", "flow", "spikes"
    noise_size = _LATENT
    draws = _LATENT + _NOISE_DRAWS * (1 + _LATENT)
    learning_rate = 0.02

    def __init_subclass__(cls) -> None:
        cls.encoding = "quantile" if cls.variant == "tab" else "spikes"

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.coder = Autoencoder(layout, _LATENT)
        network = TimeEmbedded if self.variant == "tab" else TimeGated
        self.score = LatentScore(network(_LATENT, _HIDDEN, _LATENT))

    def logits(self, noise: Tensor) -> Tensor:
        sampler = "flow" if self.training else self.sampler
        return self.coder.logits(self.score.sample(noise, sampler))

    def losses(self, rows: Tensor, draws: Tensor) -> Tensor:
        latents, divergence = self.coder.latents(rows, draws[:, :_LATENT])
        logits = self.coder.logits(latents)
        if self.variant == "med":
            error = 2 * (self.probabilities(logits) - rows).square().sum(dim=1)
        else:
            error = self.surprise(logits, rows)
        each = draws[:, _LATENT:].unflatten(1, (_NOISE_DRAWS, -1))
        denoising = self.score.losses(latents.detach()[:, None], each[..., 0], each[..., 1:])
        return error + divergence + denoising.mean(dim=1)
