"""A second, coarse count of a column that was first counted tick by tick.

The noise in single ticks adds up along the column, and hides thin tails altogether.
"""

import numpy as np

from dpsynth.arrays import Floats
from dpsynth.encoding.column_budget import ColumnBudget
from dpsynth.encoding.density import Density
from dpsynth.encoding.evidence import PHANTOM
from dpsynth.encoding.quantizer import Quantizer


def recounted(
    ruler: Quantizer,
    density: Density,
    variance: Floats,
    first_sigma: float,
    allowance: ColumnBudget,
) -> tuple[Density, Floats]:
    """Count each tenth of the rows, each spike and each empty stretch, with all that is left."""
    starts, seen = density.edges[:-1], density.mass > 0
    spiked = density.points & (density.mass > density.mass.sum() / 10)
    tenths = Density(density.edges, density.mass * ~spiked).quantiles(np.arange(1, 10) / 10)
    edges = ruler.edges(tenths, starts[spiked], starts[spiked] + 1, density.shores)
    edges = np.intersect1d(edges, density.edges)
    noisy = allowance.count(ruler.partition(edges), allowance.left)
    counts, ranges = noisy.values[1:].clip(min=0), np.searchsorted(edges, starts, "right") - 1

    before, doubt = np.bincount(ranges, density.mass), np.bincount(ranges, variance)
    trust = np.where(before > 0, doubt / (doubt + noisy.sigma**2), counts > PHANTOM * noisy.sigma)
    after = before + trust * (counts - before)
    # A tail that the first count missed is lower than that count's noise, so it must be this long.
    reach = 1 + after[ranges] / (first_sigma / 2)
    distance = np.abs(starts[:, None] - starts[seen]).min(axis=1)
    shape = np.where(seen, density.mass, np.exp(-distance / reach) * density.points)
    shape /= np.maximum(np.bincount(ranges, shape), 1e-300)[ranges]
    variance = np.where(seen, variance * (1 - trust[ranges]), shape * noisy.sigma**2)
    return Density(density.edges, shape * after[ranges]), variance
