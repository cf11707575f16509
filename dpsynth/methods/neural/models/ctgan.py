"""CTGAN (Xu, Skoularidou, Cuesta-Infante and Veeramachaneni, 2019), and its conditional parts."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor, nn

from dpsynth.methods.neural.models.critic import HIDDEN, Critic
from dpsynth.methods.neural.models.generator import Batch, Generator
from dpsynth.methods.neural.models.layers import (
    LABEL,
    Blocks,
    Layout,
    ToBins,
    absolute_layer,
    register_constants,
)

# Set by hand on the adult and credit tables.
_NOMINAL_ROWS = 10_000  # log-frequencies hardly depend on it
_FIRST_SKIP = 6.0  # the logit that a condition adds to its own bins at first
_CONDITIONAL_LOSS = 0.1
_BLOCKS, _BLOCK_WIDTH = 2, 32


class Conditions(nn.Module):
    """CTGAN's conditional vector: one flag of one column, which the generated row must have.

    A column is chosen uniformly, and then one of its flags by the noisy shares.
    """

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
        register_constants(self, natural=natural, logarithmic=logarithmic, columns=column)

    def draw(self, normal: Tensor, training: bool) -> Tensor:
        """One-hot conditions. In training, rare flags come as often as their log-frequencies."""
        ends = (self.logarithmic if training else self.natural).cumsum(0)[:-1]
        chosen = torch.searchsorted(ends, torch.special.ndtr(normal))
        return torch.zeros(len(normal), self.size).scatter_(1, chosen[:, None], 1.0)

    def weights(self, conditions: Tensor) -> Tensor:
        """The importance weights that undo training's oversampling of rare flags."""
        weights = conditions @ (self.natural / self.logarithmic)
        return weights / weights.sum()

    def of(self, rows: Tensor, normal: Tensor) -> Tensor:
        """For each row, its own flag in a column chosen at random."""
        column = (torch.special.ndtr(normal) * self._count).floor().clamp(max=self._count - 1)
        conditions: Tensor = self.flags.times(rows) * (self.columns == column[:, None])
        return conditions

    def cross_entropy(self, probabilities: Tensor, conditions: Tensor) -> Tensor:
        """The conditional loss: the cross-entropy of each row's condition."""
        return (
            -(self.flags.times(probabilities) * conditions).sum(dim=1).clamp(min=1e-12).log().mean()
        )


class ConditionalGenerator(Generator):
    """The first number of its noise picks a condition, which `encoded` gets beside the rest."""

    noise_size = 17
    conditions_on: tuple[int, ...]
    """The kinds of flag that can be a condition."""
    rarity: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.conditions = Conditions(layout, self.conditions_on)
        self.inputs = self.noise_size - 1 + self.conditions.size
        self.to_bins = ToBins(layout)
        # A skip from each condition to its own bins, so that no budget goes on learning to copy.
        self.obedience = nn.Parameter(torch.tensor(_FIRST_SKIP))  # its name in model files
        register_constants(self, rarity=-np.log(layout.shares))

    def encoded(self, inputs: Tensor) -> Tensor:
        """An encoded row for each row of noise and its condition."""
        raise NotImplementedError

    def logits(self, noise: Tensor) -> Tensor:
        return self._logits(noise, self.conditions.draw(noise[:, 0], training=False))

    def batch(self, noise: Tensor) -> Batch:
        conditions = self.conditions.draw(noise[:, 0], training=True)
        probabilities = self.probabilities(self._logits(noise, conditions))
        penalty = _CONDITIONAL_LOSS * self.conditions.cross_entropy(probabilities, conditions)
        return Batch(probabilities, self.conditions.weights(conditions), conditions, penalty)

    def _logits(self, noise: Tensor, conditions: Tensor) -> Tensor:
        encoded = self.encoded(torch.cat([noise[:, 1:], conditions], dim=1))
        skip = self.conditions.flags.times_transposed(conditions) * (self.obedience + self.rarity)
        logits: Tensor = self.to_bins(encoded) + skip
        return logits


class ConditionalCritic(Critic):
    """A real row's condition comes from the row itself, so people are still sampled evenly."""

    draws = 1

    def __init__(
        self, layout: Layout, conditions: Conditions, body: nn.Module, **losses: bool
    ) -> None:
        super().__init__(layout, body, **losses)
        self.conditions = conditions

    def context_of(self, rows: Tensor, draws: Tensor) -> Tensor:
        return self.conditions.of(rows, draws[:, 0])


class CtGan(ConditionalGenerator):
    """Blocks that each pass on their input beside their output, against a Wasserstein critic."""

    encoding = "modes"
    conditions_on = (LABEL,)
    learning_rate = 0.02

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        *widths, last = (self.inputs + at * _BLOCK_WIDTH for at in range(_BLOCKS + 1))
        self.blocks = nn.ModuleList(nn.Linear(width, _BLOCK_WIDTH) for width in widths)
        self.output = nn.Linear(last, layout.size, bias=False)

    def encoded(self, inputs: Tensor) -> Tensor:
        for block in self.blocks:
            inputs = torch.cat([inputs, 0.25 * block(inputs).relu()], dim=1)
        encoded: Tensor = self.output(inputs)
        return encoded

    def critic(self) -> Critic:
        body = absolute_layer(self.layout.size + self.conditions.size, HIDDEN)
        return ConditionalCritic(self.layout, self.conditions, body, wasserstein=True)
