"""Estimates where a column's rows lie, from noisy counts of several partitions of the number line.

The estimate is a smooth body and some spikes, fitted to all the counts by penalised likelihood.
The body's log-density is held to gentle bends on an asinh scale, which is linear near the median
and logarithmic far from it. So the body follows clear counts exactly, and where they fade into the
noise it goes on falling. Whatever it leaves unexplained must pass a test to become a spike
or a new stretch of body.

The constants were tuned on the numeric columns of the benchmark tables, at ε=1 and ε=10.
"""

import copy
from dataclasses import dataclass

import numpy as np

from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.encoding.histograms import Density
from dpsynth.encoding.noisy_counts import Z_CLEAR, Z_STRICT, critical_z

_USUAL_BEND, _BEND_SPREAD, _ROUGHNESS = -0.8, 1.5, 0.07
"""The prior on the log-density: its change of slope for a unit of the scale, and its noise."""
_DOWNWARD, _UPWARD = (2.0, 1.0), (30.0, 0.4)
"""Student's degrees of freedom, and a factor on the spread. Cliffs are common, plateaus rare."""
_LEAST_DECAY = 1.7
"""A tail too thin to count falls at least as this power, which keeps its mean finite."""
_REACH, _MESH = 2.0, 0.3
"""On the asinh scale: how far the body may go past the rows that show, and its widest cell."""
_END_COST = 2.0
"""In nats: how much better than a tail a sharp end must do."""
_FAR = 100
"""Rows are far if they lie this many times the spread of the rest away."""
_SPIKE_RATIO = 3
"""A value that is this many times as common as its neighbours starts as a spike."""
_NEWTON_STEPS, _MOST_ADDITIONS = 12, 20


@dataclass(frozen=True)
class Counts:
    """Noisy counts of the rows from each of `starts` up to its `ends`, in ticks."""

    starts: Ints
    ends: Ints
    values: Floats
    sigmas: Floats


