"""The PATE trainer: teachers vote on generated rows, a student learns, a generator follows it.

An aggregator has teachers and the `student` that suits them. It holds `rounds` votes, after each of
which the generator takes `steps`.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from accounting import LaplaceVotes, affordable_votes
from dpsynth.arrays import Ints
from dpsynth.methods.base import Task
from dpsynth.methods.neural.descent import Descent
from dpsynth.methods.neural.matching import Features, MatchingLoss
from dpsynth.methods.neural.models.generator import Generator, RowModel, sobol_noise
from dpsynth.methods.neural.students import NetworkStudent, QuadraticStudent
from dpsynth.methods.settings import PateSettings
from dpsynth.private.expressions import Crossed, Partition
from dpsynth.private.teachers import QuadraticVotes
from dpsynth.sampling.samplers import Mixture

STAGE = "Teachers' votes"
# These, and the defaults of the settings below, were set by hand on the adult and credit tables.
_CLOSING_ROUNDS = 3  # of the generator's steps, after the last vote
_MOST_REFRESHES = 8  # of the pseudo-data
_ROWS_PER_BLOCK = 128
_SHORTEST_VOTE = 1e-10
"""Clipping to so short a length scales every teacher's vote to the same one."""
# Limits on the time and memory of the Laplace aggregator.
_MOST_LAPLACE_ROUNDS = 1000
_MOST_TEACHER_WEIGHTS = 2_000_000
_MOST_PAIR_CELLS = 1000


def train(
    generator: Generator,
    matching: MatchingLoss,
    task: Task,
    settings: PateSettings,
    random: np.random.Generator,
) -> Generator:
    """Spend all that is left of the budget, and return the average of the generator's weights."""
    batch_size = settings.batch_size or 512 * _batch_factor(task)
    noise = sobol_noise(generator.noise_size, random)
    aggregator = (
        LaplaceAggregator(task, matching.features, settings)
        if settings.aggregator == "laplace"
        else GaussianAggregator(task, matching.features, settings, matching.pairs)
    )

    def loss() -> Tensor:
        batch = generator.batch(noise(batch_size))
        error = aggregator.student.loss(batch) + matching(batch, aggregator.one_way_weight)
        return error + matching.on_pseudo_data(generator)

    # Losses that are meant for real rows get generated ones, weighted by the student.
    needs_rows = matching.predictor is not None or isinstance(generator, RowModel)
    between = math.ceil(aggregator.rounds / _MOST_REFRESHES)
    descent = Descent(generator, generator.learning_rate)
    for done in range(aggregator.rounds):
        generated = descent.average.mixture(random)
        aggregator.vote(generated, random)
        if needs_rows and done % between == 0:
            matching.refresh(generated, aggregator.student.log_odds, aggregator.steps)
        descent.run(loss, aggregator.steps)
        task.progress(STAGE, done + 1, aggregator.rounds)
    descent.run(loss, _CLOSING_ROUNDS * aggregator.steps, decay=True)
    return descent.average


class GaussianAggregator:
    """Every person is a teacher, and their soft votes are summed with Gaussian noise."""

    def __init__(
        self, task: Task, features: Features, settings: PateSettings, start: Tensor | None
    ) -> None:
        self.rounds, self.steps = settings.rounds or 8, settings.steps or settings.scaled(70)
        self.one_way_weight = features.one_way_weight
        self._task, self._features = task, features
        self._queries = settings.queries or 2048
        self._simulated_rows = 4096 * _batch_factor(task)
        self._cost = task.table.remaining.mu_squared / self.rounds
        self.student = (
            QuadraticStudent(features, torch.zeros_like(features.cross_column), spread=0.1)
            if start is None
            else QuadraticStudent(features, start, spread=0.02)
        )

    def vote(self, generated: Mixture, random: np.random.Generator) -> None:
        """Spend one round's budget on scores for generated rows, and train the student on them."""
        queries = self._features(self._features.one_hot(generated.sample(self._queries, random)))
        columns = [column.bins for column in self._task.columns]
        products = self._features.inner_products(queries)
        teachers = QuadraticVotes(columns, products.detach().cpu().numpy())
        votes = self._task.table.sum(teachers, _SHORTEST_VOTE, self._cost).over(_SHORTEST_VOTE)
        length, bias = _simulate(teachers, generated.sample(self._simulated_rows, random))
        scale = length / self._task.people
        scores = torch.as_tensor(votes.values * scale).float() + bias
        # The simulation has sampling noise of its own, which is what is left as ε grows.
        simulation_sigma = 0.3 * length / math.sqrt(self._queries * self._simulated_rows)
        self.student.learn(queries, scores, math.hypot(votes.sigma * scale, simulation_sigma))


