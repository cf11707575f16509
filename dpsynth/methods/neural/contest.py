"""A GAN under DP-SGD. Only the critic meets real rows, and only through noisy gradients."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from dpsynth.methods.base import Task
from dpsynth.methods.neural.descent import Descent
from dpsynth.methods.neural.free_loss import FreeLoss
from dpsynth.methods.neural.models.critic import Critic
from dpsynth.methods.neural.models.generator import Batch, Generator, even_noise
from dpsynth.methods.neural.real_gradients import RealGradients
from dpsynth.methods.settings import DpsgdSettings
from dpsynth.private.clipping import clip_and_sum

STAGE = "DP-SGD"

_BATCH_SIZE = 256
_CRITIC_RATE = 0.01
_FORGETTING = 0.01
_TRUST, _TRUST_AFTER_WARM_START = 8.0, 0.1
_AVERAGED = 0.35
_PENALTY, _PENALTY_ROWS = 0.1, 32


def train(
    generator: Generator,
    free: FreeLoss,
    task: Task,
    settings: DpsgdSettings,
    random: np.random.Generator,
) -> Generator:
    noise = even_noise(generator.noise_size, random)
    opponent = _Opponent(generator.critic(), task, settings)
    steps = opponent.real.steps
    rate = settings.learning_rate or generator.learning_rate
    # Little momentum, which would carry the two players round in circles.
    descent = Descent(generator, rate, momentum=0.5, average_over=max(1, _AVERAGED * steps))
    trust = _TRUST if free.pairs is None else _TRUST_AFTER_WARM_START
    for done in range(steps):
        batch = generator.batch(noise(_BATCH_SIZE))
        rows = free.features.straight_through(batch.chances)
        opponent.learn(rows.detach(), batch)
        verdict = batch.weights @ opponent.critic.verdicts(rows, batch.context)
        loss = trust * verdict + free(batch) + free.gap(batch)
        descent.step(descent.gradient(loss), opponent.real.pace)
        task.progress(STAGE, done + 1, steps)
    return descent.average


class _Opponent:
    def __init__(self, critic: Critic, task: Task, settings: DpsgdSettings) -> None:
        self.critic = critic
        self.real = RealGradients(critic, task, settings)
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
