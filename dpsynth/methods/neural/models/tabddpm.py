"""TabDDPM (Kotelnikov, Baranchuk, Rubachev and Babenko, 2023)."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from dpsynth.methods.neural.models.constants import Blocks, keep
from dpsynth.methods.neural.models.layers import draw_bins
from dpsynth.methods.neural.models.layout import SCALAR, Layout
from dpsynth.methods.neural.models.row_diffusion import RowDiffusion, gaussian_evidence
from dpsynth.methods.neural.models.schedules import cosine, own_generator
from dpsynth.methods.neural.models.scores import TimeEmbedded

_STEPS = 24


class TabDdpm(RowDiffusion):
    """Gaussian diffusion on quantile-normalised numbers, and multinomial diffusion on the flags."""

    trainers = ("dpsgd",)
    encoding = "quantile"
    network_class = TimeEmbedded
    uniform: Tensor

    def __init__(self, layout: Layout) -> None:
        is_scalar = layout.kinds == SCALAR
        _, column = np.unique(layout.column_of_place[~is_scalar], return_inverse=True)
        self._counts = [int(is_scalar.sum()), len(np.bincount(column))]
        super().__init__(layout, sum(self._counts))
        self.scalars = Blocks(layout.vectors[:, is_scalar])
        self.flags = Blocks(layout.vectors[:, ~is_scalar])
        self.flag_columns = Blocks.membership(np.bincount(column))
        keep(self, uniform=1 / np.bincount(column)[column])

    def evidence(self, rows: Tensor, times: Tensor, draws: Tensor) -> Tensor:
        signal, noise = cosine(times[..., None])
        jitter, picks = draws.split(self._counts, dim=-1)
        numbers = signal * self.scalars.times(rows) + noise * jitter
        chances = self._blurred(self.flags.times(rows), signal**2)
        return self._evidence(numbers, draw_bins(chances, torch.special.ndtr(picks)), times)

    def _blurred(self, flags: Tensor, kept: Tensor) -> Tensor:
        """The chances of flags that each stay with chance `kept`, or else are drawn evenly."""
        return kept * flags + (1 - kept) * self.uniform

    def _evidence(self, numbers: Tensor, flags: Tensor, times: Tensor) -> Tensor:
        signal, noise = cosine(times[..., None])
        of_flags = self.flags.back(self._blurred(flags, signal**2).log())
        return gaussian_evidence(numbers, signal, noise, self.scalars) + of_flags

    @torch.no_grad()
    def logits(self, noise: Tensor) -> Tensor:
        """Ancestral sampling: guess the clean row, and draw the step before given it and this."""
        random, times = own_generator(noise), torch.linspace(1, 0, _STEPS + 1)[:-1]
        numbers, picks = noise.split(self._counts, dim=1)
        flags = draw_bins(self.uniform.expand(len(noise), -1), torch.special.ndtr(picks))

        def logits_at(time: Tensor) -> Tensor:
            return self.denoised(self._evidence(numbers, flags, time), time.expand(len(noise)))

        for time, earlier in pairwise(times):
            spots = torch.rand(len(noise), self.membership.columns, generator=random)
            clean = draw_bins(self.chances(logits_at(time)), spots)
            (signal, spread), (signal_before, spread_before) = cosine(time), cosine(earlier)
            kept = (signal / signal_before) ** 2
            mean = (
                signal_before * (1 - kept) * self.scalars.times(clean)
                + kept.sqrt() * spread_before**2 * numbers
            )
            jitter = torch.randn(numbers.shape, generator=random)
            numbers = mean / spread**2 + (1 - kept).sqrt() * spread_before / spread * jitter
            odds = self._blurred(self.flags.times(clean), signal_before**2)
            odds *= self._blurred(flags, kept)
            chances = odds / self.flag_columns.back(self.flag_columns.times(odds))
            flags = draw_bins(chances, torch.rand(picks.shape, generator=random))
        return logits_at(times[-1])
