"""Names for NumPy arrays, and the routines on them that the audit and the release gate share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
_QUERY_BLOCK, REFERENCE_BLOCK = 256, 8192
"""Rows compared at a time, so that their products stay in the processor's cache."""


def at_most(count: int, items: Ints, random: np.random.Generator) -> Ints:
    """A random `count` of the items in their order, or all of them if they are fewer."""
    return items if len(items) <= count else np.sort(random.choice(items, count, replace=False))


def fingerprints(parts: Iterable[NDArray[Any]]) -> Ints:
    """A 64-bit hash of each row of some columns, each given as 64-bit or smaller numbers."""
    keys: Any = np.uint64(0)
    for part in parts:
        bits = part.view(np.uint64) if part.dtype == np.float64 else part.astype(np.uint64)
        keys = (keys ^ bits) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
        keys ^= keys >> np.uint64(29)
    return np.asarray(keys)


def joint_cells(columns: Sequence[Ints], widths: Sequence[int] = ()) -> tuple[Ints, int]:
    """Each row's cell among those of all the columns together, and how many there are."""
    size, *rest = widths or [int(column.max()) + 1 for column in columns]
    cells = columns[0].astype(np.intp)
    for column, width in zip(columns[1:], rest, strict=True):
        cells *= width
        cells += column
        size *= width
    return cells, size


def rank_within(owners: Ints, *keys: NDArray[Any]) -> tuple[Ints, Ints]:
    """The rows in order of owner and then of `keys`, and each row's place among its owner's."""
    order, sizes = np.lexsort((*reversed(keys), owners)), np.bincount(owners)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return order, ranks


def smallest(queries: Floats, references: Floats, count: int) -> tuple[Floats, Ints]:
    """Each query's `count` least products and their places. Of equals, the first wins.

    A few passes of argmin beat one partition.
    """
    best = np.empty((len(queries), count), np.float32)
    places = np.empty((len(queries), count), np.intp)
    room = np.empty((_QUERY_BLOCK, len(references)), np.float32)
    for first in range(0, len(queries), _QUERY_BLOCK):
        block = slice(first, first + _QUERY_BLOCK)
        each = np.arange(len(queries[block]))
        products = np.matmul(queries[block], references.T, out=room[: len(each)])
        for rank in range(count):
            places[block, rank] = place = products.argmin(axis=1)
            best[block, rank] = products[each, place]
            products[each, place] = np.inf
    return best, places
