"""STaSy (Kim, Lee and Park, 2023)."""

import torch
from torch import Tensor

from dpsynth.methods.neural.models.constants import Blocks
from dpsynth.methods.neural.models.layout import Layout
from dpsynth.methods.neural.models.row_diffusion import RowDiffusion, gaussian_evidence
from dpsynth.methods.neural.models.schedules import probability_flow, variance_exploding
from dpsynth.methods.neural.models.scores import TimeGated

_EARLIEST, _LATEST = 0.35, 0.85  # outside these, flags are either plain to see or wholly hidden
_STEPS = 20
_EASY, _HARD = 0.8, 0.95
_NO_THRESHOLDS = (1e6, 2e6)
_ALL_ROWS_BY = 0.3


class Stasy(RowDiffusion):
    """A VE-SDE on min-max scalars and one-hots, self-paced, and sampled by the probability flow."""

    trainers = ("dpsgd",)
    encoding = "min-max"
    network_class = TimeGated
    thresholds: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout, layout.size)
        self.vectors = Blocks(layout.vectors)
        self.register_buffer("thresholds", torch.tensor(_NO_THRESHOLDS))

    def useful(self, spots: Tensor) -> Tensor:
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
            return self.vectors.times(self.chances(logits_at(points, times)))

        times = torch.cat([torch.ones(1), self.useful(torch.linspace(1, 0, _STEPS))])
        start = self.vectors.times(self.shares) + variance_exploding(times[0])[1] * noise
        points = probability_flow(denoise, variance_exploding, start, times)
        return logits_at(points, times[-1].expand(len(points)))
