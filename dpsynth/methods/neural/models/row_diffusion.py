"""TabDDPM and STaSy: diffusion on the encoded row itself."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from dpsynth.methods.neural.models.diffusion import (
    TimeEmbedded,
    TimeGated,
    cosine,
    own_generator,
    probability_flow,
    variance_exploding,
)
from dpsynth.methods.neural.models.generator import RowModel, sobol_noise
from dpsynth.methods.neural.models.layers import (
    RARITY_FLOOR,
    SCALAR,
    Blocks,
    Layout,
    draw_bins,
    register_constants,
)

# Set by hand on the adult and credit tables.
_HIDDEN, _INPUT_SCALE = 32, 0.3
_MATCHING_STEPS, _MATCHING_ROWS = 8, 4096
_NOISE_DRAWS = 2  # averaged before clipping, which lowers the variance and costs no budget
_EARLIEST, _LATEST = 0.35, 0.85  # outside these times, STaSy's flags are plain or wholly hidden
_EASY, _HARD = 0.8, 0.95  # the quantiles of the loss at which its self-paced thresholds start
_ALL_ROWS_BY = 0.3  # the share of training after which every row counts in full
_NO_THRESHOLDS = (1e6, 2e6)


class RowDiffusion(RowModel):
    """A model whose denoiser gives each column's probability of having been in each bin.

    What a column's own noisy value says of that is known exactly, from the noisy shares. The
    network adds only what the other columns say, so no budget goes on learning to denoise.
    """

    learning_rate = 0.02
    matches_moments = False
    network_class: type[nn.Module]
    sampling_steps: int
    shares: Tensor
    scales: Tensor

    def __init__(self, layout: Layout, draws_each: int) -> None:
        super().__init__(layout)
        self.noise_size, self.draws = draws_each, _NOISE_DRAWS * (1 + draws_each)
        scales = _INPUT_SCALE / np.sqrt(layout.shares + RARITY_FLOOR)
        register_constants(self, shares=layout.shares, scales=scales)
        self.network = self.network_class(layout.bins, _HIDDEN, layout.bins)

    def evidence(self, rows: Tensor, times: Tensor, draws: Tensor) -> Tensor:
        """Add noise to the rows, and give each bin's log-likelihood of what came out."""
        raise NotImplementedError

    def denoised(self, evidence: Tensor, times: Tensor) -> Tensor:
        """The logits of the clean bins, from each column's own `evidence` and the others'."""
        evidence = self._less_largest(evidence)
        alone = (self.probabilities(evidence) - self.shares) * self.scales
        logits: Tensor = evidence + self.network(alone, times)
        return logits

    def _less_largest(self, logits: Tensor) -> Tensor:
        """Less each column's largest, since sharp evidence would pass the softmax's limits."""
        # With the bins first, each maximum runs along whole rows of memory.
        columns = logits.movedim(-1, 0).contiguous().split(list(self.layout.widths))
        return logits - self.membership.times_transposed(
            torch.stack([c.amax(0) for c in columns], dim=-1)
        )

    def losses(self, rows: Tensor, draws: Tensor) -> Tensor:
        each, rows = draws.unflatten(1, (_NOISE_DRAWS, -1)), rows[:, None]
        # One time from each part of the schedule.
        times = (torch.special.ndtr(each[..., 0]) + torch.arange(_NOISE_DRAWS)) / _NOISE_DRAWS
        times = self.training_times(times)
        logits = self.denoised(self.evidence(rows, times, each[..., 1:]), times)
        return self.surprise(logits, rows).mean(dim=1)

    @torch.no_grad()
    def match_shares(self, random: np.random.Generator) -> None:
        """The offsets act at every step of sampling, so each shift needs rows drawn afresh."""
        noise = sobol_noise(self.noise_size, random)
        for step in range(_MATCHING_STEPS):
            probabilities = self(noise(_MATCHING_ROWS))
            shift = self.shift_toward_shares(probabilities)
            # A shift drags related columns along, so whole ones would overshoot and diverge.
            # Newton's step allows for that. Take half, and ever less, so that scatter averages out.
            slope, curvature = (
                shift @ (self.shares - probabilities.mean(dim=0)),
                (probabilities @ shift).var(),
            )
            self.offset += shift * (slope / (curvature + 1e-12)).clamp(0, 1) / 2 / (1 + step / 3)

    def training_times(self, spots: Tensor) -> Tensor:
        """Map 0 to 1 onto the times at which columns have something to tell one another."""
        return spots


def gaussian_evidence(points: Tensor, signal: Tensor, noise: Tensor, vectors: Blocks) -> Tensor:
    """Each bin's log-likelihood of points that were `signal` times its vector, plus `noise`."""
    gain = signal / noise**2
    return vectors.times_transposed(gain * points).addcmul_(
        gain * signal, vectors.squared_lengths, value=-0.5
    )


