"""The networks that judge a GAN's rows. Each takes a row alone, so that it can be clipped."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from dpsynth.methods.neural.models.layers import (
    Layout,
    Standardised,
    absolute_layer,
    register_constants,
)

# Set by hand on the adult and credit tables.
HIDDEN = 64
_PREDICTOR_HIDDEN = 16
_MOMENT_SCALE = 0.1  # keeps the information loss to a small part of each clipped gradient


class Critic(nn.Module):
    """A discriminator. `body` turns an encoded row and its context into `HIDDEN` features.

    `wasserstein` swaps the non-saturating loss for WGAN's, with its gradient penalty. `information`
    adds table-GAN's information loss.
    """

    draws = 0
    """How many standard normal numbers `context_of` takes for each real row."""

    def __init__(
        self,
        layout: Layout,
        body: nn.Module | None = None,
        *,
        wasserstein: bool = False,
        information: bool = False,
    ) -> None:
        super().__init__()
        self.wasserstein = wasserstein
        self.encode = Standardised(layout)
        self.body = body or absolute_layer(layout.size, HIDDEN)
        self.head = nn.Linear(HIDDEN, 1)
        # Under a linear loss these weights come to follow the gaps between the real and the
        # generated features' first two moments, which no one may measure on a batch of real rows.
        self.gaps = nn.Linear(2 * HIDDEN, 1, bias=False) if information else None

    def context_of(self, rows: Tensor, draws: Tensor) -> Tensor:
        """What it sees beside each real row, from that row and public values alone."""
        return rows[:, :0]

    def forward(self, rows: Tensor, draws: Tensor) -> Tensor:
        """Its loss on each real row."""
        return self.losses(rows, self.context_of(rows, draws), real=True)

    def losses(self, rows: Tensor, context: Tensor, real: bool) -> Tensor:
        """Its loss on each row, all of which are real or all generated."""
        features = self._features(self.encode(rows), context)
        return self._losses(features, features.detach(), -1 if real else 1)

    def generator_losses(self, rows: Tensor, context: Tensor) -> Tensor:
        """The generator's loss on each of its rows."""
        features = self._features(self.encode(rows), context)
        return self._losses(features, features, -1)

    def gradient_penalty(self, rows: Tensor, context: Tensor) -> Tensor:
        """WGAN's penalty, taken between generated rows so that it reads no real one."""
        between = self.encode(rows.lerp(rows.roll(1, 0), torch.rand(len(rows), 1))).requires_grad_()
        scores = self.head(self._features(between, context))
        (slopes,) = torch.autograd.grad(scores.sum(), between, create_graph=True)
        penalty: Tensor = (slopes.norm(dim=1) - 1).relu().square().mean()
        return penalty

    def _features(self, encoded: Tensor, context: Tensor) -> Tensor:
        features: Tensor = self.body(torch.cat([encoded, context], dim=1))
        return features

    def _losses(self, features: Tensor, for_moments: Tensor, sign: int) -> Tensor:
        errors = sign * self.head(features)[:, 0]
        losses: Tensor = errors / 2 if self.wasserstein else softplus(errors)
        if self.gaps is not None:
            moments = _MOMENT_SCALE * torch.cat([for_moments, for_moments.square() / 2], dim=1)
            losses = losses + sign * self.gaps(moments)[:, 0]
        return losses


class Predictor(nn.Module):
    """The auxiliary classifier or regressor of table-GAN and CTAB-GAN.

    It predicts the target from the other columns. Called on rows, it gives a loss for each.
    """

    others: Tensor
    answers: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self._regresses = layout.ranks is not None
        answers = np.eye(layout.bins)[:, layout.column_of_bin == layout.target]
        shares = layout.shares @ answers
        if layout.ranks is not None:  # on ranks, which no long tail can swamp
            answers = answers @ (np.sqrt(12) * (layout.ranks - 0.5))[:, None]
        register_constants(self, others=layout.column_of_place != layout.target, answers=answers)
        self.encode = Standardised(layout)
        self.direct = nn.Linear(layout.size, answers.shape[1])
        self.hidden = nn.Sequential(
            nn.Linear(layout.size, _PREDICTOR_HIDDEN),
            nn.LeakyReLU(0.2),
            nn.Linear(_PREDICTOR_HIDDEN, answers.shape[1], bias=False),
        )
        self.direct.weight.data.zero_()
        self.direct.bias.data.copy_(torch.tensor(0.0 if self._regresses else np.log(shares)))

    @classmethod
    def if_targeted(cls, layout: Layout) -> "Predictor | None":
        """A predictor, or None if the user named no target."""
        return None if layout.target is None else cls(layout)

    def forward(self, rows: Tensor, draws: Tensor) -> Tensor:
        scores, answers = self._scores(rows), rows @ self.answers
        if self._regresses:
            return (scores - answers).square().sum(dim=1) / 2
        return -(scores.log_softmax(dim=1) * answers).sum(dim=1)

    def disagreement(self, rows: Tensor, weights: Tensor) -> Tensor:
        """The generator's loss: zero when the target follows the predictions as far as they claim.

        The papers' loss on each row is least when it always follows them, which real rows do not.
        """
        scores = self._scores(rows)
        errors = rows @ self.answers - (scores if self._regresses else scores.softmax(dim=1))
        return (weights @ (errors * (scores - weights @ scores))).sum().square()

    def _scores(self, rows: Tensor) -> Tensor:
        encoded = self.encode(rows) * self.others
        scores: Tensor = self.direct(encoded) + 0.25 * self.hidden(encoded)
        return scores
