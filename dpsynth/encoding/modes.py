"""A Gaussian mixture fitted to a noisy histogram, in place of the real numbers."""

from dataclasses import dataclass

import numpy as np

from dpsynth.arrays import Floats

_STEPS = 25
_WORTH_A_MODE = 0.03  # in nats a row


@dataclass(frozen=True)
class Cells:
    """A histogram's cells on some scale. The masses sum to one."""

    centres: Floats
    widths: Floats
    mass: Floats


@dataclass(frozen=True)
class Modes:
    weights: Floats
    means: Floats
    deviations: Floats

    def log_chances(self, cells: Cells) -> Floats:
        """Of each mode and a value spread over each cell, up to a constant."""
        squares = (cells.centres[:, None] - self.means) ** 2 + cells.widths[:, None] ** 2 / 12
        return np.asarray(np.log(self.weights / self.deviations) - squares / self.deviations**2 / 2)


def fit_modes(cells: Cells, most: int) -> Modes:
    """The fewest modes that fit about as well as any number up to `most`."""
    fits = [_expectation_maximisation(cells, count) for count in range(1, most + 1)]
    return max(fits, key=lambda fit: fit[1] - _WORTH_A_MODE * len(fit[0].means))[0]


def _expectation_maximisation(cells: Cells, count: int) -> tuple[Modes, float]:
    middles = np.cumsum(cells.mass) - cells.mass / 2
    belonging = np.eye(count)[np.minimum(middles * count, count - 1).astype(int)] + 1e-3
    for _ in range(_STEPS):
        held = cells.mass[:, None] * belonging + 1e-12
        weights = held.sum(axis=0)
        means = cells.centres @ held / weights
        squares = (cells.centres[:, None] - means) ** 2 + cells.widths[:, None] ** 2 / 12
        modes = Modes(weights, means, np.sqrt((squares * held).sum(axis=0) / weights))
        log_chances = modes.log_chances(cells)
        totals = np.logaddexp.reduce(log_chances, axis=1)
        belonging = np.exp(log_chances - totals[:, None])
    return modes, float(cells.mass @ totals)
