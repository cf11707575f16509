"""The PATE trainer: teachers vote on generated rows, a student learns, a generator follows it."""

import math

import numpy as np
import torch

from dpsynth.methods.base import Task
from dpsynth.methods.neural.descent import Descent
from dpsynth.methods.neural.free_loss import FreeLoss
from dpsynth.methods.neural.models.generator import Generator, RowModel, even_noise
from dpsynth.methods.neural.panels import GaussianPanel, LaplacePanel, Panel
from dpsynth.methods.neural.stand_ins import StandIns
from dpsynth.methods.settings import PateSettings

STAGE = "Teachers' votes"
_CLOSING_ROUNDS = 3
_MOST_REWEIGHTINGS = 8


def train(
    generator: Generator,
    free: FreeLoss,
    task: Task,
    settings: PateSettings,
    random: np.random.Generator,
) -> Generator:
    """Spend all that is left of the budget, and return the average of the generator's weights."""
    batch_size = settings.batch_size or 512 * task.effort
    noise = even_noise(generator.noise_size, random)
    panel: Panel = (
        LaplacePanel(task, free.features, settings)
        if settings.aggregator == "laplace"
        else GaussianPanel(task, free.features, settings, free.pairs)
    )

    def loss() -> torch.Tensor:
        batch = generator.batch(noise(batch_size))
        return panel.loss(batch) + free(batch, panel.pull) + free.on_stand_ins(generator)

    # Losses that are meant for real rows get generated ones, weighted by the student.
    needs_rows = free.predictor is not None or isinstance(generator, RowModel)
    between = math.ceil(panel.rounds / _MOST_REWEIGHTINGS)
    descent = Descent(generator, generator.learning_rate)
    for done in range(panel.rounds):
        generated = descent.average.mixture(random)
        panel.teach(generated, random)
        if needs_rows and done % between == 0:
            free.stand_ins = StandIns(generated, random)
            free.stand_ins.reweight(panel.log_odds(free.stand_ins.rows))
            if free.predictor is not None:
                free.stand_ins.teach(free.predictor, panel.steps)
        descent.run(loss, panel.steps)
        task.progress(STAGE, done + 1, panel.rounds)
    descent.run(loss, _CLOSING_ROUNDS * panel.steps, settle=True)
    return descent.average
