"""Students: discriminators that learn from votes on generated rows, and never see a real one."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from dpsynth.methods.neural.descent import Descent
from dpsynth.methods.neural.matching import Features
from dpsynth.methods.neural.models.generator import Batch

_SOLVER_STEPS = 5
_STUDENT_STEPS = 5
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
        self._lessons: list[tuple[Tensor, float]] = []
        self._evidence = torch.zeros_like(start)

    def learn(self, queries: Tensor, scores: Tensor, sigma: float) -> None:
        """`scores` is the real rows' mean score for each query, up to a constant, with noise."""
        self._lessons.append((queries, sigma**-2))
        surprise = scores - _score(queries, self._start)
        self._evidence += _credit(queries, surprise) * self._features.cross_column * sigma**-2
        weight = sum(len(queries) * precision for queries, precision in self._lessons)
        information, stiffness = 2 * weight * self._variance, 1 / (self._prior * self._variance)
        self._solve(stiffness, preconditioner=1 / (information + stiffness))
        # MacKay's update: the squared change, over the count of values that the votes decided.
        total, spread = self._features.membership.times, self._features.membership.times_transposed
        moved = total(total(self._change**2 / self._variance).T)
        decided = total(total(information / (information + stiffness)).T)
        self._prior = spread(spread(((moved + 1e-4) / (decided + 1e-2)).clamp(min=1e-5)).T)

    def loss(self, batch: Batch) -> Tensor:
        return self._features.two_way_error(batch, self._start + self._change)

    def log_odds(self, rows: Tensor) -> Tensor:
        """One Newton step toward the weights under which the rows' pairs would be the real ones."""
        features = self._features
        gap = self._start + self._change - features.pairs(rows, Batch.of(rows).weights)
        scores = _score(features(rows), gap)
        stride = gap.square().sum() / scores.var().clamp(min=1e-12)
        return (stride * (scores - scores.mean())).clamp(-_MOST_LOG_ODDS, _MOST_LOG_ODDS)

    def _solve(self, stiffness: Tensor, preconditioner: Tensor) -> None:
        """Conjugate gradients on the ridge regression, from the last round's answer."""

        def curvature(pairs: Tensor) -> Tensor:
            lessons = (weight * _credit(q, _score(q, pairs)) for q, weight in self._lessons)
            return sum(lessons, torch.zeros(())) * self._features.cross_column + stiffness * pairs

        residual = self._evidence - curvature(self._change)
        direction, last_size = torch.zeros_like(residual), torch.ones(())
        for _ in range(_SOLVER_STEPS):
            size = (residual**2 * preconditioner).sum()
            if size < 1e-6:
                break
            direction = preconditioner * residual + size / last_size * direction
            bent = curvature(direction)
            stride = size / (direction * bent).sum()
            self._change += stride * direction
            residual, last_size = residual - stride * bent, size


def _score(queries: Tensor, pairs: Tensor) -> Tensor:
    return ((queries @ pairs) * queries).sum(dim=1)


def _credit(queries: Tensor, scores: Tensor) -> Tensor:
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
        def loss() -> Tensor:
            logits = self._network(queries).squeeze(1)
            return binary_cross_entropy_with_logits(logits, seems_real.float())

        self._descent.run(loss, _STUDENT_STEPS)

    def loss(self, batch: Batch) -> Tensor:
        return batch.weights @ softplus(-self._network(self._features(batch.probabilities)))[:, 0]

    @torch.no_grad()
    def log_odds(self, rows: Tensor) -> Tensor:
        logits: Tensor = self._network(self._features(rows))
        return logits[:, 0].clamp(-_MOST_LOG_ODDS, _MOST_LOG_ODDS)
