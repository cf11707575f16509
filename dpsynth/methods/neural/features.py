"""The features in which teachers and students compare rows."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dpsynth.arrays import Ints
from dpsynth.encoding.binning import BinnedColumn
from dpsynth.methods.neural.models.constants import Blocks
from dpsynth.methods.neural.models.generator import Batch
from dpsynth.methods.neural.models.layers import RARITY_FLOOR, draw_bins
from dpsynth.private.gradients import one_hot
from dpsynth.sampling.samplers import Mixture


class Features:
    """One-hots less each bin's noisy share, scaled up where the bin is rare.

    On raw one-hots the votes would go to the shares, which are known already.
    """

    def __init__(self, columns: Sequence[BinnedColumn]) -> None:
        self._widths = [column.size for column in columns]
        self.shares = torch.tensor(np.concatenate([column.shares for column in columns])).float()
        self.scales = (self.shares + RARITY_FLOOR).rsqrt()
        self.membership = Blocks.membership(self._widths)
        self.apart = 1 - self._column_totals(torch.eye(len(self.shares)))
        """One for each pair of bins that belong to different columns."""
        self.pull = 0.6 * len(columns)
        """The weight of `drift` against `gap`."""

    def __call__(self, chances: Tensor) -> Tensor:
        return (chances - self.shares) * self.scales

    def one_hot(self, codes: Ints) -> Tensor:
        return one_hot(codes, self._widths)

    def straight_through(self, chances: Tensor) -> Tensor:
        """A drawn row for each row of chances, whose gradient passes to those chances.

        A critic could tell chances from real rows at a glance.
        """
        drawn = draw_bins(chances, torch.rand(len(chances), len(self._widths)))
        # ReinMax (Liu et al., 2023) takes the softmax's slope halfway to the drawn row as well,
        # which makes the gradient exact for a quadratic critic.
        halfway = (drawn + chances.detach()) / 2
        moved = halfway * chances.log()
        soft = 2 * (moved - halfway * self._column_totals(moved)) - chances / 2
        return drawn + (soft - soft.detach())

    def pairs(self, chances: Tensor, weights: Tensor) -> Tensor:
        """The mean product of each two features of different columns.

        It is linear in each column, so chances give exactly what their draws give on average.
        """
        features = self(chances)
        return features.T @ (features * weights[:, None]) * self.apart

    def pairs_of(self, mixture: Mixture) -> Tensor:
        chances = torch.tensor(np.hstack(mixture.chances)).float()
        return self.pairs(chances, torch.tensor(mixture.weights).float())

    def likeness(self, queries: Tensor) -> Tensor:
        """For each bin and query, the inner product of their features within the bin's column."""
        weighted = queries * self.scales
        return (weighted - self._column_totals(weighted * self.shares)).T

    def drift(self, batch: Batch) -> Tensor:
        """The squared error in the bins' shares."""
        return self(batch.weights @ batch.chances).square().sum()

    def gap(self, batch: Batch, pairs: Tensor) -> Tensor:
        """The squared error in the mean pair features. No gradient goes to the rows' weights."""
        features, weights = self(batch.chances), batch.weights.detach()
        with torch.no_grad():
            error = self.pairs(batch.chances, weights) - pairs
            # The error is symmetric, so its gradient takes one product where autograd takes two.
            slopes = 4 * weights[:, None] * (features @ error)
        return error.square().sum() + (slopes * (features - features.detach())).sum()

    def _column_totals(self, values: Tensor) -> Tensor:
        """For each bin, the sum over the bins of its column."""
        return self.membership.back(self.membership.times(values))
