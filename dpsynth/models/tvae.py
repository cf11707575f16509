"""TVAE (Xu, Skoularidou, Cuesta-Infante and Veeramachaneni, 2019)."""

import torch
from torch import Tensor, nn

from dpsynth.models.generator import RowModel
from dpsynth.models.layers import Standardised, ToBins
from dpsynth.models.layout import Layout

_HIDDEN = 32
_INPUT_SCALE = 0.2  # keeps the encoder from taking most of each clipped gradient


class Tvae(RowModel):
    """A variational auto-encoder over CTGAN's encoding. Each half has a linear path and a layer."""

    encoding = "modes"
    noise_size = draws = 8
    learning_rate = 0.02

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.encode = Standardised(layout)
        self.encoder = _Half(layout.size, 2 * self.noise_size)
        self.decoder = _Half(self.noise_size, layout.size)
        self.to_bins = ToBins(layout)

    def logits(self, noise: Tensor) -> Tensor:
        logits: Tensor = self.to_bins(self.decoder(noise), by_row=True)
        return logits

    def losses(self, rows: Tensor, draws: Tensor) -> Tensor:
        mean, log_deviation = self.encoder(_INPUT_SCALE * self.encode(rows)).chunk(2, dim=1)
        log_deviation = log_deviation.clamp(-6, 2)
        deviation = log_deviation.exp()
        divergence = ((mean.square() + deviation.square() - 1) / 2 - log_deviation).sum(dim=1)
        losses: Tensor = 2 * self.surprise(self.logits(mean + deviation * draws), rows) + divergence
        return losses


class _Half(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(inputs, _HIDDEN)
        self.output = nn.Linear(inputs + _HIDDEN, outputs)

    def forward(self, given: Tensor) -> Tensor:
        output: Tensor = self.output(torch.cat([given, 0.25 * self.hidden(given).relu()], dim=1))
        return output
