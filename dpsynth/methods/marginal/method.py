"""The rounds of measuring and refitting."""

import numpy as np

from dpsynth.methods.base import Method, Options, Task, Trained
from dpsynth.methods.marginal import priors
from dpsynth.methods.marginal.dependencies import find_links
from dpsynth.methods.marginal.directions import Directions
from dpsynth.methods.marginal.estimation import Estimator
from dpsynth.methods.marginal.measuring import measure
from dpsynth.methods.settings import MarginalSettings
from dpsynth.sampling.decoder import Link
from dpsynth.sampling.samplers import Mixture

STAGE = "Marginals"
_FIRST_COMPONENTS = 256
_STEPS, _LAST_STEPS = 70, 200
_REHEARSAL_ROWS = 6144
_TRIPLE_TAILS = 64
_WIDE = 400


class Marginal(Method):
    """Noisy marginals, adaptively weighted, fitted by a mixture of product distributions."""

    settings_type = MarginalSettings

    @classmethod
    def by_default(cls) -> "Marginal":
        """For a method that cannot serve a table to hand it to."""
        return cls("marginal", Options())

    def train(self, task: Task, random: np.random.Generator) -> Trained:
        mixture, links = fit_mixture(task, self.settings, task.table.remaining.mu_squared, random)
        task.end_stage("marginals")
        return Trained(self.name, mixture, links)


def fit_mixture(
    task: Task, settings: MarginalSettings, budget: float, random: np.random.Generator
) -> tuple[Mixture, list[Link]]:
    """Spend `budget`: on pairs of columns at first, and on triples too once pairs are known."""
    if not task.columns:
        return Mixture.independent([]), []
    snr = task.snr(budget)
    # Clipping trades noise for a bias, which is worth less as the noise falls.
    headroom = max(0.8, (snr / 1800) ** 0.35)
    directions = Directions.of(task.columns)
    components = settings.components or (1024 if len(directions.column) < _WIDE else 512)
    estimator = Estimator(task.columns, directions, min(components, _FIRST_COMPONENTS), random)
    beliefs = [priors.singles(task, directions)]
    if len(task.columns) >= 2:
        beliefs.append(priors.pairs(task, directions))

    def refit(steps: int) -> None:
        estimator.fit(beliefs, settings.steps or steps, floor=0.5 / snr**2, hold=snr / 4)

    rounds, reserve = settings.rounds, task.table.remaining.mu_squared - budget
    links: list[Link] = []
    for done in range(rounds):
        if done == (rounds + 1) // 2 and len(task.columns) >= 3:
            size = (round(300 * max(1, snr / 3000) ** 0.4), _TRIPLE_TAILS)
            beliefs.append(priors.triples(task, directions, beliefs[1], estimator.predict, *size))
        if done == rounds - 1:
            links = find_links(task, estimator.mixture, budget)
        generated = estimator.mixture.sample(_REHEARSAL_ROWS, random)
        left = task.table.remaining.mu_squared - reserve
        measure(task, directions, beliefs, generated, left / (rounds - done), left, headroom)
        refit(_STEPS)
        task.progress(STAGE, done + 1, rounds + 1)
    estimator.grow(components)
    refit(_LAST_STEPS)
    estimator.confine(np.concatenate([column.margins for column in task.columns]))
    task.progress(STAGE, rounds + 1, rounds + 1)
    return estimator.mixture, links
