"""The threshold above which an undeclared key may be released.

The query adds round(N(0, σ²)) to the row count of each key present, and releases the keys whose
noisy count is at least the threshold, in an order that depends on nothing else.

Add one person with at most m rows. Keys that others hold too move by at most m in L2, and rounding
and thresholding are post-processing, so on those keys the outputs with and without the person are a
μ-GDP pair (G₁, G₀), μ = m/σ. The person's lone keys draw independent noise, and some one of them is
released with a chance β ≤ δ. So the whole outputs are

    with the person:  (1 − β)·G₁ + β·(something else)
    without:          (1 − β)·G₀ + β·G₀

The weights are the same on both sides, and δ(ε) is jointly convex, so it is at most δ_μ(ε) + β
whichever side comes first. Adding and removing both cost (μ², δ), with no factor of e^ε on δ.
"""

import math

import numpy as np
from scipy.special import ndtri

from accounting.gdp import require_delta


def key_threshold(sigma: float, delta: float, max_rows: int) -> int:
    """A threshold that any key held by one person alone reaches with chance at most `delta`.

    A key with c rows reaches T when round(noise) ≥ T − c, that is when noise ≥ T − c − ½. Holding
    that chance to δ·c/m for every c bounds the sum over keys by δ, however the m rows are spread.
    """
    require_delta(delta)
    if not 0 <= sigma < math.inf:
        raise ValueError(f"sigma must be finite and zero or more, not {sigma}")
    if max_rows < 1:
        raise ValueError(f"max_rows must be at least 1, not {max_rows}")
    rows = np.arange(1, max_rows + 1)
    thresholds = rows + 0.5 - sigma * ndtri(delta * rows / max_rows)
    return math.ceil(float(thresholds.max()) * (1 + 1e-12))
