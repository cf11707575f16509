"""The rounds of the default method: divide the budget among the terms, measure, and refit."""

from collections.abc import Sequence

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.methods.base import Method, Task, Trained
from dpsynth.methods.marginal.dependencies import find_links
from dpsynth.methods.marginal.estimation import Estimator
from dpsynth.methods.marginal.posterior import Posterior
from dpsynth.methods.marginal.terms import Basis, pairs, singles, triples
from dpsynth.methods.settings import MarginalSettings, Settings
from dpsynth.private.vectors import Products, clipping, features_of
from dpsynth.sampling.decoder import Link
from dpsynth.sampling.samplers import Mixture

STAGE = "Marginals"
# These, and the exponents below, were set by hand on the first five tables of docs/benchmarks.md.
_FIRST_COMPONENTS = 256  # until the last refit
_WIDE = 400  # a table with this many features gets half as many components
_STEPS, _LAST_STEPS = 70, 200  # of each refit
_SIMULATED_ROWS = 6144
_TRIPLE_HEADS, _TRIPLE_TAILS = 300, 64  # a triple is one of these pairs times one of these features
_BIAS_ERROR = 0.1  # the relative error of the simulated clipping bias


class Marginal(Method):
    """Noisy marginals, adaptively weighted, fitted by a mixture of product distributions."""

    settings_type = MarginalSettings

    @classmethod
    def fallback(cls, settings: Settings) -> "Marginal":
        """What a method with these settings hands a table to, if it cannot serve it."""
        method = cls("marginal")
        method.settings = MarginalSettings(settings.effort)
        return method

    def train(self, task: Task, random: np.random.Generator) -> Trained:
        mixture, links = fit_mixture(task, self.settings, task.table.remaining.mu_squared, random)
        task.end_stage("marginals")
        return Trained(self.name, mixture, links)


def fit_mixture(
    task: Task, settings: MarginalSettings, budget: float, random: np.random.Generator
) -> tuple[Mixture, list[Link]]:
    """Spend `budget` on marginals, and return their mixture and the exact dependencies found.

    Pairs of columns are measured at first, and triples too once the pairs are known.
    """
    if not task.columns:
        return Mixture.independent([]), []
    snr = task.snr(budget)
    # Clipping trades noise for a bias, which is worth less as the noise falls.
    clip_factor = max(0.8, (snr / 1800) ** 0.35)
    basis = Basis.of(task.columns)
    components = settings.components or (1024 if len(basis.column) < _WIDE else 512)
    estimator = Estimator(task.columns, basis, min(components, _FIRST_COMPONENTS), random)
    posteriors = [singles(task, basis)]
    if len(task.columns) >= 2:
        posteriors.append(pairs(task, basis))

    def refit(steps: int) -> None:
        steps = settings.steps or settings.scaled(steps, least=3)
        estimator.fit(posteriors, steps, floor=0.5 / snr**2, penalty=snr / 4)

    rounds, reserve = settings.rounds, task.table.remaining.mu_squared - budget
    links: list[Link] = []
    for done in range(rounds):
        if done == (rounds + 1) // 2 and len(task.columns) >= 3:
            size = (round(_TRIPLE_HEADS * max(1, snr / 3000) ** 0.4), _TRIPLE_TAILS)
            posteriors.append(triples(task, basis, posteriors[1], estimator.predict, *size))
        if done == rounds - 1:
            links = find_links(task, estimator.mixture, budget)
        generated = estimator.mixture.sample(_SIMULATED_ROWS, random)
        left = task.table.remaining.mu_squared - reserve
        measure(task, basis, posteriors, generated, left / (rounds - done), left, clip_factor)
        refit(_STEPS)
        task.progress(STAGE, done + 1, rounds + 1)
    estimator.grow(components)
    refit(_LAST_STEPS)
    estimator.rake(np.concatenate([column.margins for column in task.columns]))
    task.progress(STAGE, rounds + 1, rounds + 1)
    return estimator.mixture, links


def measure(
    task: Task,
    basis: Basis,
    posteriors: Sequence[Posterior],
    generated: Ints,
    cost: float,
    budget_left: float,
    clip_factor: float,
) -> None:
    """Spend `cost` on one query, weighted as is best for `budget_left`, and update `posteriors`.

    Rows are clipped at `clip_factor` times the mean squared length. The query is simulated on the
    `generated` rows, to price each term and to estimate the clipping bias.
    """
    ends = np.cumsum([len(posterior.mean) for posterior in posteriors])[:-1]
    bins = [column.bins for column in task.columns]
    terms = [posterior.terms for posterior in posteriors]
    features = features_of(generated, [matrix.astype(np.float32) for matrix in basis.matrices])
    uniform = np.full(len(generated), 1 / len(generated), dtype=np.float32)

    def query(weights: Floats) -> Products:
        return Products(bins, basis.matrices, terms, np.split(weights, ends))

    # A term too rare to show among the generated rows still costs something.
    floor = np.concatenate([basis.variance[part.factors].prod(axis=0) for part in terms])
    prices = 0.8 * np.concatenate([part.sums(features**2, uniform) for part in terms]) + 0.2 * floor
    wanted = _water_fill(
        np.concatenate([posterior.variance for posterior in posteriors]),
        np.concatenate([posterior.importance for posterior in posteriors]),
        prices,
        budget_left * (task.rows / task.table.max_rows) ** 2,
    )
    weights = np.sqrt(wanted / (clip_factor * wanted @ prices))
    answer = task.table.sum(query(weights), task.table.max_rows, cost)

    simulated = query(weights.astype(np.float32))
    kept = clipping(simulated.squared_lengths(features)).astype(np.float32)
    shortfall = uniform - kept / kept.sum()
    bias = simulated.sums(features, shortfall)
    scale = weights * task.rows * float(kept.mean())
    values = np.divide(answer.values, scale, out=np.zeros(len(scale)), where=scale > 0) + bias
    bias_variance = (_BIAS_ERROR * bias) ** 2 + simulated.sums(features**2, shortfall**2)
    precision = scale**2 / (answer.sigma**2 + scale**2 * bias_variance)
    parts = np.split(np.stack([values, precision]), ends, axis=1)
    for posterior, part in zip(posteriors, parts, strict=True):
        posterior.observe(*part)


def _water_fill(variance: Floats, importance: Floats, prices: Floats, budget: float) -> Floats:
    """The precision to buy for each term, to minimise the importance-weighted variance."""
    precision, demand = 1 / variance, np.sqrt(importance / prices)
    # A term gets precision once the level passes its threshold.
    order = np.argsort(precision / demand)
    levels = (budget + np.cumsum((precision * prices)[order])) / np.cumsum((demand * prices)[order])
    wanted = np.maximum(levels.min() * demand - precision, 0)
    wanted[order[0]] += 1e-9 * precision[order[0]]  # something, however small the budget
    return np.asarray(wanted)
