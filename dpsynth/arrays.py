"""Names for the arrays that the package passes around."""

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Ints = NDArray[np.integer]
Floats = NDArray[np.floating]


_MOST_SLOTS = 1024


def choose(chances: Floats, rows: Ints, uniform: Floats) -> Ints:
    """For each of `rows`, the column of `chances` on which its `uniform` draw falls."""
    row, column = np.nonzero(chances)
    if len(row) == len(chances):
        return column.take(rows)
    ends = np.cumsum(chances, axis=1, dtype=np.float64)
    ends = (ends / ends[:, -1:])[row, column] + row
    # Most draws are settled by a look-up in slots; only a slot with an end in it needs a search.
    slots = min(2 ** (len(rows) // len(chances)).bit_length(), _MOST_SLOTS)
    slot_of_end = (ends * slots).astype(np.intp)
    guide = np.repeat(column, np.diff(slot_of_end, prepend=0))
    guide[slot_of_end[ends % 1 > 0]] = -1
    chosen: Ints = guide.take(rows * np.intp(slots) + (uniform * slots).astype(np.intp))
    unsettled = np.flatnonzero(chosen < 0)
    spots = rows[unsettled] + uniform[unsettled] * (1 - 1e-9)
    chosen[unsettled] = column[np.searchsorted(ends, spots, side="right")]
    return chosen


def evenly(chances: Floats, count: int, random: np.random.Generator) -> Ints:
    """`count` indices, in rising order, each as often as its chance gives to within one."""
    ends = np.cumsum(chances, dtype=np.float64)
    reached = np.floor(ends / ends[-1] * count + random.random() * (1 - 1e-6)).astype(np.int64)
    return np.repeat(np.arange(len(chances)), np.diff(reached, prepend=0))
