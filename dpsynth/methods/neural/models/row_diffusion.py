"""Diffusion on the encoded row itself, which TabDDPM and STaSy share."""

import numpy as np
import torch
from torch import Tensor, nn

from dpsynth.methods.neural.models.constants import Blocks, keep
from dpsynth.methods.neural.models.generator import RowModel, even_noise
from dpsynth.methods.neural.models.layers import RARITY_FLOOR
from dpsynth.methods.neural.models.layout import Layout

_HIDDEN = 32
_MATCHING_STEPS, _MATCHING_ROWS = 8, 4096
_NOISE_DRAWS = 2  # averaged before clipping, which lowers the variance and costs no budget
_INPUT_SCALE = 0.3


class RowDiffusion(RowModel):
    """Its denoiser gives each column's chances of having been in each bin.

    What a column's own noisy value says of that is known exactly, from the noisy shares. The
    network adds only what the other columns say, so no budget goes on learning to denoise.
    """

    learning_rate = 0.02
    matches_moments = False
    network_class: type[nn.Module]
    shares: Tensor
    scales: Tensor

    def __init__(self, layout: Layout, draws_each: int) -> None:
        super().__init__(layout)
        self.noise_size, self.draws = draws_each, _NOISE_DRAWS * (1 + draws_each)
        keep(
            self, shares=layout.shares, scales=_INPUT_SCALE / np.sqrt(layout.shares + RARITY_FLOOR)
        )
        self.network = self.network_class(layout.bins, _HIDDEN, layout.bins)

    def evidence(self, rows: Tensor, times: Tensor, draws: Tensor) -> Tensor:
        """Add noise to the rows, and give each bin's log-likelihood of what came out."""
        raise NotImplementedError

    def denoised(self, evidence: Tensor, times: Tensor) -> Tensor:
        evidence = self.levelled(evidence)
        alone = (self.chances(evidence) - self.shares) * self.scales
        logits: Tensor = evidence + self.network(alone, times)
        return logits

    def levelled(self, logits: Tensor) -> Tensor:
        """Less each column's largest, since sharp evidence would pass the softmax's limits."""
        # With the bins first, each maximum runs along whole rows of memory.
        columns = logits.movedim(-1, 0).contiguous().split(list(self.layout.widths))
        return logits - self.membership.back(torch.stack([c.amax(0) for c in columns], dim=-1))

    def losses(self, rows: Tensor, draws: Tensor) -> Tensor:
        each, rows = draws.unflatten(1, (_NOISE_DRAWS, -1)), rows[:, None]
        # One time from each part of the schedule.
        times = (torch.special.ndtr(each[..., 0]) + torch.arange(_NOISE_DRAWS)) / _NOISE_DRAWS
        times = self.useful(times)
        logits = self.denoised(self.evidence(rows, times, each[..., 1:]), times)
        return self.surprise(logits, rows).mean(dim=1)

    @torch.no_grad()
    def match_shares(self, random: np.random.Generator) -> None:
        """The offsets act at every step of sampling, so each shift needs rows drawn afresh."""
        noise = even_noise(self.noise_size, random)
        for step in range(_MATCHING_STEPS):
            chances = self(noise(_MATCHING_ROWS))
            shift = self.shift_toward_shares(chances)
            # A shift drags related columns along, so whole ones would overshoot and diverge.
            # Newton's step allows for that. Take half, and ever less, so that scatter averages out.
            slope, curvature = shift @ (self.shares - chances.mean(dim=0)), (chances @ shift).var()
            self.offset += shift * (slope / (curvature + 1e-12)).clamp(0, 1) / 2 / (1 + step / 3)

    def useful(self, spots: Tensor) -> Tensor:
        """The times at which columns have something to tell one another, from spots in 0 to 1."""
        return spots


def gaussian_evidence(points: Tensor, signal: Tensor, noise: Tensor, vectors: Blocks) -> Tensor:
    """Each bin's log-likelihood of points that were `signal` times its vector, plus `noise`."""
    gain = signal / noise**2
    return vectors.back(gain * points).addcmul_(gain * signal, vectors.squared_lengths, value=-0.5)
