"""MedGAN (Choi, Biswal, Malin, Duke, Stewart and Sun, 2017), and AutoDiff's AutoGAN."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from dpsynth.methods.neural.models.autoencoder import Autoencoder
from dpsynth.methods.neural.models.critic import HIDDEN, Critic
from dpsynth.methods.neural.models.generator import Batch, Generator, LossOf, RowModel
from dpsynth.methods.neural.models.layers import Standardised, folding
from dpsynth.methods.neural.models.layout import Layout

_LATENT = 32
_LATENT_SCALE = 0.3  # about the spread of the encoder's latents


class _OneLayerCoder(RowModel):
    """As a generator, it is its decoder."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.encoder = nn.Sequential(
            Standardised(layout), nn.Linear(layout.size, _LATENT), nn.Tanh()
        )
        self.decoder = nn.Linear(_LATENT, layout.bins)

    def logits(self, noise: Tensor) -> Tensor:
        logits: Tensor = self.decoder(noise)
        return logits

    def losses(self, rows: Tensor, draws: Tensor) -> Tensor:
        return self.surprise(self.logits(self.encoder(rows)), rows)


class _MixedCoder(RowModel):
    draws = _LATENT

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.coder = Autoencoder(layout, _LATENT)

    def logits(self, noise: Tensor) -> Tensor:
        return self.coder.logits(noise)

    def losses(self, rows: Tensor, draws: Tensor) -> Tensor:
        latents, divergence = self.coder.latents(rows, draws)
        return self.surprise(self.logits(latents), rows) + divergence / 2


class MedGan(Generator):
    """Layers with additive skips make a latent, which the pre-trained decoder turns into a row."""

    noise_size = _LATENT
    learning_rate = 0.02
    coder_class: type[RowModel] = _OneLayerCoder

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.coder = self.coder_class(layout)
        self.hidden, self.last = (nn.Linear(_LATENT, _LATENT) for _ in range(2))
        self.encode = Standardised(layout)

    def logits(self, noise: Tensor) -> Tensor:
        passed = noise + 0.5 * self.hidden(noise).relu()
        return self.coder.logits(_LATENT_SCALE * (passed + self.last(passed).tanh()))

    def batch(self, noise: Tensor) -> Batch:
        """Minibatch averaging: the critic sees each row beside the mean of its batch."""
        batch = super().batch(noise)
        mean = self.encode(batch.weights @ batch.chances)
        return replace(batch, context=mean.expand(len(noise), -1))

    def critic(self) -> Critic:
        return _AveragingCritic(self.layout, folding(2 * self.layout.size, HIDDEN))

    def autoencoder(self) -> nn.Module:
        return LossOf(self.coder)


class AutoGan(MedGan):
    """The same over AutoDiff's auto-encoder, with its continuous heads and repeated values."""

    encoding = "spikes"
    coder_class = _MixedCoder


class _AveragingCritic(Critic):
    def context_of(self, rows: Tensor, draws: Tensor) -> Tensor:
        """The noisy shares stand in for the mean of the real batch. Encoded, they are zero."""
        return torch.zeros(len(rows), self.encode.vectors.columns)
