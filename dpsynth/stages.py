"""Runs the trainers that a recipe asks for, and notes what each stage of a fit took."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from dpsynth.devices import running_on
from dpsynth.encoding.links import Link
from dpsynth.methods import CUSTOM
from dpsynth.models.mixture import Sampler
from dpsynth.private.table import PrivateTable
from dpsynth.receipt import Stage
from dpsynth.recipe import Recipe
from dpsynth.training import marginals
from dpsynth.training.settings import DpsgdSettings, MarginalSettings, PateSettings
from dpsynth.training.task import Course, Histories, Task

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
    if recipe.generator is None or len(task.columns) < 2:
        # With fewer than two columns to relate, a network has nothing to learn.
        settings = settings if isinstance(settings, MarginalSettings) else MarginalSettings()
        mixture, links = marginals.train(task, settings, budget, random)
        stages.close("marginals")
        return "marginal", mixture, links

    with _training_with_torch(recipe.device):
        return recipe.method, *_train_network(task, recipe, stages, random)


def train_histories(task: Task, course: Course, recipe: Recipe, stages: Stages) -> Histories:
    from dpsynth.training.histories import training

    assert isinstance(recipe.settings, DpsgdSettings)
    random = np.random.default_rng(_TRAINING_SEED)
    with _training_with_torch(recipe.device):
        return training.train(
            task, course, recipe.warm_start, recipe.settings, stages.close, random
        )


@contextmanager
def _training_with_torch(device: str) -> Iterator[None]:
    """Whatever mode and random state the caller has, which are left as they were."""
    import torch

    with running_on(device, _TRAINING_SEED), torch.inference_mode(False), torch.enable_grad():
        yield


def _train_network(
    task: Task, recipe: Recipe, stages: Stages, random: np.random.Generator
) -> tuple[Sampler, list[Link]]:
    from dpsynth.training import dpsgd, pate, warm_start
    from dpsynth.training.free_loss import FreeLoss
    from dpsynth.training.layouts import lay_out

    kind = recipe.generator
    assert kind is not None
    generator, start = kind(lay_out(task, kind.encoding)), None
    links: list[Link] = []
    if recipe.warm_start > 0:
        cost = recipe.warm_start * task.table.remaining.mu_squared
        start, links = marginals.train(task, MarginalSettings(), cost, random)
        stages.close("warm start on marginals")
    free = FreeLoss(generator, task, start, random)
    if recipe.warm_start > 0:
        generator = warm_start.imitate(generator, free, task, random)
    if recipe.warm_start < 1 and isinstance(recipe.settings, PateSettings):
        generator = pate.train(generator, free, task, recipe.settings, random)
        stages.close("teachers' votes")
    if recipe.warm_start < 1 and isinstance(recipe.settings, DpsgdSettings):
        generator = dpsgd.train(generator, free, task, recipe.settings, random)
        stages.close("noisy gradients")
    generator.eval().match_shares(random)
    if recipe.method == CUSTOM:  # kept as its outputs, so that opening it needs no code of theirs
        return generator.mixture(random, round(task.rows)), links
    return generator.cpu(), links
