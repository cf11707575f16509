"""The features in which teachers and students compare rows."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from dpsynth.arrays import Ints
from dpsynth.encoding.binning import BinnedColumn
from dpsynth.methods.base import Task
from dpsynth.methods.neural.descent import Descent
from dpsynth.methods.neural.models.generator import Batch, Generator, LossOf, RowModel, sobol_noise
from dpsynth.methods.neural.models.layers import RARITY_FLOOR, Blocks, draw_bins
from dpsynth.methods.settings import Settings
from dpsynth.private.gradients import one_hot
from dpsynth.sampling.samplers import Mixture


class Features:
    """One-hots less each bin's noisy share, scaled up where the bin is rare.

    On raw one-hots the votes would go to the shares, which are known already.
    """

    def __init__(self, columns: Sequence[BinnedColumn]) -> None:
        self._widths = [column.size for column in columns]
        self.shares = torch.tensor(np.concatenate([column.shares for column in columns])).float()
        self.scales = (self.shares + RARITY_FLOOR).rsqrt()
        self.membership = Blocks.membership(self._widths)
        self.cross_column = 1 - self._column_totals(torch.eye(len(self.shares)))
        """One for each pair of bins that belong to different columns."""
        self.pull = 0.6 * len(columns)
        """The weight of `drift` against `gap`."""

    def __call__(self, probabilities: Tensor) -> Tensor:
        return (probabilities - self.shares) * self.scales

    def one_hot(self, codes: Ints) -> Tensor:
        return one_hot(codes, self._widths)

    def straight_through(self, probabilities: Tensor) -> Tensor:
        """A drawn row for each row of chances, whose gradient passes to those chances.

        A critic could tell chances from real rows at a glance.
        """
        drawn = draw_bins(probabilities, torch.rand(len(probabilities), len(self._widths)))
        # ReinMax (Liu et al., 2023) takes the softmax's slope halfway to the drawn row as well,
        # which makes the gradient exact for a quadratic critic.
        halfway = (drawn + probabilities.detach()) / 2
        moved = halfway * probabilities.log()
        soft = 2 * (moved - halfway * self._column_totals(moved)) - probabilities / 2
        return drawn + (soft - soft.detach())

    def pairs(self, probabilities: Tensor, weights: Tensor) -> Tensor:
        """The mean product of each two features of different columns.

        It is linear in each column, so chances give exactly what their draws give on average.
        """
        features = self(probabilities)
        return features.T @ (features * weights[:, None]) * self.cross_column

    def pairs_of(self, mixture: Mixture) -> Tensor:
        probabilities = torch.tensor(np.hstack(mixture.probabilities)).float()
        return self.pairs(probabilities, torch.tensor(mixture.weights).float())

    def likeness(self, queries: Tensor) -> Tensor:
        """For each bin and query, the inner product of their features within the bin's column."""
        weighted = queries * self.scales
        return (weighted - self._column_totals(weighted * self.shares)).T

    def one_way_error(self, batch: Batch) -> Tensor:
        """The squared error in the bins' shares."""
        return self(batch.weights @ batch.probabilities).square().sum()

    def two_way_error(self, batch: Batch, pairs: Tensor) -> Tensor:
        """The squared error in the mean pair features. No gradient goes to the rows' weights."""
        features, weights = self(batch.probabilities), batch.weights.detach()
        with torch.no_grad():
            error = self.pairs(batch.probabilities, weights) - pairs
            # The error is symmetric, so its gradient takes one product where autograd takes two.
            slopes = 4 * weights[:, None] * (features @ error)
        return error.square().sum() + (slopes * (features - features.detach())).sum()

    def _column_totals(self, values: Tensor) -> Tensor:
        """For each bin, the sum over the bins of its column."""
        return self.membership.times_transposed(self.membership.times(values))


_POOL = 16_384
_BATCH_SIZE = 256
_RATE = 0.02


