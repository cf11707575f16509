"""Joint cells of a few columns at a time, and how far two tables' shares of them differ."""

import itertools
import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from audits.arrays import Ints

T = TypeVar("T")
MOST_GROUPS = 200


def choose_groups(columns: Sequence[T], order: int, random: np.random.Generator) -> list[list[T]]:
    """Every group of `order` columns, or a random `MOST_GROUPS` of them."""
    if math.comb(len(columns), order) <= MOST_GROUPS:
        return [list(group) for group in itertools.combinations(columns, order)]
    picks: set[tuple[int, ...]] = set()
    while len(picks) < MOST_GROUPS:
        picks.add(tuple(sorted(random.choice(len(columns), order, replace=False))))
    return [[columns[at] for at in pick] for pick in sorted(picks)]


def total_variation(first: Ints, second: Ints, size: int) -> float:
    shares = [np.bincount(cells, minlength=size) / len(cells) for cells in (first, second)]
    return float(np.abs(shares[0] - shares[1]).sum() / 2)
