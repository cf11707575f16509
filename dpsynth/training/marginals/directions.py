"""The basis in which marginals are measured: for each column, its likeliest ways to vary."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.encoding.binning import BinnedColumn

_MOST_FEATURES = 768
_ROUGHNESS = 0.005


@dataclass(frozen=True, eq=False)
class Directions:
    """Feature 0 is the constant, in a column 0 of its own. The table's columns count from 1."""

    bases: Sequence[Floats]
    """For each column, `[feature, bin]`. Each feature has mean zero under the noisy shares."""
    column: Ints
    variance: Floats
    promise: Floats
    """How likely each feature is to relate to other columns, against its column's likeliest."""

    @classmethod
    def of(cls, columns: Sequence[BinnedColumn]) -> "Directions":
        bases, strengths = zip(*map(_principal_directions, columns), strict=True)
        # A wide table keeps each column's first direction, and the strongest of the rest.
        later = np.sort(np.concatenate([strength[1:] for strength in strengths]))[::-1]
        room = max(0, _MOST_FEATURES - len(columns))
        weakest = later[room] if room < len(later) else 0
        kept = [1 + np.sum(strength[1:] > weakest) for strength in strengths]
        bases = tuple(basis[:count] for basis, count in zip(bases, kept, strict=True))
        variances = [basis**2 @ c.shares + 1e-12 for basis, c in zip(bases, columns, strict=True)]
        promises = [s[: len(v)] / v for s, v in zip(strengths, variances, strict=True)]
        return cls(
            bases,
            np.repeat(np.arange(len(columns) + 1), [1, *kept]),
            np.concatenate([[1], *variances]),
            np.concatenate([[1], *(promise / promise.max() for promise in promises)]),
        )


def _principal_directions(column: BinnedColumn) -> tuple[Floats, Floats]:
    """Principal components of how the column's shares might differ within another column's bin.

    Common bins have the most room to differ, and neighbouring ranges differ alike. So a number's
    first direction is a trend and its second a bend, and a few directions carry most of the signal.
    """
    shares, ordered = column.shares, column.ordered
    alike = np.eye(column.size)
    rank = (np.cumsum(shares[:ordered]) - shares[:ordered] / 2) / (shares[:ordered].sum() or 1)
    alike[:ordered, :ordered] *= _ROUGHNESS
    alike[:ordered, :ordered] += (1 - _ROUGHNESS) * np.exp(-np.abs(rank[:, None] - rank))
    centred = (np.eye(column.size) - shares) * (shares + 0.03) ** -0.1
    tilts = centred.T * shares
    strengths, vectors = np.linalg.eigh(tilts @ alike @ tilts.T)
    return (centred @ vectors[:, :0:-1]).T, np.maximum(strengths[:0:-1], 1e-15)
