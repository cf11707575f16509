"""A generator and a critic that take CTGAN's conditions."""

import numpy as np
import torch
from torch import Tensor, nn

from dpsynth.methods.neural.models.conditions import Conditions
from dpsynth.methods.neural.models.constants import keep
from dpsynth.methods.neural.models.critic import Critic
from dpsynth.methods.neural.models.generator import Batch, Generator
from dpsynth.methods.neural.models.layers import ToBins
from dpsynth.methods.neural.models.layout import Layout

_FIRST_OBEDIENCE = 6.0
_CONDITIONAL_LOSS = 0.1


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
        self.obedience = nn.Parameter(torch.tensor(_FIRST_OBEDIENCE))
        keep(self, rarity=-np.log(layout.shares))

    def encoded(self, inputs: Tensor) -> Tensor:
        raise NotImplementedError

    def logits(self, noise: Tensor) -> Tensor:
        return self._logits(noise, self.conditions.draw(noise[:, 0], training=False))

    def batch(self, noise: Tensor) -> Batch:
        conditions = self.conditions.draw(noise[:, 0], training=True)
        chances = self.chances(self._logits(noise, conditions))
        penalty = _CONDITIONAL_LOSS * self.conditions.disobedience(chances, conditions)
        return Batch(chances, self.conditions.weights(conditions), conditions, penalty)

    def _logits(self, noise: Tensor, conditions: Tensor) -> Tensor:
        encoded = self.encoded(torch.cat([noise[:, 1:], conditions], dim=1))
        obeying = self.conditions.flags.back(conditions) * (self.obedience + self.rarity)
        logits: Tensor = self.to_bins(encoded) + obeying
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
