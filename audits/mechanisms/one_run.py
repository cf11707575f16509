"""A lower bound on ε from guesses at many canaries (Steinke, Nasr and Jagielski, 2023).

Fits with canaries of their own are together one mechanism of the same ε, so their guesses pool.
"""

from collections.abc import Sequence

import numpy as np

from audits.evidence import one_run_epsilon
from audits.mechanisms.canaries import Canaries
from audits.mechanisms.results import Bound

_FEWEST_GUESSES = 16


def canary_bound(
    name: str, fits: Sequence[Canaries], delta: float, error: float, random: np.random.Generator
) -> Bound:
    scores = np.concatenate([fit.scores for fit in fits])
    order = np.lexsort((random.random(len(scores)), -scores))
    included = np.concatenate([fit.included for fit in fits])[order]
    tries = _tries(len(included))

    def epsilon(right: int, guesses: int) -> float:
        return one_run_epsilon(right, guesses, len(included), delta, error / len(tries))

    results = [
        (int(included[:top].sum() + (~included[::-1][:bottom]).sum()), top + bottom)
        for top, bottom in tries
    ]
    # Where nothing is shown, the most guesses give the fairest picture.
    bound, guesses, right = max((epsilon(*each), each[1], each[0]) for each in results)
    return Bound(
        name=name,
        kind="canaries",
        runs=len(fits),
        epsilon=bound,
        reach=epsilon(*[max(guesses for _, guesses in results)] * 2),
        evidence=f"{right:,} of {guesses:,} guesses right, among {len(included):,} canaries",
    )


def _tries(canaries: int) -> list[tuple[int, int]]:
    """How many top scorers to guess in, and how many of the lowest out. Fixed by the count alone.

    A leak of a few shows only at the top, so each number is tried without the lowest too.
    """
    sizes = [_FEWEST_GUESSES]
    while 4 * sizes[-1] <= canaries:
        sizes.append(2 * sizes[-1])
    return [(size, bottom) for size in sizes for bottom in (0, size)]
