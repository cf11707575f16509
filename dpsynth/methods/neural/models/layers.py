"""Small parts that several models share."""

import numpy as np
import torch
from torch import Tensor, nn

from dpsynth.methods.neural.models.constants import Blocks, keep
from dpsynth.methods.neural.models.layout import SCALAR, Layout

RARITY_FLOOR = 0.03
_LARGEST_LOGIT = 25.0


def softmax_by_column(logits: Tensor, membership: Blocks) -> Tensor:
    """All columns in one pass. `membership` says which column each bin is of."""
    odds = logits.clamp(-_LARGEST_LOGIT, _LARGEST_LOGIT).exp()
    return odds * membership.back(membership.times(odds).reciprocal())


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

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        rarity = (np.abs(layout.shares @ layout.vectors) + RARITY_FLOOR) ** -0.5
        self.vectors = Blocks(layout.vectors * np.where(layout.kinds == SCALAR, 1, rarity))
        keep(self, shares=layout.shares)

    def forward(self, rows: Tensor) -> Tensor:
        return self.vectors.times(rows - self.shares)


class ToBins(nn.Module):
    """A network's last activation: from an encoded row to a logit for each bin.

    A flag speaks for its bins. A scalar is a place among its mode's bins, by rank rather than by
    value, and favours the bins near that place as sharply as training finds best.
    """

    scalar: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.places, self.squared_places = Blocks(layout.places), Blocks(layout.places**2)
        keep(self, scalar=layout.kinds == SCALAR)
        # A layer on a constant input, since that is where DP-SGD can clip plain weights.
        self.tuning = nn.Linear(1, layout.size + layout.bins, bias=False)
        self.tuning.weight.data.zero_()

    def forward(self, encoded: Tensor, by_row: bool = False) -> Tensor:
        tuning = self.tuning(torch.ones(len(encoded) if by_row else 1, 1))
        log_sharpness, bias = tuning.split([self.places.columns, self.places.rows], dim=1)
        sharpness = self.scalar * (2 * log_sharpness).exp()
        bias = bias - self.squared_places.back(sharpness) / 2
        logits: Tensor = self.places.back(encoded * (1 + sharpness)) + bias
        return logits


def folding(inputs: int, outputs: int) -> nn.Module:
    """A layer of absolute values.

    A ReLU is half linear, and a linear function of a row only measures the shares again.
    """
    return nn.Sequential(nn.Linear(inputs, outputs), _Absolute())


class _Absolute(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        return values.abs()
