"""Rows that are no one's, on which a loss meant for real rows can train at no cost."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from dpsynth.models.mixture import Mixture
from dpsynth.private.gradients import one_hot
from dpsynth.training.descent import Descent

Loss = TypeVar("Loss", bound=nn.Module)
_POOL = 16_384
_BATCH_SIZE = 256
_RATE = 0.02


class StandIns:
    def __init__(self, model: Mixture, random: np.random.Generator) -> None:
        self._codes = model.sample(_POOL, random)
        self._widths = [chances.shape[1] for chances in model.chances]
        self._random = random

    @property
    def rows(self) -> Tensor:
        return one_hot(self._codes, self._widths)

    def draw(self, count: int) -> Tensor:
        return one_hot(self._codes[self._random.integers(_POOL, size=count)], self._widths)

    def reweight(self, log_weights: Tensor) -> None:
        self._codes = self._codes[torch.multinomial(log_weights.softmax(0), _POOL, True).numpy()]

    def mean_loss(self, loss: nn.Module) -> Tensor:
        draws = torch.randn(_BATCH_SIZE, getattr(loss, "draws", 0))
        losses: Tensor = loss(self.draw(_BATCH_SIZE), draws)
        return losses.mean()

    def teach(self, loss: nn.Module, steps: int) -> None:
        Descent(loss, _RATE).run(lambda: self.mean_loss(loss), steps, settle=True)
