"""The marginal trainer."""

import numpy as np

from dpsynth.models.mixture import Mixture
from dpsynth.training.settings import MarginalSettings
from dpsynth.training.task import Task


def train(
    task: Task, settings: MarginalSettings, budget: float, random: np.random.Generator
) -> Mixture:
    return Mixture.independent([column.shares for column in task.columns])
