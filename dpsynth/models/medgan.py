"""MedGAN (Choi, Biswal, Malin, Duke, Stewart and Sun, 2017)."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from dpsynth.models.critic import HIDDEN, Critic
from dpsynth.models.generator import Batch, Generator, LossOf, RowModel
from dpsynth.models.layers import Standardised, folding
from dpsynth.models.layout import Layout

_LATENT_SCALE = 0.3  # about the spread of the encoder's latents


class Autoencoder(RowModel):
    """One layer each way. As a generator it is its decoder."""

    def __init__(self, layout: Layout, latent: int) -> None:
        super().__init__(layout)
        self.encoder = nn.Sequential(
            Standardised(layout), nn.Linear(layout.size, latent), nn.Tanh()
        )
        self.decoder = nn.Linear(latent, layout.bins)

    def logits(self, noise: Tensor) -> Tensor:
        logits: Tensor = self.decoder(noise)
        return logits

    def losses(self, rows: Tensor, draws: Tensor) -> Tensor:
        return self.surprise(self.logits(self.encoder(rows)), rows)


class MedGan(Generator):
    """Layers with additive skips make a latent, which the pre-trained decoder turns into a row."""

    noise_size = 32
    learning_rate = 0.02

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.coder = Autoencoder(layout, self.noise_size)
        self.hidden, self.last = (nn.Linear(self.noise_size, self.noise_size) for _ in range(2))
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


class _AveragingCritic(Critic):
    def context_of(self, rows: Tensor, draws: Tensor) -> Tensor:
        """The noisy shares stand in for the mean of the real batch. Encoded, they are zero."""
        return torch.zeros(len(rows), self.encode.vectors.shape[1])
