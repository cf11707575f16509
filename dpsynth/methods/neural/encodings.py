"""The published models' encodings, read from noisy histograms: a vector for each bin.

Each vector is a one-hot, of a label or of a mode, and for a number one scalar after that.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag
from scipy.special import ndtri

from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.encoding.binning import BinnedColumn
from dpsynth.methods.base import Task
from dpsynth.methods.neural.models.layers import LABEL, MODE, SCALAR, Layout

ENCODINGS = ("one-hot", "min-max", "spikes", "quantile", "modes", "mixed", "mixed-plus")
# Set by hand.
_MOST_MODES = 10
_MOSTLY = 0.75  # a column with this share of single-valued bins holds codes
_LONG_TAIL = 2.0  # in skewness
_EM_STEPS = 25
_WORTH_A_MODE = 0.03  # in nats a row
_MOST_CLASSES = 3  # a target with more bins of numbers is regressed


def lay_out(task: Task, encoding: str) -> Layout:
    """The task's columns side by side, each in one of the `ENCODINGS`."""
    parts = [vectorise(column, encoding) for column in task.columns]
    kinds = []
    for column, part in zip(task.columns, parts, strict=True):
        flag = LABEL if column.edges is None else MODE
        kinds += [flag] * part.flags.shape[1] + [SCALAR] * part.scalars.shape[1]
    shares = np.concatenate([column.shares for column in task.columns])
    vectors = block_diag(*(np.hstack([part.flags, part.scalars]) for part in parts))
    places = block_diag(*(np.hstack([part.flags, part.scores]) for part in parts))
    ranks = None if task.target is None else _ranks(task.columns[task.target])
    return Layout(task.widths, shares, vectors, places, np.array(kinds), task.target, ranks)


def _ranks(column: BinnedColumn) -> Floats | None:
    """Each bin's mid-rank, from 0 to 1. None for labels, and for numbers that are classes."""
    if column.edges is None or column.size <= _MOST_CLASSES:
        return None
    middles = np.cumsum(column.cells) - column.cells / 2
    in_bins = np.bincount(column.bins.bin_of_cell, column.cells * middles)
    return np.asarray(in_bins / column.counts / column.counts.sum())


@dataclass(frozen=True)
class Cells:
    """A histogram's cells on some scale. The masses sum to one."""

    centres: Floats
    widths: Floats
    mass: Floats


@dataclass(frozen=True)
class Modes:
    """A one-dimensional Gaussian mixture."""

    weights: Floats
    means: Floats
    deviations: Floats

    def log_probabilities(self, cells: Cells) -> Floats:
        """For each cell and mode, the mean log joint density over the cell, up to a constant."""
        squares = (cells.centres[:, None] - self.means) ** 2 + cells.widths[:, None] ** 2 / 12
        return np.asarray(np.log(self.weights / self.deviations) - squares / self.deviations**2 / 2)


def fit_modes(cells: Cells, most: int) -> Modes:
    """The fewest modes that fit about as well as any number up to `most`."""
    fits = [_expectation_maximisation(cells, count) for count in range(1, most + 1)]
    return max(fits, key=lambda fit: fit[1] - _WORTH_A_MODE * len(fit[0].means))[0]


def _expectation_maximisation(cells: Cells, count: int) -> tuple[Modes, float]:
    middles = np.cumsum(cells.mass) - cells.mass / 2
    responsibility = np.eye(count)[np.minimum(middles * count, count - 1).astype(int)] + 1e-3
    for _ in range(_EM_STEPS):
        held = cells.mass[:, None] * responsibility + 1e-12
        weights = held.sum(axis=0)
        means = cells.centres @ held / weights
        squares = (cells.centres[:, None] - means) ** 2 + cells.widths[:, None] ** 2 / 12
        modes = Modes(weights, means, np.sqrt((squares * held).sum(axis=0) / weights))
        log_probabilities = modes.log_probabilities(cells)
        totals = np.logaddexp.reduce(log_probabilities, axis=1)
        responsibility = np.exp(log_probabilities - totals[:, None])
    return modes, float(cells.mass @ totals)


