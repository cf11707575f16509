"""Training that spends no budget: matching what has been measured, and learning from pseudo-data.

The warm start is this alone, and both trainers add it to their own loss.
"""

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

# Set by hand on the adult and credit tables.
_ONE_WAY_WEIGHT = 0.6  # for each column
_WARM_STEPS, _WARM_BATCH_SIZE = 600, 512
_PSEUDO_ROWS, _BATCH_SIZE = 16_384, 256
_PRETRAINING_STEPS, _PRETRAINING_RATE = 100, 0.02
_ROW_LOSS = 0.002  # a row model's own loss: small, since matching pairs is the more exact
_ROW_LOSS_ALONE = 0.1  # where that loss is all that there is


class Features:
    """The features in which rows are compared: one-hots less the noisy shares, scaled by rarity.

    On raw one-hots the votes would go to the shares, which are known already.
    """

    def __init__(self, columns: Sequence[BinnedColumn]) -> None:
        self._widths = [column.size for column in columns]
        self.shares = torch.tensor(np.concatenate([column.shares for column in columns])).float()
        self.scales = (self.shares + RARITY_FLOOR).rsqrt()
        self.membership = Blocks.membership(self._widths)
        self.cross_column = 1 - self._column_totals(torch.eye(len(self.shares)))
        """One for each pair of bins that belong to different columns."""
        self.one_way_weight = _ONE_WAY_WEIGHT * len(columns)
        """The weight of `one_way_error` against `two_way_error`."""

    def __call__(self, probabilities: Tensor) -> Tensor:
        return (probabilities - self.shares) * self.scales

    def one_hot(self, codes: Ints) -> Tensor:
        """Rows of bin codes as one-hots."""
        return one_hot(codes, self._widths)

    def straight_through(self, probabilities: Tensor) -> Tensor:
        """A drawn row for each row of probabilities, whose gradient passes to them.

        A critic could tell probabilities from real rows at a glance.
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

        It is linear in each column, so probabilities give exactly the mean of their draws.
        """
        features = self(probabilities)
        return features.T @ (features * weights[:, None]) * self.cross_column

    def pairs_of(self, mixture: Mixture) -> Tensor:
        """The `pairs` of a mixture's rows."""
        probabilities = torch.tensor(np.hstack(mixture.probabilities)).float()
        return self.pairs(probabilities, torch.tensor(mixture.weights).float())

    def inner_products(self, queries: Tensor) -> Tensor:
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


class PseudoData:
    """Rows drawn from a private model, on which a loss meant for real rows trains at no cost."""

    def __init__(self, model: Mixture, rows: int, random: np.random.Generator) -> None:
        self._codes = model.sample(rows, random)
        self._widths = [column.shape[1] for column in model.probabilities]
        self._random = random

    def reweight(self, log_odds: Callable[[Tensor], Tensor]) -> None:
        """Resample the rows in proportion to the odds that a student gives each."""
        weights = log_odds(one_hot(self._codes, self._widths)).softmax(0)
        self._codes = self._codes[torch.multinomial(weights, len(weights), True).cpu().numpy()]

    def draw(self, count: int = _BATCH_SIZE) -> Tensor:
        """A batch of the rows, as one-hots."""
        chosen = self._random.integers(len(self._codes), size=count)
        return one_hot(self._codes[chosen], self._widths)

    def losses(self, loss: nn.Module, count: int = _BATCH_SIZE) -> Tensor:
        """The loss on each row of a batch."""
        losses: Tensor = loss(self.draw(count), torch.randn(count, getattr(loss, "draws", 0)))
        return losses

    def train(self, loss: nn.Module, steps: int) -> None:
        """Minimise a module's loss on the rows."""
        Descent(loss, _PRETRAINING_RATE).run(lambda: self.losses(loss).mean(), steps, decay=True)


class MatchingLoss:
    """The part of a generator's loss that needs no more budget. `start` is the warm start's model.

    The constructor pre-trains the generator's auto-encoder and predictor, if it has them.
    """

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
        self._pseudo_rows = settings.scaled(_PSEUDO_ROWS, least=512)
        rows = self._pseudo_rows * (1 if generator.matches_moments else 8)
        self.pseudo_data = PseudoData(known, rows, random)
        for part in (generator.autoencoder(), self.predictor):
            if part is not None:
                self.pseudo_data.train(part, settings.scaled(_PRETRAINING_STEPS, least=2))

    def __call__(self, batch: Batch, one_way_weight: float | None = None) -> Tensor:
        """The one-way error, the generator's own penalty, and its predictor's disagreement."""
        weight = one_way_weight or self.features.one_way_weight
        loss = weight * self.features.one_way_error(batch) + batch.penalty
        if self.predictor is not None:
            rows = self.features.straight_through(batch.probabilities)
            loss = loss + self.predictor.disagreement(rows, batch.weights)
        return loss

    def two_way_error(self, batch: Batch) -> Tensor:
        """The error in the pairs that the warm start measured, or zero if there was none."""
        if self.pairs is None:
            return torch.zeros(())
        return self.features.two_way_error(batch, self.pairs)

    def warm_start_error(
        self, generator: Generator, noise: Callable[[int], Tensor], rows: int
    ) -> Tensor:
        """How far a generator is from what the warm start measured."""
        if not generator.matches_moments:
            assert isinstance(generator, RowModel)
            return _ROW_LOSS_ALONE * self.pseudo_data.losses(LossOf(generator), rows).mean()
        batch = generator.batch(noise(rows))
        return self.two_way_error(batch) + self(batch)

    def refresh(self, model: Mixture, log_odds: Callable[[Tensor], Tensor], steps: int) -> None:
        """Draw new pseudo-data, weighted by a student, and train the predictor on it."""
        self.pseudo_data = PseudoData(model, self._pseudo_rows, self._random)
        self.pseudo_data.reweight(log_odds)
        if self.predictor is not None:
            self.pseudo_data.train(self.predictor, steps)

    def warm_start(self, generator: Generator) -> Generator:
        """Match the one- and two-way marginals of `start`, and return the averaged generator."""
        noise = sobol_noise(generator.noise_size, self._random)

        def loss() -> Tensor:
            error = self.warm_start_error(generator, noise, _WARM_BATCH_SIZE)
            return error + self.on_pseudo_data(generator)

        descent = Descent(generator, generator.learning_rate)
        descent.run(loss, self._warm_steps, decay=True)
        return descent.average

    def on_pseudo_data(self, generator: Generator) -> Tensor:
        """A row model's own loss on pseudo-data, if it matches moments too. Otherwise zero."""
        if not (isinstance(generator, RowModel) and generator.matches_moments):
            return torch.zeros(())
        return _ROW_LOSS * self.pseudo_data.losses(LossOf(generator)).mean()
