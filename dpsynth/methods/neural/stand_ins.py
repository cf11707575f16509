"""Rows that are no one's, on which a loss meant for real rows can train at no cost."""

import numpy as np
import torch
from torch import Tensor, nn

from dpsynth.methods.neural.descent import Descent
from dpsynth.private.gradients import one_hot
from dpsynth.sampling.samplers import Mixture

_POOL = 16_384
_BATCH_SIZE = 256
_RATE = 0.02


class StandIns:
    def __init__(self, model: Mixture, random: np.random.Generator, times: int = 1) -> None:
        self._codes = model.sample(times * _POOL, random)
        self._widths = [chances.shape[1] for chances in model.chances]
        self._random = random

    @property
    def rows(self) -> Tensor:
        return one_hot(self._codes, self._widths)

    def reweight(self, log_weights: Tensor) -> None:
        self._codes = self._codes[
            torch.multinomial(log_weights.softmax(0), len(self._codes), True).cpu().numpy()
        ]

    def draw(self, count: int = _BATCH_SIZE) -> Tensor:
        return one_hot(
            self._codes[self._random.integers(len(self._codes), size=count)], self._widths
        )

    def losses(self, loss: nn.Module, count: int = _BATCH_SIZE) -> Tensor:
        losses: Tensor = loss(self.draw(count), torch.randn(count, getattr(loss, "draws", 0)))
        return losses

    def teach(self, loss: nn.Module, steps: int) -> None:
        Descent(loss, _RATE).run(lambda: self.losses(loss).mean(), steps, settle=True)