class TabDdpm(RowDiffusion):
    """TabDDPM (Kotelnikov, Baranchuk, Rubachev and Babenko, 2023).

    Gaussian diffusion on quantile-normalised numbers, and multinomial diffusion on the flags.
    """

    trainers = ("dpsgd",)
    encoding = "quantile"
    network_class = TimeEmbedded
    sampling_steps = 24
    uniform: Tensor

    def __init__(self, layout: Layout) -> None:
        is_scalar = layout.kinds == SCALAR
        _, column = np.unique(layout.column_of_place[~is_scalar], return_inverse=True)
        self._counts = [int(is_scalar.sum()), len(np.bincount(column))]
        super().__init__(layout, sum(self._counts))
        self.scalars = Blocks(layout.vectors[:, is_scalar])
        self.flags = Blocks(layout.vectors[:, ~is_scalar])
        self.flag_columns = Blocks.membership(np.bincount(column))
        register_constants(self, uniform=1 / np.bincount(column)[column])

    def evidence(self, rows: Tensor, times: Tensor, draws: Tensor) -> Tensor:
        signal, noise = cosine(times[..., None])
        jitter, picks = draws.split(self._counts, dim=-1)
        numbers = signal * self.scalars.times(rows) + noise * jitter
        probabilities = self._noised(self.flags.times(rows), signal**2)
        return self._evidence(numbers, draw_bins(probabilities, torch.special.ndtr(picks)), times)

    def _noised(self, flags: Tensor, kept: Tensor) -> Tensor:
        """The distribution of flags that stay with probability `kept`, or are drawn uniformly."""
        return kept * flags + (1 - kept) * self.uniform

    def _evidence(self, numbers: Tensor, flags: Tensor, times: Tensor) -> Tensor:
        signal, noise = cosine(times[..., None])
        of_flags = self.flags.times_transposed(self._noised(flags, signal**2).log())
        return gaussian_evidence(numbers, signal, noise, self.scalars) + of_flags

    @torch.no_grad()
    def logits(self, noise: Tensor) -> Tensor:
        """Ancestral sampling: guess the clean row, and draw the step before given it and this."""
        random, times = own_generator(noise), torch.linspace(1, 0, self.sampling_steps + 1)[:-1]
        numbers, picks = noise.split(self._counts, dim=1)
        flags = draw_bins(self.uniform.expand(len(noise), -1), torch.special.ndtr(picks))

        def logits_at(time: Tensor) -> Tensor:
            return self.denoised(self._evidence(numbers, flags, time), time.expand(len(noise)))

        for time, earlier in pairwise(times):
            spots = torch.rand(len(noise), self.membership.columns, generator=random)
            clean = draw_bins(self.probabilities(logits_at(time)), spots)
            (signal, spread), (signal_before, spread_before) = cosine(time), cosine(earlier)
            kept = (signal / signal_before) ** 2
            mean = (
                signal_before * (1 - kept) * self.scalars.times(clean)
                + kept.sqrt() * spread_before**2 * numbers
            )
            jitter = torch.randn(numbers.shape, generator=random)
            numbers = mean / spread**2 + (1 - kept).sqrt() * spread_before / spread * jitter
            odds = self._noised(self.flags.times(clean), signal_before**2)
            odds *= self._noised(flags, kept)
            probabilities = odds / self.flag_columns.times_transposed(self.flag_columns.times(odds))
            flags = draw_bins(probabilities, torch.rand(picks.shape, generator=random))
        return logits_at(times[-1])


class Stasy(RowDiffusion):
    """STaSy (Kim, Lee and Park, 2023).

    A VE-SDE on min-max scalars and one-hots, self-paced, and sampled by the probability flow.
    """

    trainers = ("dpsgd",)
    encoding = "min-max"
    network_class = TimeGated
    sampling_steps = 20
    thresholds: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout, layout.size)
        self.vectors = Blocks(layout.vectors)
        self.register_buffer("thresholds", torch.tensor(_NO_THRESHOLDS))

    def training_times(self, spots: Tensor) -> Tensor:
        return _EARLIEST + (_LATEST - _EARLIEST) * spots

    def evidence(self, rows: Tensor, times: Tensor, draws: Tensor) -> Tensor:
        signal, noise = variance_exploding(times[..., None])
        points = self.vectors.times(rows) + noise * draws
        return gaussian_evidence(points, signal, noise, self.vectors)

    def losses(self, rows: Tensor, draws: Tensor) -> Tensor:
        """Self-paced: a row's weight falls from 1 to 0 between two thresholds on its loss."""
        losses, (easy, hard) = super().losses(rows, draws), self.thresholds
        paced: Tensor = losses * ((hard - losses.detach()) / (hard - easy)).clamp(0, 1)
        return paced

    @torch.no_grad()
    def pace(self, generated: Tensor, progress: float) -> None:
        if progress >= _ALL_ROWS_BY:
            self.thresholds.copy_(torch.tensor(_NO_THRESHOLDS))
            return
        losses = super().losses(generated, torch.randn(len(generated), self.draws))
        levels = torch.tensor([_EASY, _HARD]).lerp(torch.ones(2), progress / _ALL_ROWS_BY)
        self.thresholds.copy_(losses.quantile(levels) + torch.tensor([0, 1e-3]))

    @torch.no_grad()
    def logits(self, noise: Tensor) -> Tensor:
        def logits_at(points: Tensor, times: Tensor) -> Tensor:
            evidence = gaussian_evidence(points, *variance_exploding(times[:, None]), self.vectors)
            return self.denoised(evidence, times.clamp(_EARLIEST, _LATEST))

        def denoise(points: Tensor, times: Tensor) -> Tensor:
            return self.vectors.times(self.probabilities(logits_at(points, times)))

        times = torch.cat(
            [torch.ones(1), self.training_times(torch.linspace(1, 0, self.sampling_steps))]
        )
        start = self.vectors.times(self.shares) + variance_exploding(times[0])[1] * noise
        points = probability_flow(denoise, variance_exploding, start, times)
        return logits_at(points, times[-1].expand(len(points)))
