"""Dependencies between two columns that were found to hold in every row, and are kept exactly."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dpsynth.arrays import Ints, choose
from dpsynth.encoding.codebook import Codebook


@dataclass(frozen=True, eq=False)
class Link:
    """Each fine cell of both columns has a group, and a row's two cells are of the same one."""

    parent: str
    child: str
    parent_groups: Ints
    child_groups: Ints


def reconcile(
    links: Sequence[Link],
    codebooks: Mapping[str, Codebook],
    cells: Mapping[str, Ints],
    fixed: Collection[str],
    random: np.random.Generator,
) -> None:
    """Change `cells` in place. A parent moves within its bin if that is enough; else its child."""
    settled = set(fixed)
    for link in links:
        parent, child = cells[link.parent], cells[link.child]
        if link.parent not in settled:
            wanted, anywhere = link.child_groups[child], link.child in fixed
            _move(parent, codebooks[link.parent], link.parent_groups, wanted, anywhere, random)
        if link.child not in fixed:
            wanted = link.parent_groups[parent]
            _move(child, codebooks[link.child], link.child_groups, wanted, True, random)
        settled |= {link.parent, link.child}


def _move(
    cells: Ints,
    codebook: Codebook,
    groups: Ints,
    wanted: Ints,
    anywhere: bool,
    random: np.random.Generator,
) -> None:
    """Redraw the cells that are not of the wanted group: in their own bin, or else `anywhere`."""
    wrong = np.flatnonzero(groups[cells] != wanted)
    cases = wanted[wrong] * codebook.size + codebook.bin_of_cell[cells[wrong]]
    cases, case_of_row = np.unique(cases, return_inverse=True)
    allowed = groups == (cases // codebook.size)[:, None]
    chances = codebook.weights[cases % codebook.size] * allowed
    if anywhere:
        elsewhere = codebook.histogram.mass * codebook.weights.any(axis=0) * allowed
        chances = np.where(chances.any(axis=1, keepdims=True), chances, elsewhere)
    possible = chances.any(axis=1)
    movable = possible[case_of_row]
    rows = (np.cumsum(possible) - 1)[case_of_row[movable]]
    cells[wrong[movable]] = choose(chances[possible], rows, random.random(len(rows)))
