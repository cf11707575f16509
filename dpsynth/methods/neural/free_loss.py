"""The part of a generator's loss that needs no more budget, whichever trainer is spending it."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dpsynth.methods.base import Task
from dpsynth.methods.neural.features import Features
from dpsynth.methods.neural.models.generator import Batch, Generator, LossOf, RowModel
from dpsynth.methods.neural.stand_ins import StandIns
from dpsynth.sampling.samplers import Mixture

_ROW_LOSS = 0.002  # small, since matching pairs is the more exact of the two
_UNMATCHED = 0.1  # where the row loss is all that there is
_PRETRAINING_STEPS = 100


class FreeLoss:
    """The pull toward the noisy shares, a generator's own losses, and its auxiliary predictor."""

    def __init__(
        self, generator: Generator, task: Task, start: Mixture | None, random: np.random.Generator
    ) -> None:
        self.features = Features(task.columns)
        self.pairs = None if start is None else self.features.pairs_of(start)
        """What the warm start measured, if there was one."""
        self.predictor = generator.predictor()
        known = start or Mixture.independent([column.shares for column in task.columns])
        self.stand_ins = StandIns(known, random, 1 if _matches_moments(generator) else 8)
        for part in (generator.autoencoder(), self.predictor):
            if part is not None:
                self.stand_ins.teach(part, _PRETRAINING_STEPS)

    def __call__(self, batch: Batch, pull: float | None = None) -> Tensor:
        loss = (pull or self.features.pull) * self.features.drift(batch) + batch.penalty
        if self.predictor is not None:
            rows = self.features.straight_through(batch.chances)
            loss = loss + self.predictor.disagreement(rows, batch.weights)
        return loss

    def gap(self, batch: Batch) -> Tensor:
        """The error in the pairs that the warm start measured."""
        return torch.zeros(()) if self.pairs is None else self.features.gap(batch, self.pairs)

    def of_warm_start(
        self, generator: Generator, noise: Callable[[int], Tensor], rows: int
    ) -> Tensor:
        """How far a generator is from what the warm start measured."""
        if not _matches_moments(generator):
            assert isinstance(generator, RowModel)
            return _UNMATCHED * self.stand_ins.losses(LossOf(generator), rows).mean()
        batch = generator.batch(noise(rows))
        return self.gap(batch) + self(batch)

    def on_stand_ins(self, generator: Generator) -> Tensor:
        if not (isinstance(generator, RowModel) and generator.matches_moments):
            return torch.zeros(())
        return _ROW_LOSS * self.stand_ins.losses(LossOf(generator)).mean()


def _matches_moments(generator: Generator) -> bool:
    return not isinstance(generator, RowModel) or generator.matches_moments
