"""CTGAN's conditional vector: one flag of one column, which the generated row must have."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor, nn

from dpsynth.methods.neural.models.constants import Blocks, keep
from dpsynth.methods.neural.models.layout import Layout

_NOMINAL_ROWS = 10_000  # log-frequencies hardly depend on it


class Conditions(nn.Module):
    """A column is chosen uniformly, and then one of its flags by the noisy shares."""

    natural: Tensor
    logarithmic: Tensor
    columns: Tensor

    def __init__(self, layout: Layout, kinds: Collection[int]) -> None:
        super().__init__()
        chosen = np.isin(layout.kinds, list(kinds))
        flags, column = layout.vectors[:, chosen], layout.column_of_place[chosen]
        if not chosen.any():  # one condition, which every row meets
            flags, column = (layout.column_of_bin == 0)[:, None], np.zeros(1, np.intp)
        column = np.unique(column, return_inverse=True)[1]
        shares = layout.shares @ flags
        logs = np.log1p(shares * _NOMINAL_ROWS)
        self.size, self._count = len(column), int(column.max()) + 1
        logarithmic = logs / np.bincount(column, logs)[column] / self._count
        natural = shares / self._count
        self.flags = Blocks(flags)
        keep(self, natural=natural, logarithmic=logarithmic, columns=column)

    def draw(self, normal: Tensor, training: bool) -> Tensor:
        """One-hot conditions. In training, rare flags come as often as their log-frequencies."""
        ends = (self.logarithmic if training else self.natural).cumsum(0)[:-1]
        chosen = torch.searchsorted(ends, torch.special.ndtr(normal))
        return torch.zeros(len(normal), self.size).scatter_(1, chosen[:, None], 1.0)

    def weights(self, conditions: Tensor) -> Tensor:
        """The shares of a training batch that undo its liking for rare flags."""
        weights = conditions @ (self.natural / self.logarithmic)
        return weights / weights.sum()

    def of(self, rows: Tensor, normal: Tensor) -> Tensor:
        """For each row, its own flag in a column chosen at random."""
        column = (torch.special.ndtr(normal) * self._count).floor().clamp(max=self._count - 1)
        conditions: Tensor = self.flags.times(rows) * (self.columns == column[:, None])
        return conditions

    def disobedience(self, chances: Tensor, conditions: Tensor) -> Tensor:
        """The conditional loss: the cross-entropy of each row's condition."""
        return -(self.flags.times(chances) * conditions).sum(dim=1).clamp(min=1e-12).log().mean()
