"""The features in which teachers and students compare rows."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dpsynth.arrays import Ints
from dpsynth.encoding.binning import BinnedColumn
from dpsynth.models.mixture import Mixture

_RARITY_FLOOR = 0.03


class Features:
    """One-hots less each bin's noisy share, scaled up where the bin is rare.

    On raw one-hots the votes would go to the shares, which are known already.
    """

    def __init__(self, columns: Sequence[BinnedColumn]) -> None:
        widths = torch.tensor([column.size for column in columns])
        self.shares = torch.tensor(np.concatenate([column.shares for column in columns])).float()
        self.scales = (self.shares + _RARITY_FLOOR).rsqrt()
        self.membership = torch.eye(len(columns)).repeat_interleave(widths, dim=0)
        self.apart = 1 - self.membership @ self.membership.T
        """One for each pair of bins that belong to different columns."""
        self.pull = 0.6 * len(columns)
        """The weight of `drift` against `gap`."""
        self._first_bins = widths.cumsum(0) - widths

    def __call__(self, chances: Tensor) -> Tensor:
        return (chances - self.shares) * self.scales

    def one_hot(self, codes: Ints) -> Tensor:
        bins = torch.from_numpy(codes.astype(np.int64)) + self._first_bins
        return torch.zeros(len(codes), len(self.shares)).scatter_(1, bins, 1.0)

    def pairs(self, chances: Tensor) -> Tensor:
        """The mean product of each two features of different columns.

        It is linear in each column, so chances give exactly what their draws give on average.
        """
        features = self(chances)
        return features.T @ features * (self.apart / len(features))

    def pairs_of(self, mixture: Mixture) -> Tensor:
        features = self(torch.tensor(np.hstack(mixture.chances)).float())
        return features.T * torch.tensor(mixture.weights).float() @ features * self.apart

    def likeness(self, queries: Tensor) -> Tensor:
        """For each bin and query, the inner product of their features within the bin's column."""
        weighted = queries * self.scales
        return (weighted - (weighted * self.shares) @ self.membership @ self.membership.T).T

    def drift(self, chances: Tensor) -> Tensor:
        """The squared error in the bins' shares."""
        return self(chances.mean(dim=0)).square().sum()

    def gap(self, chances: Tensor, pairs: Tensor) -> Tensor:
        """The squared error in the mean pair features."""
        return (self.pairs(chances) - pairs).square().sum()
