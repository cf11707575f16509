"""The PATE trainer: teachers vote on generated rows, a student learns, a generator follows it."""

import numpy as np
import torch

from dpsynth.models.generator import Generator, even_noise
from dpsynth.models.mixture import Mixture
from dpsynth.training.descent import Descent
from dpsynth.training.features import Features
from dpsynth.training.panels import GaussianPanel, LaplacePanel, Panel
from dpsynth.training.settings import PateSettings
from dpsynth.training.task import Task

STAGE = "Teachers' votes"
_CLOSING_ROUNDS = 3


def train(
    generator: Generator,
    task: Task,
    settings: PateSettings,
    random: np.random.Generator,
    warm_start: Mixture | None = None,
) -> Generator:
    """Spend all that is left of the budget, and return the average of the generator's weights."""
    batch_size = settings.batch_size or 512 * task.effort
    noise = even_noise(generator.noise_size, random)
    features = Features(task.columns)
    start = None if warm_start is None else features.pairs_of(warm_start)
    panel: Panel = (
        LaplacePanel(task, features, settings)
        if settings.aggregator == "laplace"
        else GaussianPanel(task, features, settings, start)
    )

    def loss() -> torch.Tensor:
        chances = generator(noise(batch_size))
        return panel.loss(chances) + panel.pull * features.drift(chances)

    descent = Descent(generator, generator.learning_rate)
    for done in range(panel.rounds):
        panel.teach(descent.average.mixture(random), random)
        descent.run(loss, panel.steps)
        task.progress(STAGE, done + 1, panel.rounds)
    descent.run(loss, _CLOSING_ROUNDS * panel.steps, settle=True)
    return descent.average
