"""The DP-SGD trainer: a critic's gradients on real rows, or a model's own."""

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

Loss = TypeVar("Loss", bound=nn.Module)
_PREDICTOR_SHARE, _PREDICTOR_STEPS, _PREDICTOR_RATE = 0.15, 200, 0.005
_WARM_START_LOSS = 20.0  # against a clipped gradient, whose length is at most one
_BATCH_SIZE = 256
_BOUND_EVERY, _SIMULATED_ROWS = 20, 64
_AVERAGED = 0.2


def train(
    generator: Generator,
    matching: MatchingLoss,
    task: Task,
    settings: DpsgdSettings,
    random: np.random.Generator,
) -> Generator:
    """Spend all that is left of the budget, and return the average of the generator's weights."""
    if matching.predictor is not None:
        brief = replace(
            settings,
            steps=min(settings.steps or settings.scaled(_PREDICTOR_STEPS), _PREDICTOR_STEPS),
        )
        real = PrivateGradients(matching.predictor, task, brief, _PREDICTOR_SHARE)
        matching.predictor = descend(
            matching.predictor, real, _PREDICTOR_RATE, lambda _: matching.pseudo_data.draw(), task
        )
    if not isinstance(generator, RowModel):
        return _train_adversarially(generator, matching, task, settings, random)
    noise = sobol_noise(generator.noise_size, random)

    def measured_already() -> Tensor:
        return _WARM_START_LOSS * matching.of_warm_start(generator, noise, _BATCH_SIZE)

    def rehearse(progress: float) -> Tensor:
        generator.pace(rows := matching.pseudo_data.draw(), progress)
        return rows

    loss, rate = LossOf(generator), settings.learning_rate or generator.learning_rate
    real = PrivateGradients(loss, task, settings)
    also = None if matching.pairs is None else measured_already
    return descend(loss, real, rate, rehearse, task, also).model


def descend(
    loss: Loss,
    real: "PrivateGradients",
    rate: float,
    generated: Callable[[float], Tensor],
    task: Task,
    also: Callable[[], Tensor] | None = None,
) -> Loss:
    """`generated` gives rows for a share of the steps done. They set the bound, which is public."""
    descent = Descent(loss, rate, average_over=max(1, _AVERAGED * real.steps))
    bound = 1.0
    for done in range(real.steps):
        if done % _BOUND_EVERY == 0:
            rows = generated(done / real.steps)[:_SIMULATED_ROWS]
            rehearsal = partial(loss, rows, torch.randn(len(rows), getattr(loss, "draws", 0)))
            bound = real.bound_from(clip_and_sum(loss, rehearsal, bound).lengths)
        gradient = real.mean(bound)
        if also:
            gradient += descent.gradient(also())
        descent.step(gradient, real.pace)
        task.progress(STAGE, done + 1, real.steps)
    return descent.average


_STEPS = 800
_LEAST_BATCH, _MOST_BATCH = 128, 1024


class PrivateGradients:
    """Spends `share` of what is left of the budget on the gradients of one loss."""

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
        self._door = task.table.start_dpsgd(
            columns or [c.bins for c in task.columns], loss, schedule, slack
        )
        # A mean over several rows is shorter than a row's, so the two are seldom clipped alike.
        self._clipped_above = 0.5 if task.table.max_rows == 1 else 0.9

    @property
    def pace(self) -> float:
        """A factor on the learning rate. As it falls, each weight averages more steps' noise."""
        return 1 - 0.9 * self._done / self.steps

    def mean(self, bound: float) -> Tensor:
        """The people's mean clipped gradient, in units of `bound`."""
        self._done += 1
        return self._door.step(self._loss.state_dict(), bound) / (self._expected * bound)

    def bound_from(self, lengths: Tensor) -> float:
        """A bound for real people's gradients, from the lengths of generated rows'."""
        return float(lengths.quantile(self._clipped_above).nan_to_num(1.0).clamp(1e-4, 1e4))


STAGE = "DP-SGD"

_CRITIC_RATE = 0.01
_FORGETTING = 0.01
_TRUST, _TRUST_AFTER_WARM_START = 8.0, 0.1
_GAN_AVERAGED = 0.35
_PENALTY, _PENALTY_ROWS = 0.1, 32


def _train_adversarially(
    generator: Generator,
    matching: MatchingLoss,
    task: Task,
    settings: DpsgdSettings,
    random: np.random.Generator,
) -> Generator:
    noise = sobol_noise(generator.noise_size, random)
    opponent = _Opponent(generator.critic(), task, settings)
    steps = opponent.real.steps
    rate = settings.learning_rate or generator.learning_rate
    # Little momentum, which would carry the two players round in circles.
    descent = Descent(generator, rate, momentum=0.5, average_over=max(1, _GAN_AVERAGED * steps))
    trust = _TRUST if matching.pairs is None else _TRUST_AFTER_WARM_START
    for done in range(steps):
        batch = generator.batch(noise(_BATCH_SIZE))
        rows = matching.features.straight_through(batch.probabilities)
        opponent.learn(rows.detach(), batch)
        verdict = batch.weights @ opponent.critic.generator_losses(rows, batch.context)
        loss = trust * verdict + matching(batch) + matching.two_way_error(batch)
        descent.step(descent.gradient(loss), opponent.real.pace)
        task.progress(STAGE, done + 1, steps)
    return descent.average


class _Opponent:
    def __init__(self, critic: Critic, task: Task, settings: DpsgdSettings) -> None:
        self.critic = critic
        self.real = PrivateGradients(critic, task, settings)
        self._descent = Descent(critic, _CRITIC_RATE, momentum=0)
        self._start, self._bound = self._descent.weights.clone(), 1.0

    def learn(self, rows: Tensor, batch: Batch) -> None:
        """Generated rows need no noise, but are clipped alike so that the bias cancels."""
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
        # Forgetting keeps the noise of old steps from piling up in the weights.
        self._descent.weights.lerp_(self._start, _FORGETTING)
        self._bound = self.real.bound_from(fake.lengths)
