"""Small parts that several models share."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from dpsynth.models.layout import SCALAR, Layout

RARITY_FLOOR = 0.03
_LARGEST_LOGIT = 25.0


def keep(module: nn.Module, **constants: ArrayLike) -> None:
    """Give a module tensors that follow from its layout, so are neither trained nor saved."""
    for name, values in constants.items():
        module.register_buffer(name, torch.tensor(np.asarray(values)).float(), persistent=False)


def softmax_by_column(logits: Tensor, membership: Tensor) -> Tensor:
    """All columns in one pass. `membership` says which column each bin is of."""
    odds = logits.clamp(-_LARGEST_LOGIT, _LARGEST_LOGIT).exp()
    return odds * ((odds @ membership).reciprocal() @ membership.T)


def draw_bins(chances: Tensor, uniform: Tensor) -> Tensor:
    """One-hots, from each column's chances side by side and a uniform draw for each column."""
    spots = torch.arange(uniform.shape[-1]) + uniform.clamp(1e-4, 1 - 1e-4)
    bins = torch.searchsorted(chances.detach().cumsum(dim=-1), spots)
    return torch.zeros_like(chances).scatter_(-1, bins.clamp(max=chances.shape[-1] - 1), 1.0)


class Standardised(nn.Module):
    """Encodes rows, centred on the noisy shares and scaled up where a flag is rare.

    Otherwise most of a clipped gradient would go to the shares, which are known already.
    """

    shares: Tensor
    vectors: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        rarity = (np.abs(layout.shares @ layout.vectors) + RARITY_FLOOR) ** -0.5
        vectors = layout.vectors * np.where(layout.kinds == SCALAR, 1, rarity)
        keep(self, shares=layout.shares, vectors=vectors)

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.shares) @ self.vectors


class ToBins(nn.Module):
    """A network's last activation: from an encoded row to a logit for each bin.

    A flag speaks for its bins. A scalar is a place among its mode's bins, by rank rather than by
    value, and favours the bins near that place as sharply as training finds best.
    """

    places: Tensor
    scalar: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        keep(self, places=layout.places.T, scalar=layout.kinds == SCALAR)
        # A layer on a constant input, since that is where DP-SGD can clip plain weights.
        self.tuning = nn.Linear(1, layout.size + layout.bins, bias=False)
        self.tuning.weight.data.zero_()

    def forward(self, encoded: Tensor, by_row: bool = False) -> Tensor:
        tuning = self.tuning(torch.ones(len(encoded) if by_row else 1, 1))
        log_sharpness, bias = tuning.split(list(self.places.shape), dim=1)
        sharpness = self.scalar * (2 * log_sharpness).exp()
        bias = bias - sharpness @ self.places.square() / 2
        logits: Tensor = (encoded * (1 + sharpness)) @ self.places + bias
        return logits


def folding(inputs: int, outputs: int) -> nn.Module:
    """A layer of absolute values.

    A ReLU is half linear, and a linear function of a row only measures the shares again.
    """
    return nn.Sequential(nn.Linear(inputs, outputs), _Absolute())


class _Absolute(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        return values.abs()