class DensityEstimate:
    """The rows in each cell between `edges`: `body`, and for some cells of one tick `spikes`."""

    def __init__(self, edges: Ints, bounded: bool) -> None:
        self.edges, self._bounded = edges, bounded
        self.body: Floats = np.zeros(len(edges) - 1)
        self.spikes: Floats = np.zeros(len(edges) - 1)
        self.suspects = edges[:0]
        """The edges of cells that may hold rows, but have not yet passed their test."""
        self.is_final = False
        """Until it is, tails are left long, so that the next count looks along them."""
        self._counts: list[Counts] = []

    @property
    def density(self) -> Density:
        """The body and the spikes together."""
        return Density(self.edges, self.body + self.spikes)

    def z_of(self, rows: Floats) -> float:
        """How far these rows in each cell stand out of the noise, in all the counts together."""
        return float(np.linalg.norm(self._design()[0] @ rows))

    def note(self, counts: Counts, are_spikes: bool = False) -> None:
        """Take in some counts, without fitting them yet."""
        self._counts.append(counts)
        self._split(np.append(counts.starts, counts.ends))
        if are_spikes:
            self.spikes[np.searchsorted(self.edges, counts.starts)] = counts.values

    def update(self, counts: Counts) -> None:
        """Take in the counts of a whole partition, and fit all that is known."""
        self.note(counts)
        self._rake(counts)
        self._fit()
        for _ in range(3):
            if not self._add_unexplained():
                break
            self._fit()
        if self.is_final:
            self._drop_false_alarms()
            self._find_sharp_ends()

    def guess(self, rows: float) -> None:
        """With nothing clear, put `rows` between the bounds, or else in the likeliest cell."""
        design, values = self._design()
        z = values @ design / np.linalg.norm(design, axis=0)
        margin = z - 2.5 - np.log2(np.maximum(-self.edges[:-1], self.edges[1:])) / 12
        shape = self.density.widths if self._bounded else (margin == margin.max()) * (margin > 0)
        if shape.any():
            self.body = rows * shape / shape.sum()
            self._fit()

    def _split(self, cuts: Ints) -> None:
        body = Density(self.edges, self.body).split(cuts)
        self.spikes = Density(self.edges, self.spikes).split(cuts).mass
        self.edges, self.body = body.edges, body.mass

    def _design(self) -> tuple[Floats, Floats]:
        """Which cells each count covers, and the counts, both in units of the count's noise."""
        starts, ends, values, sigmas = map(
            np.concatenate, zip(*(vars(one).values() for one in self._counts), strict=True)
        )
        covers = (starts[:, None] <= self.edges[:-1]) & (self.edges[:-1] < ends[:, None])
        return covers / sigmas[:, None], values / sigmas

    def _rake(self, counts: Counts) -> None:
        """Scale the estimate to the counts that plainly differ from it, as a start for the fit."""
        cell = np.searchsorted(counts.starts, self.edges[:-1], "right") - 1
        rest = np.maximum(counts.values - np.bincount(cell, self.spikes), 0)
        body, widths = np.bincount(cell, self.body), counts.ends - counts.starts
        differs = np.abs(rest - body) > critical_z(len(rest), 1e-5) * counts.sigmas
        beside = np.pad(rest / widths, 1)
        towers = (widths == 1) & (rest > _SPIKE_RATIO * np.maximum(beside[:-2], beside[2:]))
        self.spikes += ((differs & towers) * np.maximum(rest - body, 0))[cell]
        # Nothing says where in a wide, empty range its rows lie, unless it is all one cell.
        shape = np.where(body[cell] > 0, self.body / body[cell].clip(1e-300), 0)
        shape[np.bincount(cell)[cell] == 1] = 1
        self.body = np.where((differs & ~towers)[cell], shape * rest[cell], self.body)

    def _add_unexplained(self) -> bool:
        """Matching pursuit: add rows wherever the residuals show them, and say if any did."""
        design, values = self._design()
        density, lengths = self.density, np.linalg.norm(design, axis=0)
        residuals, needed = values - design @ density.mass, self._needed_z()
        for added in range(_MOST_ADDITIONS + 1):
            z = residuals @ design / lengths
            at = np.argmax(z / needed)
            if z[at] < needed[at] or added == _MOST_ADDITIONS:
                break
            (self.spikes if density.points[at] else self.body)[at] += z[at] / lengths[at]
            residuals -= design[:, at] * z[at] / lengths[at]
        likeliest = np.argsort(-z / needed, kind="stable")[:3]
        likeliest = likeliest[z[likeliest] > 1.5]
        self.suspects = np.append(self.edges[likeliest], self.edges[likeliest + 1])
        return added > 0

    def _needed_z(self) -> Floats:
        """A false alarm does harm by its squared distance from the rows, and is that much rarer."""
        density, cells = self.density, len(self.body)
        if not density.mass.any():
            return np.full(cells, critical_z(cells, 0.03 if self._bounded else 1e-5))
        low, high = density.quantiles(np.array([0.001, 0.999]))
        beyond = np.maximum(low - self.edges[:-1], self.edges[1:] - 1 - high).clip(0) / (
            high - low + 1
        )
        needed = np.sqrt(Z_CLEAR**2 + 4 * np.log1p(beyond))
        if self._bounded:
            needed = needed.clip(max=Z_CLEAR + 0.2)
        # The fit itself answers for the body's own cells, and a new sign is seldom real.
        strict = (self.body > 0) | ((self.edges[:-1] < 0) & (low >= 0))
        return np.asarray(np.maximum(needed, Z_STRICT * strict))

    def _drop_false_alarms(self) -> None:
        """Remove the spikes and the far rows that one count suggested, and the rest did not."""
        self.spikes *= self.spikes * np.linalg.norm(self._design()[0], axis=0) > Z_CLEAR - 1
        low, high = self.density.quantiles(np.array([0.05, 0.95])).astype(np.float64)
        reach = np.inf if self._bounded else _FAR * (high - low + 1)
        for far in (self.edges[1:] < low - reach, self.edges[:-1] > high + reach):
            if self.z_of(self.density.mass * far) < Z_STRICT:
                self.body[far] = self.spikes[far] = 0

    def _find_sharp_ends(self) -> None:
        """Stop the body dead on each side where that explains the counts better than a tail."""
        least, ends = self._fit(), [-np.inf, np.inf]
        for at, side in enumerate((-1, 1)):
            trial, tried = copy.deepcopy(self), ends.copy()
            tried[at] = self._likeliest_end(side)
            if (loss := trial._fit(*tried)) < least - _END_COST:
                least, ends = loss, tried
                vars(self).update(vars(trial))

    def _likeliest_end(self, side: int) -> float:
        """The edge past which the counts would least miss the rows, were they moved just inside."""
        design, values = self._design()
        cells, body = design[:, ::side], self.body[::side]
        beyond = np.cumsum(body[:0:-1])[::-1]
        dropped = np.cumsum((cells * body)[:, :0:-1], axis=1)[:, ::-1]
        residuals = (values - design @ self.density.mass)[:, None] + dropped
        errors = np.sum((residuals - cells[:, :-1] * beyond) ** 2, axis=0)
        possible = np.flatnonzero(beyond > self._counts[-1].sigmas[0] / 2)
        if not len(possible):
            return side * np.inf
        return float(self.edges[::side][1 + possible[errors[possible].argmin()]])

    def _fit(self, low: float = -np.inf, high: float = np.inf) -> float:
        """Fit the spikes, and the body from `low` to `high`. Returns the penalised loss."""
        sigma = float(self._counts[-1].sigmas.min())
        places, in_body, seen = self._mesh(sigma)
        in_body &= (self.edges[:-1] >= low) & (self.edges[1:] <= high)
        widths = np.diff(places).clip(1e-12)[in_body]
        centres, at_spikes = places[:-1][in_body] + widths / 2, self.spikes > 0
        # Tails start low, so that only the counts can raise them.
        seen = seen[in_body]
        heights = np.log(self.body[in_body] / widths + 1e-300).clip(np.log(sigma / 50))
        if seen.any():
            outside = np.maximum(centres - centres[seen][-1], centres[seen][0] - centres).clip(0)
            heights = np.interp(centres, centres[seen], heights[seen]) - 4 * outside
        design, values = self._design()
        design = np.hstack([design[:, in_body] * widths, design[:, at_spikes]])
        start = np.append(heights, np.log(self.spikes[at_spikes]))
        logs, loss = _newton(design, values, centres, start)
        heights, spikes = np.split(np.exp(logs), [len(widths)])
        self.body = np.zeros(len(in_body))
        self.body[in_body] = _with_falling_tails(heights, widths, centres, sigma, self.is_final)
        self.spikes[at_spikes] = spikes * (spikes > 0.5)
        return loss

    def _mesh(self, sigma: float) -> tuple[Floats, Bools, Bools]:
        """Each edge on the asinh scale, the cells that the body may fill, and those where it shows.

        It cuts the cells until none of the body's is wide. The body crosses zero only if rows do.
        """
        body, total = Density(self.edges, self.body), self.body.sum()
        if total < max(sigma, 0.5):
            return np.arange(len(self.edges)) * 1.0, self.body < 0, self.body < 0
        share = min(1.5 * sigma / total, 0.2)
        first, last = body.quantiles(np.array([share, 1 - share]))
        # Spikes side by side are the middle of a hump, of which the body holds only the tails.
        beside = np.pad(self.spikes, 1)
        hump = self.body + np.minimum(self.spikes, np.maximum(beside[:-2], beside[2:]))
        lower, median, upper = Density(self.edges, hump).quantiles(np.array([0.25, 0.5, 0.75]))
        scale = max((upper - lower) / 1.5, 1.5)
        low, high = np.arcsinh((np.array([first, last]) - median) / scale) + np.r_[-_REACH, _REACH]
        steps = np.linspace(low, high, 2 + int((high - low) / _MESH))
        cuts = median + np.rint(scale * np.sinh(steps)).clip(-(2.0**62), 2.0**62).astype(np.int64)
        has_negative, has_positive = (
            self.body[np.sign(self.edges[:-1]) == sign].sum() > sigma for sign in (-1, 1)
        )
        cuts = cuts.clip(None if has_negative else 0, None if has_positive else 1)
        nearest = np.abs(steps[:, None] - np.arcsinh((self.edges - median) / scale)).min(axis=1)
        self._split(np.append(cuts[nearest > _MESH / 2.5], cuts[[0, -1]]))
        starts, ends = self.edges[:-1], self.edges[1:]
        in_body = (starts >= cuts[0]) & (ends <= cuts[-1])
        seen = in_body & (ends >= first) & (starts <= last)
        return np.arcsinh((self.edges - median) / scale), in_body, seen


