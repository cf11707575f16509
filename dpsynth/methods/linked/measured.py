"""What has been measured of the histories, and how far a model's own are from it."""

import numpy as np
import torch
from torch import Tensor

from dpsynth.methods.base import Task
from dpsynth.methods.linked.changes import Changes
from dpsynth.methods.linked.timeautodiff import TimeAutoDiff
from dpsynth.methods.marginal.method import fit_mixture
from dpsynth.methods.neural.descent import Descent
from dpsynth.methods.neural.features import Features
from dpsynth.methods.neural.models.generator import Batch
from dpsynth.methods.settings import MarginalSettings
from dpsynth.sampling.decoder import Link

_CHANGES_SHARE = 0.4
_CHANGES_LOSS = 3.0
_ENCODER_STEPS = 40
_BATCH_ROWS, _POOL_BATCHES = 1200, 16


class Measured:
    def __init__(self, task: Task, random: np.random.Generator) -> None:
        self._task, self._random, self._features = task, random, Features(task.columns)
        self._max_rows = task.table.max_rows
        self._pairs: Tensor | None = None
        self._changes: Changes | None = None
        self._pool: list[tuple[Tensor, Tensor]] = []

    def buy(self, moving: list[int], budget: float) -> list[Link]:
        if moving:
            self._changes = Changes(self._task, moving, _CHANGES_SHARE * budget)
            budget *= 1 - _CHANGES_SHARE
        mixture, links = fit_mixture(self._task, MarginalSettings(), budget, self._random)
        self._pairs = self._features.pairs_of(mixture)
        return links

    def histories(self, model: TimeAutoDiff) -> tuple[Tensor, Tensor]:
        """A batch and its latents. Those are drawn many batches at a time, which is far quicker."""
        if not self._pool:
            people = max(int(_BATCH_ROWS / model.timeline.mean_length), 64)
            outline = model.outline(model.timeline.draw(people * _POOL_BATCHES, self._random))
            latents = model.latents(outline)
            self._pool = list(zip(outline.split(people), latents.split(people), strict=True))
        outline, latents = self._pool.pop()
        return model.unfold(outline, latents), latents

    def error(self, model: TimeAutoDiff) -> Tensor:
        history, latents = self.histories(model)
        present = history.amax(dim=-1) > 0
        # The measurements saw only some of the rows of people who have many.
        seen = (self._max_rows / present.sum(dim=1, keepdim=True)).clamp(max=1).expand_as(present)
        weights, chances = (
            seen[present] / seen[present].sum(),
            model.chances(history, latents)[present],
        )
        batch = Batch(chances, weights, chances[:, :0])
        error = self._features.pull * self._features.drift(batch)
        if self._pairs is not None:
            error = error + self._features.gap(batch, self._pairs)
        if self._changes is not None:
            before = torch.cat([torch.zeros_like(history[:, :1]), history[:, :-1]], dim=1)[present]
            error = error + _CHANGES_LOSS * self._changes.error(before, chances, weights)
        return error

    def imitate(self, model: TimeAutoDiff, steps: int) -> TimeAutoDiff:
        self._pool = []
        descent = Descent(model, model.learning_rate)
        descent.run(lambda: self.error(model), steps, settle=True)
        return descent.average

    def teach_encoder(self, model: TimeAutoDiff) -> None:
        """On the model's own histories, so that DP-SGD starts from an encoder that fits."""

        def loss() -> Tensor:
            history = self.histories(model)[0]
            return model.losses(history, torch.randn(len(history), model.draws)).mean()

        encoder = torch.nn.ModuleList([model.embed, model.encoder, model.to_latent])
        Descent(encoder, model.learning_rate).run(loss, _ENCODER_STEPS, settle=True)
