"""CTGAN (Xu, Skoularidou, Cuesta-Infante and Veeramachaneni, 2019)."""

import torch
from torch import Tensor, nn

from dpsynth.methods.neural.models.conditional import ConditionalCritic, ConditionalGenerator
from dpsynth.methods.neural.models.critic import HIDDEN, Critic
from dpsynth.methods.neural.models.layers import folding
from dpsynth.methods.neural.models.layout import LABEL, Layout

_BLOCKS, _BLOCK_WIDTH = 2, 32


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
        body = folding(self.layout.size + self.conditions.size, HIDDEN)
        return ConditionalCritic(self.layout, self.conditions, body, wasserstein=True)
