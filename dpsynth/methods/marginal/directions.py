"""The basis in which marginals are measured: for each column, its likeliest ways to vary."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.encoding.binning import BinnedColumn

_MOST_PAIRED = 768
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
    paired: Ints
    """The features that are measured against other columns'. All are measured by themselves."""

    @classmethod
    def of(cls, columns: Sequence[BinnedColumn]) -> "Directions":
        bases, strengths = zip(*map(_principal_directions, columns), strict=True)
        variances = [basis**2 @ c.shares + 1e-12 for basis, c in zip(bases, columns, strict=True)]
        promises = [s / v for s, v in zip(strengths, variances, strict=True)]
        # A wide table pairs each column's first direction, and the strongest of the rest.
        priority = np.concatenate([np.append(np.inf, strength[1:]) for strength in strengths])
        paired = np.argsort(-priority, kind="stable")[: max(_MOST_PAIRED, len(columns))]
        return cls(
            bases,
            np.repeat(np.arange(len(columns) + 1), [1, *map(len, bases)]),
            np.concatenate([[1], *variances]),
            np.concatenate([[1], *(promise / promise.max() for promise in promises)]),
            1 + np.sort(paired),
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
