"""The DP-SGD trainer: a critic's gradients on real rows, or a model's own."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from dpsynth.models.generator import Generator, LossOf, RowModel, even_noise
from dpsynth.private.clipping import clip_and_sum
from dpsynth.training import contest
from dpsynth.training.descent import Descent
from dpsynth.training.free_loss import FreeLoss
from dpsynth.training.real_gradients import RealGradients
from dpsynth.training.settings import DpsgdSettings
from dpsynth.training.task import Task

Loss = TypeVar("Loss", bound=nn.Module)
_PREDICTOR_SHARE, _PREDICTOR_STEPS = 0.15, 200

_KNOWN, _KNOWN_AFTER_WARM_START = 0.0, 5.0
_AVERAGED = 0.2


def train(
    generator: Generator,
    free: FreeLoss,
    task: Task,
    settings: DpsgdSettings,
    random: np.random.Generator,
) -> Generator:
    """Spend all that is left of the budget, and return the average of the generator's weights."""
    if free.predictor is not None:
        brief = replace(settings, steps=min(settings.steps or _PREDICTOR_STEPS, _PREDICTOR_STEPS))
        real = RealGradients(free.predictor, task, brief, _PREDICTOR_SHARE)
        free.predictor = _descend(free.predictor, real, 0.005, free, task)
    if not isinstance(generator, RowModel):
        return contest.train(generator, free, task, settings, random)
    noise = even_noise(generator.noise_size, random)

    def known() -> Tensor:
        batch = generator.batch(noise(256))
        return (_KNOWN if free.pairs is None else _KNOWN_AFTER_WARM_START) * (
            free(batch) + free.gap(batch)
        )

    loss = LossOf(generator)
    rate = settings.learning_rate or generator.learning_rate
    return _descend(loss, RealGradients(loss, task, settings), rate, free, task, known).model


def _descend(
    loss: Loss,
    real: RealGradients,
    rate: float,
    free: FreeLoss,
    task: Task,
    known: Callable[[], Tensor] | None = None,
) -> Loss:
    descent = Descent(loss, rate, average_over=max(1, _AVERAGED * real.steps))
    bound = 1.0
    for done in range(real.steps):
        if done % 20 == 0:
            draws = torch.randn(64, getattr(loss, "draws", 0))
            rehearsal = clip_and_sum(loss, partial(loss, free.stand_ins.draw(64), draws), bound)
            bound = real.bound_from(rehearsal.lengths)
        gradient = real.mean(bound)
        if known:
            gradient += descent.gradient(known())
        descent.step(gradient, pace=1 - 0.9 * done / real.steps)
        task.progress(contest.STAGE, done + 1, real.steps)
    return descent.average