def _newton(design: Floats, values: Floats, centres: Floats, logs: Floats) -> tuple[Floats, float]:
    """Minimise ½|design·exp(logs) − values|² and the penalty on the bends at `centres`.

    The first of `logs` are the body's heights there. The rest, which are spikes, have no penalty.
    """
    gaps = np.diff(centres).clip(1e-12)
    spans, at = (gaps[:-1] + gaps[1:]) / 2, np.arange(len(gaps) - 1) + np.arange(3)[:, None]
    stencil = np.stack([1 / gaps[:-1], -1 / gaps[:-1] - 1 / gaps[1:], 1 / gaps[1:]])
    variances = _BEND_SPREAD**2 * spans + _ROUGHNESS**2 * (stencil**2).sum(axis=0)
    gram, pull = design.T @ design, design.T @ values

    def loss(logs: Floats) -> tuple[float, Floats, Floats]:
        """Also each bend past the usual, and its weight in reweighted least squares."""
        bends = (stencil * logs[at]).sum(axis=0) - _USUAL_BEND * spans
        freedom, factor = np.where(bends[:, None] > 0, _UPWARD, _DOWNWARD).T
        room = freedom * variances * factor**2
        penalty = (freedom + 1) @ np.log1p(bends**2 / room)
        error = np.sum((design @ np.exp(logs) - values) ** 2)
        return float(error + penalty) / 2, bends, (freedom + 1) / (room + bends**2)

    least, bends, weights = loss(logs)
    for _ in range(_NEWTON_STEPS if len(logs) else 0):
        mass = np.exp(logs)
        gradient = mass * (gram @ mass - pull)
        hessian = gram * mass * mass[:, None]
        np.add.at(hessian, (at[:, None], at), stencil[:, None] * stencil * weights)
        hessian[np.diag_indices(len(logs))] *= 1 + 1e-10
        hessian[np.diag_indices(len(logs))] += 0.02 + gradient.clip(0)
        np.add.at(gradient, at, stencil * weights * bends)
        step = np.linalg.solve(hessian, -gradient)
        tries = (logs + (length * step).clip(max=3) for length in (1, 0.4, 0.1, 0.02))
        better = next(((t, *found) for t in tries if (found := loss(t))[0] < least - 0.02), None)
        if better is None:
            break
        logs, least, bends, weights = better
    return logs, least