@dataclass(frozen=True)
class Vectors:
    """One column's encoding, with a row for each bin. The last two have one column, or none."""

    flags: Floats
    """The one-hot of its label or mode; nothing where a single mode would say nothing."""
    scalars: Floats
    scores: Floats
    """The normal score of its rank within its mode."""

    @classmethod
    def one_hot(cls, bins: int) -> "Vectors":
        """A flag for each bin, and no scalar."""
        return cls(np.eye(bins), np.empty((bins, 0)), np.empty((bins, 0)))

    @classmethod
    def of(cls, modes: Ints, scalars: Floats, shares: Floats) -> "Vectors":
        """From each bin's mode, scalar and share."""
        flags = (modes[:, None] == np.unique(modes)).astype(np.float64)
        if flags.shape[1] == len(modes):
            return cls.one_hot(len(modes))
        order = np.argsort(scalars, kind="stable")
        held, ranks = (flags * shares[:, None])[order], np.empty(len(modes))
        in_each_mode = (held.cumsum(axis=0) - held / 2) / held.sum(axis=0)
        ranks[order] = (in_each_mode * flags[order]).sum(axis=1)
        # Near unit variance, so that a narrow scalar is no fainter than a flag.
        scalars = scalars - shares @ scalars
        scalars /= max(np.sqrt(shares @ scalars**2), np.abs(scalars).max() / 4, 1e-9)
        flags = flags if flags.shape[1] > 1 else flags[:, :0]
        return cls(flags, scalars[:, None], ndtri(ranks)[:, None])


def vectorise(column: BinnedColumn, encoding: str) -> Vectors:
    """Encode a column's bins, by its noisy histogram alone."""
    bins = np.arange(column.size)
    if column.edges is None or encoding == "one-hot":
        return Vectors.one_hot(column.size)
    # A gap always has a mode to itself. So does a spike, in the encodings that know of them.
    ranged = bins < column.ordered
    if encoding in ("min-max", "modes"):
        held = slice(1, len(column.edges))
        ranged = np.bincount(column.bins.bin_of_cell[held], column.cells[held], column.size) > 0
    # Numbers of only a few values are codes, which the papers would have users declare as labels.
    if ranged.sum() < 3 or column.single[ranged].mean() >= _MOSTLY:
        return Vectors.one_hot(column.size)
    cells, bin_of_cell = _cells(column, column.edges, ranged)
    if encoding.startswith("mixed"):
        cells = _without_long_tail(cells)
    membership = (bin_of_cell == bins[ranged, None]) * cells.mass
    shares = membership.sum(axis=1)
    membership /= shares[:, None]
    found = _of_ranges(cells, membership, shares, encoding)
    modes, scalars = _MOST_MODES + bins, np.zeros(column.size)
    modes[ranged], scalars[ranged] = found
    return Vectors.of(modes, scalars, column.shares)


def _of_ranges(
    cells: Cells, membership: Floats, shares: Floats, encoding: str
) -> tuple[Ints, Floats]:
    """The mode and the scalar of each bin that holds a range."""
    centres, one_mode = membership @ cells.centres, np.zeros(len(shares), dtype=np.intp)
    if encoding == "quantile":
        return one_mode, ndtri(np.cumsum(shares) - shares / 2)
    min_max = 2 * (centres - centres.min()) / np.ptp(centres) - 1
    if encoding in ("min-max", "spikes"):
        return one_mode, min_max
    modes = fit_modes(cells, min(_MOST_MODES, len(shares) // 2 + 1))
    log_probabilities = modes.log_probabilities(cells)
    responsibility = np.exp(
        log_probabilities - np.logaddexp.reduce(log_probabilities, axis=1)[:, None]
    )
    mode = (membership @ responsibility).argmax(axis=1)
    if encoding == "mixed-plus" and np.ptp(mode) == 0:
        return one_mode, min_max
    return mode, ((centres - modes.means[mode]) / (4 * modes.deviations[mode])).clip(-1, 1)


def _cells(column: BinnedColumn, edges: Ints, ranged: Bools) -> tuple[Cells, Ints]:
    """The fine cells of the `ranged` bins, counted in ticks from the lowest, and their bins."""
    bin_of_cell, mass = column.bins.bin_of_cell[1 : len(edges)], column.cells[1 : len(edges)]
    kept = ranged[bin_of_cell] & (mass > 0)
    starts, widths = edges[:-1][kept], np.diff(edges)[kept].astype(np.float64)
    centres = starts - starts[0] + widths / 2
    return Cells(centres, widths, mass[kept] / mass[kept].sum()), bin_of_cell[kept]


def _without_long_tail(cells: Cells) -> Cells:
    """Logarithms, offset so that the median moves by one, if the right tail is long."""
    spread = cells.centres - cells.mass @ cells.centres
    if cells.mass @ spread**3 <= _LONG_TAIL * (cells.mass @ spread**2) ** 1.5:
        return cells
    offset = cells.centres[np.searchsorted(np.cumsum(cells.mass), 0.5)] / np.expm1(1)
    low, high = (np.log1p((cells.centres + side * cells.widths) / offset) for side in (-0.5, 0.5))
    return replace(cells, centres=(low + high) / 2, widths=high - low)
