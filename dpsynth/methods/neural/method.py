"""Any generator as a method: a warm start on marginals, and then PATE or DP-SGD."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import make_dataclass
from typing import Any, Literal

import numpy as np
import torch

from dpsynth.arrays import Floats
from dpsynth.errors import InputError
from dpsynth.methods.base import Method, Options, Task, Trained
from dpsynth.methods.marginal.method import Marginal, fit_mixture
from dpsynth.methods.neural.models.generator import Generator
from dpsynth.methods.settings import (
    DpsgdSettings,
    MarginalSettings,
    PateSettings,
    Settings,
    read_settings,
)
from dpsynth.sampling.decoder import Link
from dpsynth.sampling.devices import choose_device, running_on
from dpsynth.sampling.samplers import Sampler

WARM_START_STAGE = "Warm start"
DEFAULT_WARM_START = 0.8  # set by hand; docs/benchmarks.md compares it with 0 and 1


class NetworkMethod(Method):
    """What all methods that train a network share: a trainer, a warm start and a device."""

    neural = True
    most_columns = 400

    def choose_trainer(self, options: Options, trainers: Sequence[str], advice: str = "") -> str:
        """Take a network's options, and return its trainer: by default the first of `trainers`."""
        if options.privacy not in (None, *trainers):
            raise InputError(
                f"{self.name} trains only under {trainers[0]}. Leave out --privacy{advice}."
            )
        self.warm_start = DEFAULT_WARM_START if options.warm_start is None else options.warm_start
        self.device = choose_device(options.device, needs_torch=True)
        return options.privacy or trainers[0]

    @contextmanager
    def training(self) -> Iterator[None]:
        """Run on the device with gradients on, and then restore the caller's torch state."""
        with running_on(self.device), torch.inference_mode(False), torch.enable_grad():
            yield


class Neural(NetworkMethod):
    """Trains a subclass of `Generator`."""

    def __init__(self, name: str, options: Options | None, generator: type[Generator]) -> None:
        self.generator = generator
        super().__init__(name, options)

    @property
    def title(self) -> str:
        """What messages call the method."""
        return self.name

    def configure(self, options: Options) -> None:
        """Read the trainer's settings, and the generator's `choices` with them."""
        kind = self.generator
        trainer = self.choose_trainer(options, kind.trainers, ", or use ctgan")
        settings: type[Settings] = PateSettings if trainer == "pate" else DpsgdSettings
        if kind.choices:
            fields: list[Any] = [
                (name, Literal[tuple(values)], getattr(kind, name))
                for name, values in kind.choices.items()
            ]
            settings = make_dataclass(settings.__name__, fields, bases=(settings,), frozen=True)
        self.settings = read_settings(settings, options.settings, f"{self.title} under {trainer}")
        self.generator = kind.choosing({key: getattr(self.settings, key) for key in kind.choices})

    def train(self, task: Task, random: np.random.Generator) -> Trained:
        if len(task.columns) < 2:  # a network has nothing to relate
            return Marginal.fallback(self.settings).train(task, random)
        with self.training():
            generator, links = self._train(task, random)
            return self.finished(generator, links, task, random)

    def finished(
        self, generator: Generator, links: list[Link], task: Task, random: np.random.Generator
    ) -> Trained:
        """What is kept of a trained generator."""
        return Trained(self.name, generator.cpu(), links)

    def restore(
        self, tensors: Mapping[str, Floats], widths: Sequence[int], document: Mapping[str, Any]
    ) -> Sampler:
        return self.generator.from_tensors(tensors, widths)

    def _train(self, task: Task, random: np.random.Generator) -> tuple[Generator, list[Link]]:
        # Sampling needs none of these.
        from dpsynth.methods.neural import dpsgd, pate
        from dpsynth.methods.neural.encodings import lay_out
        from dpsynth.methods.neural.matching import MatchingLoss

        generator, start = self.generator(lay_out(task, self.generator.encoding)), None
        links: list[Link] = []
        if self.warm_start > 0:
            cost = self.warm_start * task.table.remaining.mu_squared
            start, links = fit_mixture(task, MarginalSettings(self.settings.effort), cost, random)
            task.end_stage("warm start on marginals")
        matching = MatchingLoss(generator, task, start, self.settings, random)
        if self.warm_start > 0:
            generator = matching.warm_start(generator)
            task.progress(WARM_START_STAGE, 1, 1)
        if self.warm_start < 1 and isinstance(self.settings, PateSettings):
            generator = pate.train(generator, matching, task, self.settings, random)
            task.end_stage("teachers' votes")
        elif self.warm_start < 1:
            generator = dpsgd.train(generator, matching, task, self.settings, random)
            task.end_stage("noisy gradients")
        generator.eval().match_shares(random)
        return generator, links
