"""The warm start of histories: noisy marginals and transition tables, and matching them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dpsynth.arrays import Ints
from dpsynth.encoding.binning import BinnedColumn
from dpsynth.methods.base import Task
from dpsynth.methods.linked.timeautodiff import TimeAutoDiff
from dpsynth.methods.marginal.method import fit_mixture
from dpsynth.methods.neural.descent import Descent
from dpsynth.methods.neural.matching import Features
from dpsynth.methods.neural.models.generator import Batch
from dpsynth.methods.settings import MarginalSettings, Settings
from dpsynth.private.expressions import Bins, Crossed, Lagged
from dpsynth.sampling.decoder import Link

# Set by hand on the panel table.
_STRIDES = np.array([-4, -2, -1, 0, 1, 2, 3, 5])  # where each class of a number's moves begins
_CLEAR_CELL = 4  # the mean count, in standard deviations of noise, at which no cells are pooled
_FLOOR = 0.01  # added to a cell's share before its error is divided by that
_TRANSITIONS_SHARE, _TRANSITIONS_LOSS = 0.4, 3.0  # their share of the budget, and their weight
_ENCODER_STEPS = 40
_POOL_BATCHES = 16


class Transitions:
    """Noisy counts of each moving column's consecutive bins, in as many cells as noise allows."""

    def __init__(self, task: Task, moving: Sequence[int], budget: float) -> None:
        starts = np.cumsum([0, *task.widths])
        self._bins = int(starts[-1])
        pairs, cells, shares, known = [], [], [], 0
        sigma = task.table.max_rows * (len(moving) / budget) ** 0.5
        for at in moving:
            column = task.columns[at]
            cell_of_pair = _cells(column, task.rows / column.size**2 > _CLEAR_CELL * sigma)
            partition = Bins(Crossed(Lagged(column.bins), column.bins), cell_of_pair.ravel())
            shares.append(task.table.count(partition, budget / len(moving)).values / task.rows)
            own = np.arange(starts[at], starts[at + 1])
            pairs.append((np.append(own, self._bins)[:, None] * self._bins + own).ravel())
            cells.append(known + cell_of_pair.ravel())
            known += partition.size
        self._pairs, self._cells = (torch.tensor(np.concatenate(p)) for p in (pairs, cells))
        self._shares = torch.tensor(np.concatenate(shares)).float()
        self._weights = 1 / (self._shares.clamp(min=0) + max(_FLOOR, 2 * sigma / task.rows))

    def error(self, before: Tensor, probabilities: Tensor, weights: Tensor) -> Tensor:
        """The weighted squared error of rows, given those `before` them, or zeros for a first."""
        before = torch.cat([before, 1 - before.amax(dim=1, keepdim=True)], dim=1)
        pairs = ((before * weights[:, None]).T @ probabilities).flatten()[self._pairs]
        shares = torch.zeros_like(self._shares).index_add(0, self._cells, pairs)
        return ((shares - self._shares).square() * self._weights).sum()


def _cells(column: BinnedColumn, in_full: bool) -> Ints:
    """A cell for each previous bin, with "none" last, and each bin."""
    before, now = np.indices((column.size + 1, column.size))
    if in_full:
        return np.asarray(before * column.size + now)
    # A number is told by how far it moved, and anything else by whether it stayed and where it is.
    stride = np.searchsorted(_STRIDES, now - before, side="right")
    other = np.where(before == now, 1, 2) * column.size + len(_STRIDES) + 1
    other += np.where(now < column.ordered, 0, now)
    cells = np.where((before < column.ordered) & (now < column.ordered), stride, other)
    cells = np.where(before == column.size, 4 * column.size + len(_STRIDES) + 1 + now, cells)
    return np.unique(cells, return_inverse=True)[1].reshape(cells.shape)


class HistoryMatching:
    """What has been measured of the histories, and how far a model's own are from it."""

    batch_rows = 1200
    """About how many generated rows each step takes."""

    def __init__(self, task: Task, settings: Settings, random: np.random.Generator) -> None:
        self._settings = settings
        self._task, self._random, self._features = task, random, Features(task.columns)
        self._max_rows = task.table.max_rows
        self._pairs: Tensor | None = None
        self._transitions: Transitions | None = None
        self._pool: list[tuple[Tensor, Tensor]] = []

    def measure(self, moving: list[int], budget: float) -> list[Link]:
        """Spend `budget` on transitions of the `moving` columns, and on the rows' marginals."""
        if moving:
            self._transitions = Transitions(self._task, moving, _TRANSITIONS_SHARE * budget)
            budget *= 1 - _TRANSITIONS_SHARE
        settings = MarginalSettings(self._settings.effort)
        mixture, links = fit_mixture(self._task, settings, budget, self._random)
        self._pairs = self._features.pairs_of(mixture)
        return links

    def histories(self, model: TimeAutoDiff) -> tuple[Tensor, Tensor]:
        """A batch and its latents. Those are drawn many batches at a time, which is far quicker."""
        if not self._pool:
            rows = self._settings.scaled(self.batch_rows)
            people = max(int(rows / model.timeline.mean_length), 64)
            batches = self._settings.scaled(_POOL_BATCHES, least=4)
            template = model.template(model.timeline.draw(people * batches, self._random))
            latents = model.latents(template)
            self._pool = list(zip(template.split(people), latents.split(people), strict=True))
        template, latents = self._pool.pop()
        return model.unroll(template, latents), latents

    def error(self, model: TimeAutoDiff) -> Tensor:
        """How far a batch of the model's histories is from the measurements."""
        history, latents = self.histories(model)
        present = history.amax(dim=-1) > 0
        # The measurements saw only some of the rows of people who have many.
        seen = (self._max_rows / present.sum(dim=1, keepdim=True)).clamp(max=1).expand_as(present)
        weights = seen[present] / seen[present].sum()
        probabilities = model.probabilities(history, latents)[present]
        batch = Batch(probabilities, weights, probabilities[:, :0])
        error = self._features.one_way_weight * self._features.one_way_error(batch)
        if self._pairs is not None:
            error = error + self._features.two_way_error(batch, self._pairs)
        if self._transitions is not None:
            before = torch.cat([torch.zeros_like(history[:, :1]), history[:, :-1]], dim=1)[present]
            error = error + _TRANSITIONS_LOSS * self._transitions.error(
                before, probabilities, weights
            )
        return error

    def fit(self, model: TimeAutoDiff, steps: int) -> TimeAutoDiff:
        """Minimise `error`, and return the averaged model."""
        self._pool = []
        descent = Descent(model, model.learning_rate)
        descent.run(lambda: self.error(model), steps, decay=True)
        return descent.average

    def train_encoder(self, model: TimeAutoDiff) -> None:
        """Train it on the model's own histories, so that DP-SGD starts from one that fits."""

        def loss() -> Tensor:
            history = self.histories(model)[0]
            return model.losses(history, torch.randn(len(history), model.draws)).mean()

        encoder = torch.nn.ModuleList([model.embed, model.encoder, model.to_latent])
        steps = self._settings.scaled(_ENCODER_STEPS)
        Descent(encoder, model.learning_rate).run(loss, steps, decay=True)
