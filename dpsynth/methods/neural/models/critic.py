"""What every GAN's discriminator shares. Each row is judged alone, so that it can be clipped."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from dpsynth.methods.neural.models.layers import Standardised, folding
from dpsynth.methods.neural.models.layout import Layout

HIDDEN = 64
_MOMENT_SCALE = 0.1  # keeps the information loss to a small part of each clipped gradient


class Critic(nn.Module):
    """`body` turns an encoded row and its context into `HIDDEN` features; by default, in one layer.

    `wasserstein` swaps the non-saturating loss for WGAN's, with its gradient penalty.
    `information` adds table-GAN's information loss.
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
        self.body = body or folding(layout.size, HIDDEN)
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
        features = self._features(self.encode(rows), context)
        return self._losses(features, features.detach(), -1 if real else 1)

    def verdicts(self, rows: Tensor, context: Tensor) -> Tensor:
        """The generator's loss on each of its rows."""
        features = self._features(self.encode(rows), context)
        return self._losses(features, features, -1)

    def gradient_penalty(self, rows: Tensor, context: Tensor) -> Tensor:
        """Taken between generated rows: between those and real ones, it would read real rows."""
        between = self.encode(rows.lerp(rows.roll(1, 0), torch.rand(len(rows), 1))).requires_grad_()
        scores = self.head(self._features(between, context))
        (slopes,) = torch.autograd.grad(scores.sum(), between, create_graph=True)
        penalty: Tensor = (slopes.norm(dim=1) - 1).relu().square().mean()
        return penalty

    def _features(self, encoded: Tensor, context: Tensor) -> Tensor:
        features: Tensor = self.body(torch.cat([encoded, context], dim=1))
        return features

    def _losses(self, features: Tensor, measured: Tensor, sign: int) -> Tensor:
        errors = sign * self.head(features)[:, 0]
        losses: Tensor = errors / 2 if self.wasserstein else softplus(errors)
        if self.gaps is not None:
            moments = _MOMENT_SCALE * torch.cat([measured, measured.square() / 2], dim=1)
            losses = losses + sign * self.gaps(moments)[:, 0]
        return losses
