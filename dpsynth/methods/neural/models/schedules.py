"""How diffusion models add noise, and how they take it away again.

At time t, from 0 to 1, a clean x has become signal·x + noise·z. Everything here is in those terms,
so that any schedule runs with any sampler.
"""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor

Schedule = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From times to their signal and noise."""
Denoiser = Callable[[Tensor, Tensor], Tensor]
"""From noisy points and a time for each, to the clean points that they most likely were."""

FIRST_TIME = 1e-3
TIME_FEATURES = 8


def variance_preserving(times: Tensor) -> tuple[Tensor, Tensor]:
    """The VP-SDE with β(t) = 0.1 + 19.9t."""
    log_signal = -4.975 * times**2 - 0.05 * times
    return log_signal.exp(), (-torch.expm1(2 * log_signal)).sqrt()


def cosine(times: Tensor) -> tuple[Tensor, Tensor]:
    angle = (times * 0.99 + 0.008) / 1.008 * (math.pi / 2)
    return angle.cos(), angle.sin()


def variance_exploding(times: Tensor) -> tuple[Tensor, Tensor]:
    """The VE-SDE with σ from 0.01 to 10."""
    return torch.ones_like(times), 0.01 * 1000**times


def time_features(times: Tensor) -> Tensor:
    angles = times[..., None] * (math.pi * torch.arange(1, TIME_FEATURES // 2 + 1))
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


def own_generator(noise: Tensor) -> torch.Generator:
    """For a sampler's further draws, so that its output is still a function of its first noise."""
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
