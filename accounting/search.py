"""The one search behind every calibration and inversion."""

import math
from collections.abc import Callable

TINY, HUGE = 1e-150, 1e150


def last_safe(
    is_safe: Callable[[float], bool], *, safe: float, unsafe: float, tolerance: float = 1e-13
) -> float:
    """The value nearest to `unsafe` that passes `is_safe`, to within a relative `tolerance`.

    The answer is a value that passed, or `safe` itself, so it errs on the safe side even where
    rounding makes `is_safe` flicker. Bisecting the logarithm makes a vast bracket cheap.
    """
    while abs(safe - unsafe) > tolerance * min(safe, unsafe):
        middle = math.sqrt(safe) * math.sqrt(unsafe)
        if is_safe(middle):
            safe = middle
        else:
            unsafe = middle
    return safe