class PseudoData:
    def __init__(self, model: Mixture, rows: int, random: np.random.Generator) -> None:
        self._codes = model.sample(rows, random)
        self._widths = [probabilities.shape[1] for probabilities in model.probabilities]
        self._random = random

    @property
    def rows(self) -> Tensor:
        return one_hot(self._codes, self._widths)

    def reweight(self, log_weights: Tensor) -> None:
        self._codes = self._codes[
            torch.multinomial(log_weights.softmax(0), len(self._codes), True).cpu().numpy()
        ]

    def draw(self, count: int = _BATCH_SIZE) -> Tensor:
        return one_hot(
            self._codes[self._random.integers(len(self._codes), size=count)], self._widths
        )

    def losses(self, loss: nn.Module, count: int = _BATCH_SIZE) -> Tensor:
        losses: Tensor = loss(self.draw(count), torch.randn(count, getattr(loss, "draws", 0)))
        return losses

    def teach(self, loss: nn.Module, steps: int) -> None:
        Descent(loss, _RATE).run(lambda: self.losses(loss).mean(), steps, decay=True)


_ROW_LOSS = 0.002  # small, since matching pairs is the more exact of the two
_UNMATCHED = 0.1  # where the row loss is all that there is
_PRETRAINING_STEPS = 100


class MatchingLoss:
    """The pull toward the noisy shares, a generator's own losses, and its auxiliary predictor."""

    def __init__(
        self,
        generator: Generator,
        task: Task,
        start: Mixture | None,
        settings: Settings,
        random: np.random.Generator,
    ) -> None:
        self._random, self._warm_steps = random, settings.scaled(_WARM_STEPS)
        self.features = Features(task.columns)
        self.pairs = None if start is None else self.features.pairs_of(start)
        """What the warm start measured, if there was one."""
        self.predictor = generator.predictor()
        known = start or Mixture.independent([column.shares for column in task.columns])
        self.pool_size = settings.scaled(_POOL, least=512)
        rows = self.pool_size * (1 if _matches_moments(generator) else 8)
        self.pseudo_data = PseudoData(known, rows, random)
        for part in (generator.autoencoder(), self.predictor):
            if part is not None:
                self.pseudo_data.teach(part, settings.scaled(_PRETRAINING_STEPS, least=2))

    def __call__(self, batch: Batch, pull: float | None = None) -> Tensor:
        loss = (pull or self.features.pull) * self.features.one_way_error(batch) + batch.penalty
        if self.predictor is not None:
            rows = self.features.straight_through(batch.probabilities)
            loss = loss + self.predictor.disagreement(rows, batch.weights)
        return loss

    def two_way_error(self, batch: Batch) -> Tensor:
        """The error in the pairs that the warm start measured."""
        return (
            torch.zeros(())
            if self.pairs is None
            else self.features.two_way_error(batch, self.pairs)
        )

    def of_warm_start(
        self, generator: Generator, noise: Callable[[int], Tensor], rows: int
    ) -> Tensor:
        """How far a generator is from what the warm start measured."""
        if not _matches_moments(generator):
            assert isinstance(generator, RowModel)
            return _UNMATCHED * self.pseudo_data.losses(LossOf(generator), rows).mean()
        batch = generator.batch(noise(rows))
        return self.two_way_error(batch) + self(batch)

    def imitate(self, generator: Generator) -> Generator:
        """The warm start: match the generator's one- and two-way marginals to the mixture's."""
        noise = sobol_noise(generator.noise_size, self._random)

        def loss() -> Tensor:
            error = self.of_warm_start(generator, noise, _WARM_BATCH_SIZE)
            return error + self.on_pseudo_data(generator)

        descent = Descent(generator, generator.learning_rate)
        descent.run(loss, self._warm_steps, decay=True)
        return descent.average

    def on_pseudo_data(self, generator: Generator) -> Tensor:
        if not (isinstance(generator, RowModel) and generator.matches_moments):
            return torch.zeros(())
        return _ROW_LOSS * self.pseudo_data.losses(LossOf(generator)).mean()


def _matches_moments(generator: Generator) -> bool:
    return not isinstance(generator, RowModel) or generator.matches_moments


STAGE = "Warm start"
_WARM_STEPS = 600
_WARM_BATCH_SIZE = 512
