"""Trains a network on a model of noisy marginals. That is post-processing, so it costs nothing."""

import numpy as np
import torch

from dpsynth.models.generator import Generator, even_noise
from dpsynth.models.mixture import Mixture
from dpsynth.training.descent import Descent
from dpsynth.training.features import Features
from dpsynth.training.task import Task

STAGE = "Warm start"
_STEPS = 600
_BATCH_SIZE = 512


def imitate(
    generator: Generator, model: Mixture, task: Task, random: np.random.Generator
) -> Generator:
    """Match the generator's one- and two-way marginals to the model's."""
    features = Features(task.columns)
    noise = even_noise(generator.noise_size, random)
    pairs = features.pairs_of(model)

    def loss() -> torch.Tensor:
        chances = generator(noise(_BATCH_SIZE))
        return features.gap(chances, pairs) + features.pull * features.drift(chances)

    descent = Descent(generator, generator.learning_rate)
    descent.run(loss, _STEPS, settle=True)
    task.progress(STAGE, 1, 1)
    return descent.average.requires_grad_()
