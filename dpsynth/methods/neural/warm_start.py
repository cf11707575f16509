"""Trains a network on a model of noisy marginals. That is post-processing, so it costs nothing."""

import numpy as np
import torch

from dpsynth.methods.base import Task
from dpsynth.methods.neural.descent import Descent
from dpsynth.methods.neural.free_loss import FreeLoss
from dpsynth.methods.neural.models.generator import Generator, even_noise

STAGE = "Warm start"
_STEPS = 600
_BATCH_SIZE = 512


def imitate(
    generator: Generator, free: FreeLoss, task: Task, random: np.random.Generator
) -> Generator:
    """Match the generator's one- and two-way marginals to the model's."""
    noise = even_noise(generator.noise_size, random)

    def loss() -> torch.Tensor:
        return free.of_warm_start(generator, noise, _BATCH_SIZE) + free.on_stand_ins(generator)

    descent = Descent(generator, generator.learning_rate)
    descent.run(loss, _STEPS, settle=True)
    task.progress(STAGE, 1, 1)
    return descent.average
