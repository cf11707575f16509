"""The DP-SGD trainer: a critic's gradients on real rows, or a model's own."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from dpsynth.methods.base import Task
from dpsynth.methods.neural import contest
from dpsynth.methods.neural.descent import Descent
from dpsynth.methods.neural.free_loss import FreeLoss
from dpsynth.methods.neural.models.generator import Generator, LossOf, RowModel, even_noise
from dpsynth.methods.neural.real_gradients import RealGradients
from dpsynth.methods.settings import DpsgdSettings
from dpsynth.private.clipping import clip_and_sum

Loss = TypeVar("Loss", bound=nn.Module)
_PREDICTOR_SHARE, _PREDICTOR_STEPS, _PREDICTOR_RATE = 0.15, 200, 0.005
_WARM_START_LOSS = 20.0  # against a clipped gradient, whose length is at most one
_BATCH_SIZE = 256
_REHEARSE_EVERY, _REHEARSAL_ROWS = 20, 64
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
        free.predictor = descend(
            free.predictor, real, _PREDICTOR_RATE, lambda _: free.stand_ins.draw(), task
        )
    if not isinstance(generator, RowModel):
        return contest.train(generator, free, task, settings, random)
    noise = even_noise(generator.noise_size, random)

    def measured_already() -> Tensor:
        return _WARM_START_LOSS * free.of_warm_start(generator, noise, _BATCH_SIZE)

    def rehearse(progress: float) -> Tensor:
        generator.pace(rows := free.stand_ins.draw(), progress)
        return rows

    loss, rate = LossOf(generator), settings.learning_rate or generator.learning_rate
    real = RealGradients(loss, task, settings)
    also = None if free.pairs is None else measured_already
    return descend(loss, real, rate, rehearse, task, also).model


def descend(
    loss: Loss,
    real: RealGradients,
    rate: float,
    generated: Callable[[float], Tensor],
    task: Task,
    also: Callable[[], Tensor] | None = None,
) -> Loss:
    """`generated` gives rows for a share of the steps done. They set the bound, which is public."""
    descent = Descent(loss, rate, average_over=max(1, _AVERAGED * real.steps))
    bound = 1.0
    for done in range(real.steps):
        if done % _REHEARSE_EVERY == 0:
            rows = generated(done / real.steps)[:_REHEARSAL_ROWS]
            rehearsal = partial(loss, rows, torch.randn(len(rows), getattr(loss, "draws", 0)))
            bound = real.bound_from(clip_and_sum(loss, rehearsal, bound).lengths)
        gradient = real.mean(bound)
        if also:
            gradient += descent.gradient(also())
        descent.step(gradient, real.pace)
        task.progress(contest.STAGE, done + 1, real.steps)
    return descent.average
