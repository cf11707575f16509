"""The mechanisms that can be charged. An event describes noise, and holds nothing of the data."""

import math
from dataclasses import dataclass
from typing import TypeAlias, assert_never

import numpy as np
from scipy.special import ndtri

from accounting.gdp import require_delta, selection_mu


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


Schedule: TypeAlias = SubsampledGaussian | LaplaceVotes
Event: TypeAlias = Gaussian | Selection | UnknownKeys | Schedule


def stepwise_mu_squared(event: Event) -> float:
    """μ² with each answer charged alone, so that sampling earns nothing. Infinite without noise."""
    match event:
        case Gaussian(noise, count) | SubsampledGaussian(noise, _, count):
            return (count / noise / noise if noise else math.inf) if count else 0.0
        case UnknownKeys(noise):
            return stepwise_mu_squared(Gaussian(noise))
        case Selection(epsilon, count):
            return count * selection_mu(epsilon) ** 2 if count else 0.0
        case LaplaceVotes(_, count):  # ε-DP costs what a selection of 2ε does
            return stepwise_mu_squared(Selection(2 * event.epsilon_per_vote, count))
        case _:
            assert_never(event)


def _require_not_negative(**values: float) -> None:
    for name, value in values.items():
        if not value >= 0:  # also catches NaN
            raise ValueError(f"{name} must be zero or more, not {value}")


def key_threshold(sigma: float, delta: float, max_rows: int) -> int:
    """A threshold that any key held by one person alone reaches with chance at most `delta`.

    The query adds round(N(0, σ²)) to the row count of each key present, and releases the keys whose
    noisy count is at least the threshold, in an order that depends on nothing else.

    Add one person with at most m rows. Keys that others hold too move by at most m in L2, and
    rounding and thresholding are post-processing, so on those keys the outputs with and without the
    person are a μ-GDP pair (G₁, G₀), μ = m/σ. The person's lone keys draw independent noise, and
    some one of them is released with a chance β ≤ δ. So the whole outputs are

        with the person:  (1 − β)·G₁ + β·(something else)
        without:          (1 − β)·G₀ + β·G₀

    The weights are the same on both sides, and δ(ε) is jointly convex, so it is at most δ_μ(ε) + β
    whichever side comes first. Adding and removing both cost (μ², δ), with no factor of e^ε on δ.

    A key with c rows reaches T when round(noise) ≥ T − c, that is when noise ≥ T − c − ½. Holding
    that chance to δ·c/m for every c bounds β by δ, however the m rows are spread.
    """
    require_delta(delta)
    if not 0 <= sigma < math.inf:
        raise ValueError(f"sigma must be finite and zero or more, not {sigma}")
    if max_rows < 1:
        raise ValueError(f"max_rows must be at least 1, not {max_rows}")
    rows = np.arange(1, max_rows + 1)
    thresholds = rows + 0.5 - sigma * ndtri(delta * rows / max_rows)
    return math.ceil(float(thresholds.max()) * (1 + 1e-12))
