"""Names for NumPy arrays, and the two things that every part of an audit does with them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def at_most(count: int, items: Ints, random: np.random.Generator) -> Ints:
    return items if len(items) <= count else np.sort(random.choice(items, count, replace=False))


def fingerprints(parts: Iterable[NDArray[Any]]) -> Ints:
    """A 64-bit hash of each row of some columns, each given as 64-bit or smaller numbers."""
    keys: Any = np.uint64(0)
    for part in parts:
        bits = part.view(np.uint64) if part.dtype == np.float64 else part.astype(np.uint64)
        keys = (keys ^ bits) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
        keys ^= keys >> np.uint64(29)
    return np.asarray(keys)
