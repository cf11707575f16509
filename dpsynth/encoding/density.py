"""An estimate of how many rows lie in each range of a number line."""

from dataclasses import dataclass

import numpy as np

from dpsynth.arrays import Bools, Floats, Ints

_TAIL_DECAY = 0.2
_TAIL_REACH = 5


@dataclass(frozen=True)
class Density:
    """Cell i holds `mass[i]` rows, on the whole ticks from `edges[i]` to `edges[i + 1] - 1`."""

    edges: Ints
    mass: Floats

    @property
    def widths(self) -> Floats:
        return np.diff(self.edges).astype(np.float64)

    @property
    def points(self) -> Bools:
        return np.asarray(np.diff(self.edges) == 1)

    @property
    def shores(self) -> Ints:
        """The edges at which rows begin or end."""
        return self.edges[np.diff(self.mass > 0, prepend=False, append=False)]

    def split(self, cuts: Ints) -> "Density":
        """The same rows in cells that also end at `cuts`."""
        edges = np.union1d(self.edges, cuts.clip(self.edges[0], self.edges[-1]))
        cell = np.searchsorted(self.edges, edges[:-1], side="right") - 1
        start, end = (self._share_below(ticks, cell) for ticks in (edges[:-1], edges[1:]))
        return Density(edges, self.mass[cell] * np.maximum(end - start, 0))

    def quantiles(self, levels: Floats) -> Ints:
        """The cuts that come closest to leaving each of these shares of the rows below them."""
        sixteenths = self.edges[:-1, None] + np.outer(self.widths, np.arange(1, 16) / 16)
        fine = self.split(np.rint(sixteenths).astype(np.int64).ravel())
        below = np.concatenate([[0], np.cumsum(fine.mass)])
        targets = levels * below[-1]
        cell = (np.searchsorted(below, targets) - 1).clip(0, len(fine.mass) - 1)
        within = (targets - below[cell]) / np.maximum(fine.mass[cell], 1e-300)
        return np.asarray(fine.edges[cell] + np.rint(within * fine.widths[cell]).astype(np.int64))

    def reweighted(self, edges: Ints, mass: Floats) -> "Density":
        """Give the ranges between `edges` a new mass, and keep the shape within each.

        Rows that turn up where none were expected are taken for a tail that thins out quickly.
        """
        fine = self.split(edges)
        cell = np.searchsorted(edges, fine.edges[:-1], side="right") - 1
        position = np.arange(len(fine.mass))
        distance = np.abs(position[:, None] - np.flatnonzero(fine.mass > 0)).min(
            axis=1, initial=len(position)
        )
        tail = np.where(distance <= _TAIL_REACH, _TAIL_DECAY ** distance.clip(max=_TAIL_REACH), 0)
        shape = np.where(np.bincount(cell, fine.mass)[cell] > 0, fine.mass, tail)
        total = np.maximum(np.bincount(cell, shape)[cell], 1e-300)
        return Density(fine.edges, mass[cell] * shape / total)

    def _share_below(self, ticks: Ints, cell: Ints) -> Floats:
        """A cubic through each cell, sloped toward its neighbours' heights so that tails taper."""
        height = self.mass / self.widths
        beside = np.concatenate([height[:1], height, height[-1:]])
        # A spike says nothing of the height next to it.
        is_point = np.concatenate([[False], self.points, [False]])
        left, right = (
            np.where(
                is_point[side], 1, 2 * beside[side] / np.maximum(beside[side] + height, 1e-300)
            )
            for side in (slice(-2), slice(2, None))
        )
        t = (ticks - self.edges[cell]) / self.widths[cell]
        return np.asarray(
            t * t * (3 - 2 * t) + t * (1 - t) * (left[cell] * (1 - t) - right[cell] * t)
        )
