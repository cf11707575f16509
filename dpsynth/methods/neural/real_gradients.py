"""A DP-SGD schedule: fixed and paid for in advance, then asked for one gradient a step."""

import math
from collections.abc import Sequence

from torch import Tensor, nn

from accounting import SubsampledGaussian, calibrate_noise
from dpsynth.methods.base import Task
from dpsynth.methods.settings import DpsgdSettings
from dpsynth.private.expressions import Partition

_STEPS = 800
_LEAST_BATCH, _MOST_BATCH = 128, 1024


class RealGradients:
    """Spends `share` of what is left of the budget on the gradients of one loss."""

    def __init__(
        self,
        loss: nn.Module,
        task: Task,
        settings: DpsgdSettings,
        share: float = 1.0,
        columns: Sequence[Partition] = (),
        most_batch: int = _MOST_BATCH,
    ) -> None:
        left = task.table.remaining
        mu, slack = math.sqrt(share * left.mu_squared), share * left.delta
        self.steps = settings.steps or _STEPS
        # With noise of twice the bound, a larger batch costs time and no longer gains accuracy.
        wanted = 2 * mu * task.people / math.sqrt(self.steps)
        batch_size = settings.batch_size or min(max(wanted, _LEAST_BATCH), most_batch)
        rate = min(batch_size / task.people, 1.0)
        multiplier = calibrate_noise(rate, self.steps, mu, slack)
        schedule = SubsampledGaussian(multiplier, rate, self.steps)
        self._loss, self._expected = loss, rate * task.people
        self._done = 0
        self._door = task.table.start_dpsgd(
            columns or [c.bins for c in task.columns], loss, schedule, slack
        )
        # A mean over several rows is shorter than a row's, so the two are seldom clipped alike.
        self._clipped_above = 0.5 if task.table.max_rows == 1 else 0.9

    @property
    def pace(self) -> float:
        """A factor on the learning rate. As it falls, each weight averages more steps' noise."""
        return 1 - 0.9 * self._done / self.steps

    def mean(self, bound: float) -> Tensor:
        """The people's mean clipped gradient, in units of `bound`."""
        self._done += 1
        return self._door.step(self._loss.state_dict(), bound) / (self._expected * bound)

    def bound_from(self, lengths: Tensor) -> float:
        """A bound for real people's gradients, from the lengths of generated rows'."""
        return float(lengths.quantile(self._clipped_above).nan_to_num(1.0).clamp(1e-4, 1e4))
