"""The DP-SGD trainer: noisy gradients of a row model's own loss, or of a GAN's critic."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from accounting import SubsampledGaussian, calibrate_noise
from dpsynth.methods.base import Task
from dpsynth.methods.neural.descent import Descent
from dpsynth.methods.neural.matching import MatchingLoss
from dpsynth.methods.neural.models.critic import Critic
from dpsynth.methods.neural.models.generator import Batch, Generator, LossOf, RowModel, sobol_noise
from dpsynth.methods.settings import DpsgdSettings
from dpsynth.private.clipping import clip_and_sum
from dpsynth.private.expressions import Partition

STAGE = "DP-SGD"
# All were set by hand on the adult and credit tables.
_STEPS = 800
_LEAST_BATCH, _MOST_BATCH = 128, 1024  # of people
_BATCH_SIZE = 256  # of generated rows
_BOUND_EVERY, _SIMULATED_ROWS = 20, 64  # how often the clipping bound is set, and on how many rows
_AVERAGED, _GAN_AVERAGED = 0.2, 0.35  # the share of the steps that the weights are averaged over
_WARM_START_LOSS = 20.0  # against a clipped gradient, whose length is at most one
_PREDICTOR_SHARE, _PREDICTOR_STEPS, _PREDICTOR_RATE = 0.15, 200, 0.005
_CRITIC_RATE, _CRITIC_DECAY = 0.01, 0.01
_CRITIC_WEIGHT, _CRITIC_WEIGHT_AFTER_WARM_START = 8.0, 0.1  # in the generator's loss
_PENALTY, _PENALTY_ROWS = 0.1, 32  # the gradient penalty's weight and batch

Loss = TypeVar("Loss", bound=nn.Module)


def train(
    generator: Generator,
    matching: MatchingLoss,
    task: Task,
    settings: DpsgdSettings,
    random: np.random.Generator,
) -> Generator:
    """Spend all that is left of the budget, and return the average of the generator's weights."""
    if matching.predictor is not None:
        steps = min(settings.steps or settings.scaled(_PREDICTOR_STEPS), _PREDICTOR_STEPS)
        brief = replace(settings, steps=steps)
        real = PrivateGradients(matching.predictor, task, brief, _PREDICTOR_SHARE)
        matching.predictor = descend(
            matching.predictor, real, _PREDICTOR_RATE, lambda _: matching.pseudo_data.draw(), task
        )
    if not isinstance(generator, RowModel):
        return _train_adversarially(generator, matching, task, settings, random)
    noise = sobol_noise(generator.noise_size, random)

    def warm_start_loss() -> Tensor:
        return _WARM_START_LOSS * matching.warm_start_error(generator, noise, _BATCH_SIZE)

    def generated(progress: float) -> Tensor:
        generator.pace(rows := matching.pseudo_data.draw(), progress)
        return rows

    loss, rate = LossOf(generator), settings.learning_rate or generator.learning_rate
    real = PrivateGradients(loss, task, settings)
    extra_loss = None if matching.pairs is None else warm_start_loss
    return descend(loss, real, rate, generated, task, extra_loss).model


class PrivateGradients:
    """A DP-SGD schedule for one loss, paid for in advance with `share` of the remaining budget."""

    def __init__(
        self,
        loss: nn.Module,
        task: Task,
        settings: DpsgdSettings,
        share: float = 1.0,
        columns: Sequence[Partition] = (),
        most_batch: int = _MOST_BATCH,
    ) -> None:
        left = task.table.remaining
        mu, slack = math.sqrt(share * left.mu_squared), share * left.delta
        self.steps = settings.steps or settings.scaled(_STEPS)
        # With noise of twice the bound, a larger batch costs time and no longer gains accuracy.
        wanted = 2 * mu * task.people / math.sqrt(self.steps)
        batch_size = settings.batch_size or min(max(wanted, _LEAST_BATCH), most_batch)
        rate = min(batch_size / task.people, 1.0)
        multiplier = calibrate_noise(rate, self.steps, mu, slack)
        schedule = SubsampledGaussian(multiplier, rate, self.steps)
        self._loss, self._expected = loss, rate * task.people
        self._done = 0
        columns = columns or [column.bins for column in task.columns]
        self._noisy = task.table.start_dpsgd(columns, loss, schedule, slack)
        # A mean over several rows is shorter than a row's, so the two are seldom clipped alike.
        self._quantile = 0.5 if task.table.max_rows == 1 else 0.9

    @property
    def rate_factor(self) -> float:
        """A factor on the learning rate. As it falls, each weight averages more steps' noise."""
        return 1 - 0.9 * self._done / self.steps

    def mean(self, bound: float) -> Tensor:
        """Take a step: the people's noisy mean clipped gradient, in units of `bound`."""
        self._done += 1
        return self._noisy.step(self._loss.state_dict(), bound) / (self._expected * bound)

    def bound_from(self, lengths: Tensor) -> float:
        """A bound for real people's gradients, from the lengths of generated rows'."""
        return float(lengths.quantile(self._quantile).nan_to_num(1.0).clamp(1e-4, 1e4))


