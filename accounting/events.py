"""What ran. An event describes a mechanism's noise, and holds nothing of the data it saw."""

import math
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Gaussian:
    """`count` answers with Gaussian noise of `noise_multiplier` times their L2 sensitivity."""

    noise_multiplier: float
    count: int = 1

    def __post_init__(self) -> None:
        _require_not_negative(noise_multiplier=self.noise_multiplier, count=self.count)


@dataclass(frozen=True)
class SubsampledGaussian:
    """DP-SGD: `steps` Gaussian answers, each on a fresh Poisson sample of the people."""

    noise_multiplier: float
    sampling_rate: float
    steps: int

    def __post_init__(self) -> None:
        _require_not_negative(noise_multiplier=self.noise_multiplier, steps=self.steps)
        if not 0 < self.sampling_rate <= 1:
            raise ValueError(f"sampling_rate must lie in (0, 1], not {self.sampling_rate}")


@dataclass(frozen=True)
class LaplaceVotes:
    """PATE's two-class noisy max: each class's count gets Laplace noise of scale 1/λ."""

    inverse_scale: float
    count: int

    def __post_init__(self) -> None:
        _require_not_negative(inverse_scale=self.inverse_scale, count=self.count)

    @property
    def epsilon_per_vote(self) -> float:
        """2λ, since a teacher that changes its mind moves both counts."""
        return 2 * self.inverse_scale


@dataclass(frozen=True)
class Selection:
    """`count` draws from the exponential mechanism with weights exp(ε·score/2Δ)."""

    epsilon: float
    count: int = 1

    def __post_init__(self) -> None:
        _require_not_negative(epsilon=self.epsilon, count=self.count)


@dataclass(frozen=True)
class UnknownKeys:
    """Gaussian counts of undeclared keys, released from `key_threshold` upwards.

    `noise_multiplier` is σ over the most rows one person may have, and `delta` is the chance that
    the threshold was computed for.
    """

    noise_multiplier: float
    delta: float

    def __post_init__(self) -> None:
        _require_not_negative(noise_multiplier=self.noise_multiplier)
        if not 0 <= self.delta <= 1:
            raise ValueError(f"delta must lie in [0, 1], not {self.delta}")


Event: TypeAlias = Gaussian | SubsampledGaussian | LaplaceVotes | Selection | UnknownKeys


def gaussian_mu_squared(noise_multiplier: float, count: int = 1) -> float:
    """μ² of `count` Gaussian answers; infinite when they carry no noise."""
    if count == 0:
        return 0.0
    return count / noise_multiplier / noise_multiplier if noise_multiplier else math.inf


def _require_not_negative(**values: float) -> None:
    for name, value in values.items():
        if not value >= 0:  # also catches NaN
            raise ValueError(f"{name} must be zero or more, not {value}")
