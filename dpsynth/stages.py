"""Runs the trainers that a recipe asks for, and notes what each stage of a fit took."""

import numpy as np

from dpsynth.encoding.links import Link
from dpsynth.methods import generator_class
from dpsynth.models.mixture import Sampler
from dpsynth.private.table import PrivateTable
from dpsynth.receipt import Stage
from dpsynth.recipe import Recipe
from dpsynth.training import marginals
from dpsynth.training.settings import MarginalSettings, PateSettings
from dpsynth.training.task import Task

# Training is post-processing, so its randomness is public. Fixing it makes the model a function
# of the noisy answers alone, which record and replay relies on.
_TRAINING_SEED = 0


class Stages:
    def __init__(self, table: PrivateTable) -> None:
        self.closed: tuple[Stage, ...] = ()
        self._table = table
        self._budget = table.remaining.mu_squared

    def close(self, name: str) -> None:
        share = self._table.spent.mu_squared / self._budget - sum(s.share for s in self.closed)
        self.closed += (Stage(name, share),)


def train(task: Task, recipe: Recipe, stages: Stages) -> tuple[str, Sampler, list[Link]]:
    """Spend the rest of the budget. Returns the method that ran, and what it learnt."""
    random = np.random.default_rng(_TRAINING_SEED)
    settings, budget = recipe.settings, task.table.remaining.mu_squared
    if not isinstance(settings, PateSettings) or len(task.columns) < 2:
        # With fewer than two columns to relate, a network has nothing to learn.
        settings = settings if isinstance(settings, MarginalSettings) else MarginalSettings()
        mixture, links = marginals.train(task, settings, budget, random)
        stages.close("marginals")
        return "marginal", mixture, links

    import torch

    from dpsynth.training import pate, warm_start

    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
        torch.default_generator.manual_seed(_TRAINING_SEED)
        generator, start, links = generator_class(recipe.method)(task.widths), None, []
        generator.start_from(np.concatenate([column.shares for column in task.columns]))
        if recipe.warm_start > 0:
            cost = recipe.warm_start * budget
            start, links = marginals.train(task, MarginalSettings(), cost, random)
            generator = warm_start.imitate(generator, start, task, random)
            stages.close("warm start on marginals")
        if recipe.warm_start < 1:
            generator = pate.train(generator, task, settings, random, start)
            stages.close("teachers' votes")
    return recipe.method, generator, links
