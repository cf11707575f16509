"""Adam, for NumPy arrays and torch tensors alike.

Torch's own takes a second to import on first use, which is longer than a small fit.
"""

from typing import Any

MOMENTUM, _BETA_2 = 0.9, 0.99  # the decay rates of the gradient's mean and of its square


class Adam:
    """The optimiser's state for one array."""

    def __init__(self, values: Any, momentum: float = MOMENTUM) -> None:
        self._values, self._momentum = values, momentum
        self._mean, self._square = values * 0, values * 0
        self._steps = 0

    def step(self, gradient: Any, rate: float) -> None:
        """Move the array against `gradient`, in place, at the learning rate `rate`."""
        self._steps += 1
        self._mean += (1 - self._momentum) * (gradient - self._mean)
        self._square += (1 - _BETA_2) * (gradient * gradient - self._square)
        rate *= (1 - _BETA_2**self._steps) ** 0.5 / (1 - self._momentum**self._steps)
        self._values -= rate * self._mean / (self._square**0.5 + 1e-12)


def linear_decay(step: int, steps: int) -> float:
    """A factor on the learning rate that holds for half the steps and then falls to zero."""
    return min(1, 2 * (1 - step / steps))