def _with_falling_tails(
    heights: Floats, widths: Floats, centres: Floats, sigma: float, steepen: bool
) -> Floats:
    """The body's rows, once the last few `sigma` on each side fall fast enough, and end.

    To `steepen`, they go on from the slope of the rows before them: nearly as a power law if that
    is gentle, and as a Gaussian tail if it is steep.
    """
    for side in (1, -1) if len(heights) else ():
        height, places = heights[::side], side * centres[::side]
        beyond = np.cumsum((heights * widths)[::-side])[::-1]
        marks = np.minimum(np.array([10, 2]) * sigma, beyond[0] / np.array([2, 5]))
        shoulder, start = np.maximum((beyond > marks[:, None]).sum(axis=1) - 1, 0)
        fall = np.log((height[shoulder] + 1e-300) / (height[start] + 1e-300))
        slope = max(fall / max(places[start] - places[shoulder], 1e-3), _LEAST_DECAY)
        power, past = min(0.01 + (slope - _LEAST_DECAY) / 2, 2), places[start:] - places[start]
        drop = slope * np.expm1(power * past) / power
        decay = np.exp(-(drop if steepen else _LEAST_DECAY * past).clip(max=200))
        height[start:] = np.minimum.accumulate(height[start:] / decay) * decay
        height[np.cumsum((heights * widths)[::-side])[::-1] < 0.5] = 0
    return heights * widths
