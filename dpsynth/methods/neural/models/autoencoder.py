"""A mixed-type auto-encoder, which TVAE, AutoDiff and AutoGAN share.

Its decoder has a softmax head for each label and flag, which for two is a sigmoid, and a continuous
head for each scalar.
"""

import torch
from torch import Tensor, nn

from dpsynth.methods.neural.models.layers import Standardised, ToBins
from dpsynth.methods.neural.models.layout import Layout

_HIDDEN = 32
_INPUT_SCALE = 0.2  # keeps the encoder from taking most of each clipped gradient


class Autoencoder(nn.Module):
    def __init__(self, layout: Layout, latent: int) -> None:
        super().__init__()
        self.encode = Standardised(layout)
        self.encoder = Shallow(layout.size, 2 * latent)
        self.decoder = Shallow(latent, layout.size)
        self.to_bins = ToBins(layout)

    def latents(self, rows: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        return reparameterise(self.encoder(_INPUT_SCALE * self.encode(rows)), draws)

    def logits(self, latents: Tensor) -> Tensor:
        logits: Tensor = self.to_bins(self.decoder(latents), by_row=True)
        return logits


def reparameterise(encoded: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
    """A latent from the normal that an encoder gave, and its divergence from the prior."""
    mean, log_deviation = encoded.chunk(2, dim=-1)
    log_deviation = log_deviation.clamp(-6, 2)
    deviation = log_deviation.exp()
    divergence = ((mean.square() + deviation.square() - 1) / 2 - log_deviation).sum(dim=-1)
    return mean + deviation * draws, divergence


class Shallow(nn.Module):
    """A linear path, and one hidden layer beside it."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(inputs, _HIDDEN)
        self.output = nn.Linear(inputs + _HIDDEN, outputs)

    def forward(self, given: Tensor) -> Tensor:
        output: Tensor = self.output(torch.cat([given, 0.25 * self.hidden(given).relu()], dim=-1))
        return output
