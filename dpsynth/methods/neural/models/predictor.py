"""The auxiliary classifier of table-GAN and CTAB-GAN, or for a number their regressor."""

import numpy as np
import torch
from torch import Tensor, nn

from dpsynth.methods.neural.models.constants import keep
from dpsynth.methods.neural.models.layers import Standardised
from dpsynth.methods.neural.models.layout import Layout

_HIDDEN = 16


class Predictor(nn.Module):
    """Predicts the target from the other columns. Called on real rows, it gives a loss for each."""

    others: Tensor
    answers: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self._regresses = layout.ranks is not None
        answers = np.eye(layout.bins)[:, layout.column_of_bin == layout.target]
        shares = layout.shares @ answers
        if layout.ranks is not None:  # on ranks, which no long tail can swamp
            answers = answers @ (np.sqrt(12) * (layout.ranks - 0.5))[:, None]
        keep(self, others=layout.column_of_place != layout.target, answers=answers)
        self.encode = Standardised(layout)
        self.direct = nn.Linear(layout.size, answers.shape[1])
        self.hidden = nn.Sequential(
            nn.Linear(layout.size, _HIDDEN),
            nn.LeakyReLU(0.2),
            nn.Linear(_HIDDEN, answers.shape[1], bias=False),
        )
        self.direct.weight.data.zero_()
        self.direct.bias.data.copy_(torch.tensor(0.0 if self._regresses else np.log(shares)))

    @classmethod
    def if_targeted(cls, layout: Layout) -> "Predictor | None":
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
