"""Trains a network on a model of noisy marginals. That is post-processing, so it costs nothing."""

import torch

from dpsynth.models.generator import Generator
from dpsynth.models.mixture import Mixture
from dpsynth.training.descent import Descent
from dpsynth.training.features import Features
from dpsynth.training.task import Task

STAGE = "Warm start"
_STEPS = 600
_BATCH_SIZE = 512


def imitate(generator: Generator, model: Mixture, task: Task) -> Generator:
    """Match the generator's one- and two-way marginals to the model's."""
    features = Features(task.columns)
    pairs = features.pairs_of(model)

    def loss() -> torch.Tensor:
        first, second = generator.generate(_BATCH_SIZE).tensor_split(2)
        gaps = (features.pairs(first) - pairs) * (features.pairs(second) - pairs)
        return gaps.sum() + 0.6 * len(task.columns) * features.drift(first, second)

    descent = Descent(generator, generator.learning_rate)
    descent.run(loss, _STEPS, settle=True)
    task.progress(STAGE, 1, 1)
    return descent.average.requires_grad_()
