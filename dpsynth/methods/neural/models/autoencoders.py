"""TVAE, MedGAN and AutoGAN, and the auto-encoder that they share with AutoDiff."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from dpsynth.methods.neural.models.critic import HIDDEN, Critic
from dpsynth.methods.neural.models.generator import Batch, Generator, LossOf, RowModel
from dpsynth.methods.neural.models.layers import Layout, Standardised, ToBins, absolute_layer

# Set by hand on the adult and credit tables.
_HIDDEN = 32
_INPUT_SCALE = 0.2  # keeps the encoder from taking most of each clipped gradient
_LATENT, _LATENT_SCALE = 32, 0.3  # MedGAN's latents: their size, and about their spread


class Autoencoder(nn.Module):
    """A variational auto-encoder, with softmax heads for flags and continuous ones for scalars."""

    def __init__(self, layout: Layout, latent: int) -> None:
        super().__init__()
        self.encode = Standardised(layout)
        self.encoder = Shallow(layout.size, 2 * latent)
        self.decoder = Shallow(latent, layout.size)
        self.to_bins = ToBins(layout)

    def latents(self, rows: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        """A latent for each row, given standard normal `draws`, and its KL divergence."""
        return reparameterise(self.encoder(_INPUT_SCALE * self.encode(rows)), draws)

    def logits(self, latents: Tensor) -> Tensor:
        """Decode latents to a logit for each bin."""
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


class Tvae(RowModel):
    """TVAE (Xu, Skoularidou, Cuesta-Infante and Veeramachaneni, 2019).

    A variational auto-encoder over CTGAN's encoding, with twice the reconstruction loss.
    """

    trainers = ("dpsgd",)
    encoding = "modes"
    noise_size = draws = 8
    learning_rate = 0.02

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.coder = Autoencoder(layout, self.noise_size)

    def logits(self, noise: Tensor) -> Tensor:
        return self.coder.logits(noise)

    def losses(self, rows: Tensor, draws: Tensor) -> Tensor:
        latents, divergence = self.coder.latents(rows, draws)
        return 2 * self.surprise(self.logits(latents), rows) + divergence


class _OneLayerCoder(RowModel):
    """MedGAN's auto-encoder. Its `logits` are the decoder's."""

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
    """MedGAN (Choi, Biswal, Malin, Duke, Stewart and Sun, 2017).

    Layers with additive skips make a latent, which the pre-trained decoder turns into a row.
    """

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
        mean = self.encode(batch.weights @ batch.probabilities)
        return replace(batch, context=mean.expand(len(noise), -1))

    def critic(self) -> Critic:
        return _AveragingCritic(self.layout, absolute_layer(2 * self.layout.size, HIDDEN))

    def autoencoder(self) -> nn.Module:
        return LossOf(self.coder)


class AutoGan(MedGan):
    """MedGAN over AutoDiff's auto-encoder, with its continuous heads and repeated values."""

    encoding = "spikes"
    coder_class = _MixedCoder


class _AveragingCritic(Critic):
    def context_of(self, rows: Tensor, draws: Tensor) -> Tensor:
        """The noisy shares stand in for the mean of the real batch. Encoded, they are zero."""
        return torch.zeros(len(rows), self.encode.vectors.columns)
