"""table-GAN, CTAB-GAN and CTAB-GAN+: DCGANs on an encoded row, padded with zeros to a square."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from dpsynth.methods.neural.models.critic import HIDDEN, Critic, Predictor
from dpsynth.methods.neural.models.ctgan import ConditionalCritic, ConditionalGenerator
from dpsynth.methods.neural.models.generator import Generator
from dpsynth.methods.neural.models.layers import LABEL, MODE, Layout, ToBins, absolute_layer

# Set by hand on the adult and credit tables.
_DEEP, _SHALLOW, _CRITIC = 8, 4, 4  # channels
_SLOPE, _CRITIC_SLOPE = 0.2, 0.5  # of the leaky ReLUs


def _side(size: int) -> int:
    return 4 * math.ceil(math.sqrt(size) / 4)


class Doubling(nn.ConvTranspose2d):
    """Doubles a map's side, as one matrix product. Torch is slow with so few channels."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 4, stride=2, padding=1)

    def forward(self, maps: Tensor) -> Tensor:  # type: ignore[override]
        assert self.bias is not None
        # Each 2 × 2 patch of the input gives one 2 × 2 patch of the output. Rows go innermost.
        padded, side = pad(maps.movedim(0, -1), (0, 0, 1, 1, 1, 1)), maps.shape[-1] + 1
        patches = torch.cat([padded[:, i : i + side, j : j + side] for i in (1, 0) for j in (1, 0)])
        kernel = self.weight.view(-1, self.out_channels, 2, 2, 2, 2).permute(1, 3, 5, 2, 4, 0)
        kernel, bias = kernel.flatten(3).flatten(0, 2), self.bias.repeat_interleave(4)[:, None]
        product = torch.addmm(bias, kernel, patches.flatten(1)).view(-1, 2, 2, *patches.shape[1:])
        doubled = product.permute(0, 3, 1, 4, 2, 5).flatten(3, 4).flatten(1, 2)
        return doubled[:, 1:-1, 1:-1].movedim(-1, 0)


class SquareGenerator(nn.Module):
    """Noise to a small map, whose side two transposed convolutions each double.

    Neighbours in the square share weights but seldom meaning, so a linear skip goes past them.
    """

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self._size, quarter = size, _side(size) // 4
        self.layers = nn.Sequential(
            nn.Linear(inputs, _DEEP * quarter**2),
            nn.LeakyReLU(_SLOPE),
            nn.Unflatten(1, (_DEEP, quarter, quarter)),
            Doubling(_DEEP, _SHALLOW),
            nn.LeakyReLU(_SLOPE),
            Doubling(_SHALLOW, 1),
            nn.Flatten(),
        )
        self.skip = nn.Linear(inputs, size, bias=False)

    def forward(self, noise: Tensor) -> Tensor:
        encoded: Tensor = self.layers(noise)[:, : self._size] + self.skip(noise)
        return encoded


class SquareBody(nn.Module):
    """A critic's body: a strided convolution, and then one as wide as the whole map."""

    def __init__(self, size: int, context: int = 0, layer_norm: bool = False) -> None:
        super().__init__()
        self._size, side = size, _side(size)
        cells = _CRITIC * (side // 2) ** 2
        self.convolve = nn.Sequential(
            nn.ZeroPad1d((0, side**2 - size)),
            nn.Unflatten(1, (1, side, side)),
            nn.Conv2d(1, _CRITIC, 4, stride=2, padding=1, bias=False),
            nn.Flatten(),
            nn.LayerNorm(cells) if layer_norm else nn.Identity(),
            nn.LeakyReLU(_CRITIC_SLOPE),
        )
        self.whole = absolute_layer(cells + context, HIDDEN)

    def forward(self, given: Tensor) -> Tensor:
        encoded, context = given[:, : self._size], given[:, self._size :]
        features: Tensor = self.whole(torch.cat([self.convolve(encoded), context], dim=1))
        return features


class TableGan(Generator):
    """table-GAN (Park, Mohammadi, Gorde, Jajodia, Park and Kim, 2018).

    A DCGAN with an information loss and an auxiliary predictor.
    """

    encoding = "min-max"
    learning_rate = 0.02

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.network = SquareGenerator(self.noise_size, layout.size)
        self.to_bins = ToBins(layout)

    def logits(self, noise: Tensor) -> Tensor:
        logits: Tensor = self.to_bins(self.network(noise))
        return logits

    def critic(self) -> Critic:
        return Critic(self.layout, SquareBody(self.layout.size), information=True)

    def predictor(self) -> Predictor | None:
        return Predictor.if_targeted(self.layout)


class CtabGan(ConditionalGenerator):
    """CTAB-GAN (Zhao, Kunar, Birke and Chen, 2021).

    CTGAN's conditions, on modes too, with table-GAN's square and its three losses.
    """

    encoding = "mixed"
    conditions_on = (LABEL, MODE)
    learning_rate = 0.015
    plus = False

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.network = SquareGenerator(self.inputs, layout.size)

    def encoded(self, inputs: Tensor) -> Tensor:
        encoded: Tensor = self.network(inputs)
        return encoded

    def critic(self) -> Critic:
        body = SquareBody(self.layout.size, self.conditions.size, layer_norm=self.plus)
        return ConditionalCritic(
            self.layout, self.conditions, body, wasserstein=self.plus, information=True
        )

    def predictor(self) -> Predictor | None:
        return Predictor.if_targeted(self.layout)


class CtabGanPlus(CtabGan):
    """CTAB-GAN+ (2022) adds min-max scaling for columns of one mode, LayerNorm and WGAN's loss."""

    encoding = "mixed-plus"
    plus = True
