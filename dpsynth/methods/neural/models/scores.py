"""The networks inside diffusion models, and a score model of latents that any of them can serve."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from dpsynth.methods.neural.models.schedules import (
    FIRST_TIME,
    TIME_FEATURES,
    euler_maruyama,
    probability_flow,
    time_features,
    variance_preserving,
)

_LAST_USEFUL_TIME = 0.6  # past this a latent is all but pure noise
_FLOW_TIMES = torch.linspace(_LAST_USEFUL_TIME**0.75, FIRST_TIME**0.75, 7) ** (1 / 0.75)
_EULER_STEPS = 100
SAMPLERS = ("flow", "euler-maruyama")


class TimeEmbedded(nn.Module):
    """TabDDPM's network: an embedding of the time is added to the first layer."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs + TIME_FEATURES, hidden)
        self.last = _silent(2 * hidden, outputs)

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
        self.last = _silent(2 * hidden, outputs)

    def forward(self, given: Tensor, times: Tensor) -> Tensor:
        gate, shift = self.gate(time_features(times)).chunk(2, dim=-1)
        hidden = self.first(given) * 2 * gate.sigmoid() + shift
        output: Tensor = self.last(torch.cat([hidden, silu(hidden)], dim=-1) / 2)
        return output


def _silent(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.zeros_(layer.weight)
    return layer


class LatentScore(nn.Module):
    """A VP-SDE's score. Its network corrects a standard normal's, so noise in it does little harm.

    The network takes noisy latents, their times and any context.
    """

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
        def denoise(points: Tensor, times: Tensor) -> Tensor:
            signal, spread = variance_preserving(times[..., None])
            learnt = times[..., None] <= _LAST_USEFUL_TIME + FIRST_TIME
            clean: Tensor = signal * points - spread * learnt * self.network(
                points, times, *context
            )
            return clean

        if sampler == "flow":
            return probability_flow(
                denoise, variance_preserving, noise, _FLOW_TIMES.to(noise.device)
            )
        return euler_maruyama(denoise, noise, _EULER_STEPS)
