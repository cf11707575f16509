"""Rows that are no one's, on which a loss meant for real rows can train at no cost."""

import numpy as np
import torch
from torch import Tensor, nn

from dpsynth.models.mixture import Mixture
from dpsynth.private.gradients import one_hot
from dpsynth.training.descent import Descent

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

    def reweight(self, log_weights: Tensor) -> None:
        self._codes = self._codes[torch.multinomial(log_weights.softmax(0), _POOL, True).numpy()]

    def losses(self, loss: nn.Module, count: int = _BATCH_SIZE) -> Tensor:
        rows = one_hot(self._codes[self._random.integers(_POOL, size=count)], self._widths)
        losses: Tensor = loss(rows, torch.randn(count, getattr(loss, "draws", 0)))
        return losses

    def teach(self, loss: nn.Module, steps: int) -> None:
        Descent(loss, _RATE).run(lambda: self.losses(loss).mean(), steps, settle=True)