def _simulate(teachers: QuadraticVotes, generated: Ints) -> tuple[float, Tensor]:
    """Let generated rows vote, to see what scaling each teacher to unit length does.

    Returns the typical length that it divides by, and the bias against teachers with rare values.
    """
    plain, scaled = torch.zeros(2, teachers.size)
    shrinkage = 0.0
    for block in np.array_split(generated, len(generated) // _ROWS_PER_BLOCK):
        scores = torch.as_tensor(teachers.of_rows(block), dtype=torch.float32)
        inverse_lengths = scores.norm(dim=1).clamp(min=1e-3).reciprocal()
        plain += scores.sum(dim=0)
        scaled += inverse_lengths @ scores
        shrinkage += float(inverse_lengths.sum())
    return len(generated) / shrinkage, plain / len(generated) - scaled / shrinkage


class LaplaceAggregator:
    """The paper's algorithm: trained teachers on shards, and a Laplace noisy max."""

    def __init__(self, task: Task, features: Features, settings: PateSettings) -> None:
        budget = task.table.remaining
        mu = math.sqrt(budget.mu_squared)
        self._features = features
        self._queries = settings.queries or 64
        # A vote is 2λ-DP, so V of them come to about μ = 2λ√V.
        planned = self._queries * (settings.rounds or 64)
        inverse_scale = settings.inverse_scale or min(mu / (2 * math.sqrt(planned)), 10.0)
        votes = affordable_votes(inverse_scale, mu, budget.delta)
        votes = min(votes, self._queries * (settings.rounds or _MOST_LAPLACE_ROUNDS))
        shards = settings.teachers or round(min(max(task.people / 10, 2), 20 / inverse_scale + 2))
        # One layer cannot relate two columns by itself, so the teachers see pairs of them too.
        self._widths, self._pairs = np.array(task.widths), _small_pairs(task.widths)
        bins = [column.bins for column in task.columns]
        columns: list[Partition] = [
            *bins,
            *(Crossed(bins[first], bins[second]) for first, second in self._pairs),
        ]
        shards = min(shards, _MOST_TEACHER_WEIGHTS // sum(column.size for column in columns))
        self._teachers = task.table.start_pate(columns, shards, LaplaceVotes(inverse_scale, votes))
        self.student = NetworkStudent(features)
        self.rounds, self.steps = math.ceil(votes / self._queries), settings.steps or 1
        self.one_way_weight = 10.0

    def vote(self, generated: Mixture, random: np.random.Generator) -> None:
        """Have the teachers label generated rows, and train the student on the noisy labels."""
        queries = generated.sample(min(self._queries, self._teachers.votes_left), random)
        practice = generated.sample(self._queries, random)
        labels = self._teachers.vote(self._with_pairs(practice), self._with_pairs(queries))
        self.student.learn(self._features(self._features.one_hot(queries)), torch.tensor(labels))

    def _with_pairs(self, codes: Ints) -> Ints:
        first, second = self._pairs.T
        return np.hstack([codes, codes[:, first] * self._widths[second] + codes[:, second]])


def _small_pairs(widths: Sequence[int]) -> Ints:
    """The pairs of columns with the fewest cells, as many as the teachers have room for."""
    pairs = np.transpose(np.triu_indices(len(widths), 1))
    cells = np.take(widths, pairs).prod(axis=1)
    order = np.argsort(cells, kind="stable")
    return pairs[order[np.cumsum(cells[order]) <= _MOST_PAIR_CELLS]]


def _batch_factor(task: Task) -> int:
    """A factor on batch sizes: less noisy votes are worth following with less batch noise."""
    snr = task.snr(task.table.remaining.mu_squared)
    return 1 if snr < 3000 else 2 if snr < 9000 else 4