def descend(
    loss: Loss,
    real: PrivateGradients,
    rate: float,
    generated: Callable[[float], Tensor],
    task: Task,
    extra_loss: Callable[[], Tensor] | None = None,
) -> Loss:
    """Minimise `loss` on the real rows, and any `extra_loss`, and return the averaged module.

    `generated` gives rows, given the share of the steps done. They set the clipping bound.
    """
    descent = Descent(loss, rate, average_over=max(1, _AVERAGED * real.steps))
    bound = 1.0
    for done in range(real.steps):
        if done % _BOUND_EVERY == 0:
            rows = generated(done / real.steps)[:_SIMULATED_ROWS]
            simulated = partial(loss, rows, torch.randn(len(rows), getattr(loss, "draws", 0)))
            bound = real.bound_from(clip_and_sum(loss, simulated, bound).lengths)
        gradient = real.mean(bound)
        if extra_loss:
            gradient += descent.gradient(extra_loss())
        descent.step(gradient, real.rate_factor)
        task.progress(STAGE, done + 1, real.steps)
    return descent.average


def _train_adversarially(
    generator: Generator,
    matching: MatchingLoss,
    task: Task,
    settings: DpsgdSettings,
    random: np.random.Generator,
) -> Generator:
    """Train a GAN. Only the critic meets real rows, and only through noisy gradients."""
    noise = sobol_noise(generator.noise_size, random)
    trainer = _CriticTrainer(generator.critic(), task, settings)
    steps = trainer.real.steps
    rate = settings.learning_rate or generator.learning_rate
    # Little momentum, which would carry the two players round in circles.
    descent = Descent(generator, rate, momentum=0.5, average_over=max(1, _GAN_AVERAGED * steps))
    weight = _CRITIC_WEIGHT if matching.pairs is None else _CRITIC_WEIGHT_AFTER_WARM_START
    for done in range(steps):
        batch = generator.batch(noise(_BATCH_SIZE))
        rows = matching.features.straight_through(batch.probabilities)
        trainer.learn(rows.detach(), batch)
        adversarial = batch.weights @ trainer.critic.generator_losses(rows, batch.context)
        loss = weight * adversarial + matching(batch) + matching.two_way_error(batch)
        descent.step(descent.gradient(loss), trainer.real.rate_factor)
        task.progress(STAGE, done + 1, steps)
    return descent.average


class _CriticTrainer:
    def __init__(self, critic: Critic, task: Task, settings: DpsgdSettings) -> None:
        self.critic = critic
        self.real = PrivateGradients(critic, task, settings)
        self._descent = Descent(critic, _CRITIC_RATE, momentum=0)
        self._start, self._bound = self._descent.weights.clone(), 1.0

    def learn(self, rows: Tensor, batch: Batch) -> None:
        """Take a step. Generated rows need no noise, but are clipped alike to cancel the bias."""
        spots = (torch.arange(len(rows)) + torch.rand(())) / len(rows)
        even = torch.searchsorted(batch.weights.cumsum(0)[:-1], spots)
        rows, context = rows[even], batch.context.detach()[even]
        losses = partial(self.critic.losses, rows, context, real=False)
        fake = clip_and_sum(self.critic, losses, self._bound)
        gradient = self.real.mean(self._bound) + fake.total / (len(rows) * self._bound)
        if self.critic.wasserstein:
            penalty = self.critic.gradient_penalty(rows[:_PENALTY_ROWS], context[:_PENALTY_ROWS])
            gradient += _PENALTY * self._descent.gradient(penalty)
        self._descent.step(gradient)
        # Decay toward the start keeps the noise of old steps from piling up in the weights.
        self._descent.weights.lerp_(self._start, _CRITIC_DECAY)
        self._bound = self.real.bound_from(fake.lengths)
