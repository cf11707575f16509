"""Students: discriminators that learn from votes on generated rows, and never see a real one."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from dpsynth.methods.neural.descent import Descent
from dpsynth.methods.neural.matching import Features
from dpsynth.methods.neural.models.generator import Batch

# Set by hand on the adult and credit tables.
_SOLVER_STEPS = 5  # of conjugate gradients, each round
_STUDENT_STEPS = 5  # of the network, each round
_MOST_LOG_ODDS = 2.0


class QuadraticStudent:
    """Regresses on every vote so far, for the real rows' mean pair features.

    Its score for a row is the row's pair features times the gap between that mean and the
    generator's. Each pair of columns has a prior spread, learnt as votes come in, so that pairs
    which show only noise stay near their starting values.
    """

    def __init__(self, features: Features, start: Tensor, spread: float) -> None:
        self._features = features
        self._start = start
        self._change = torch.zeros_like(start)
        self._prior = torch.full_like(start, spread**2)
        variance = features.shares * (1 - features.shares) * features.scales**2
        self._variance = torch.outer(variance, variance).clamp(min=1e-12)
        self._rounds: list[tuple[Tensor, float]] = []
        self._evidence = torch.zeros_like(start)

    def learn(self, queries: Tensor, scores: Tensor, sigma: float) -> None:
        """Regress on one more round: each query's mean score on real rows, with noise `sigma`."""
        self._rounds.append((queries, sigma**-2))
        residuals = scores - _score(queries, self._start)
        self._evidence += (
            _score_transposed(queries, residuals) * self._features.cross_column * sigma**-2
        )
        weight = sum(len(queries) * precision for queries, precision in self._rounds)
        information, prior_precision = (
            2 * weight * self._variance,
            1 / (self._prior * self._variance),
        )
        self._solve(prior_precision, preconditioner=1 / (information + prior_precision))
        # MacKay's update: the squared change, over the count of values that the votes decided.
        membership = self._features.membership
        total, spread = membership.times, membership.times_transposed
        moved = total(total(self._change**2 / self._variance).T)
        decided = total(total(information / (information + prior_precision)).T)
        self._prior = spread(spread(((moved + 1e-4) / (decided + 1e-2)).clamp(min=1e-5)).T)

    def loss(self, batch: Batch) -> Tensor:
        """The generator's loss: how far its pairs are from those that the votes imply."""
        return self._features.two_way_error(batch, self._start + self._change)

    def log_odds(self, rows: Tensor) -> Tensor:
        """One Newton step toward the weights under which the rows' pairs would be the real ones."""
        features = self._features
        gap = self._start + self._change - features.pairs(rows, Batch.of(rows).weights)
        scores = _score(features(rows), gap)
        step = gap.square().sum() / scores.var().clamp(min=1e-12)
        return (step * (scores - scores.mean())).clamp(-_MOST_LOG_ODDS, _MOST_LOG_ODDS)

    def _solve(self, prior_precision: Tensor, preconditioner: Tensor) -> None:
        """Conjugate gradients on the ridge regression, from the last round's answer."""

        def curvature(pairs: Tensor) -> Tensor:
            products = (
                weight * _score_transposed(q, _score(q, pairs)) for q, weight in self._rounds
            )
            return (
                sum(products, torch.zeros(())) * self._features.cross_column
                + prior_precision * pairs
            )

        residual = self._evidence - curvature(self._change)
        direction, last_size = torch.zeros_like(residual), torch.ones(())
        for _ in range(_SOLVER_STEPS):
            size = (residual**2 * preconditioner).sum()
            if size < 1e-6:
                break
            direction = preconditioner * residual + size / last_size * direction
            curved = curvature(direction)
            step = size / (direction * curved).sum()
            self._change += step * direction
            residual, last_size = residual - step * curved, size


def _score(queries: Tensor, pairs: Tensor) -> Tensor:
    return ((queries @ pairs) * queries).sum(dim=1)


def _score_transposed(queries: Tensor, scores: Tensor) -> Tensor:
    """The transpose of `_score`, for centred scores."""
    return (queries * (scores - scores.mean())[:, None]).T @ queries


class NetworkStudent:
    """The paper's student: three layers, trained by cross-entropy on the noisy labels."""

    def __init__(self, features: Features) -> None:
        self._features = features
        self._network = nn.Sequential(
            nn.Linear(len(features.shares), 64),
            nn.LeakyReLU(0.2),
            nn.Linear(64, 64),
            nn.LeakyReLU(0.2),
            nn.Linear(64, 1),
        )
        self._descent = Descent(self._network, rate=1e-3)

    def learn(self, queries: Tensor, seems_real: Tensor) -> None:
        """Take a few steps on one round's queries and their noisy labels."""

        def loss() -> Tensor:
            logits = self._network(queries).squeeze(1)
            return binary_cross_entropy_with_logits(logits, seems_real.float())

        self._descent.run(loss, _STUDENT_STEPS)

    def loss(self, batch: Batch) -> Tensor:
        """The generator's non-saturating loss."""
        return batch.weights @ softplus(-self._network(self._features(batch.probabilities)))[:, 0]

    @torch.no_grad()
    def log_odds(self, rows: Tensor) -> Tensor:
        """The log-odds that each row is real, clipped."""
        logits: Tensor = self._network(self._features(rows))
        return logits[:, 0].clamp(-_MOST_LOG_ODDS, _MOST_LOG_ODDS)
