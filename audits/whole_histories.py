"""The attack on whole histories, which finds a copied one even if each of its rows is common.

A history is one long point: its rows side by side in slots, with the average row in an empty one.
Slots go by position, which a shift of the dates leaves alone, and then by time, which the loss of
some rows leaves alone. The better match counts.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from audits.arrays import Floats, Ints, at_most
from audits.neighbours import Space
from audits.tables import Tables
from audits.targets import Targets
from audits.timeline import Timeline

MOST_SEARCHED = 50_000
MOST_SLOTS = 32
_FLOOR = 0.1  # on squared distances, so that matching a common history exactly counts for little
_BLOCK_NUMBERS, _MOST_IN_A_BLOCK = 2**24, 2048


def closest_history(
    tables: Tables, timeline: Timeline, targets: Targets, random: np.random.Generator
) -> Floats:
    """How much closer each target is to a synthetic history than to any of the reference."""
    space = Space([column for column in tables.columns if column is not timeline.time])
    people, synthetic, reference = (
        np.unique(timeline.owners[rows])
        for rows in (targets.rows, tables.synthetic, targets.reference)
    )
    rivals = reference, at_most(MOST_SEARCHED, synthetic, random)
    # Rounding may depend on the place in a block, and members would otherwise come first.
    order = random.permutation(len(people))
    centre = space.points(targets.rows)[:, :-1].mean(axis=0)
    scores = np.full(len(people), -np.inf)
    for slots in (_by_position(tables, timeline), _by_time(timeline)):
        layout = _Layout(space, centre, timeline.owners, slots)
        usual, near = (layout.least_squares(people[order], others) for others in rivals)
        scores[order] = np.maximum(scores[order], np.log((usual + _FLOOR) / (near + _FLOOR)))
    return scores


def _by_position(tables: Tables, timeline: Timeline) -> Ints:
    """The last slot holds the rest of a long history."""
    slots = np.quantile(timeline.lengths(tables.people_rows), 0.95, method="higher")
    return timeline.positions.clip(max=min(slots, MOST_SLOTS) - 1)


def _by_time(timeline: Timeline) -> Ints:
    times = np.unique(timeline.time.typical)
    if len(times) > MOST_SLOTS:
        times = np.quantile(timeline.time.typical, np.arange(MOST_SLOTS) / MOST_SLOTS)
    return np.searchsorted(times[1:], timeline.time.values, side="right")


class _Layout:
    def __init__(self, space: Space, centre: Floats, owners: Ints, slots: Ints) -> None:
        self._space, self._centre, self._slots = space, centre, slots
        self._width = int(slots.max()) + 1
        rows = np.arange(len(owners))
        self._rows_of = sparse.csr_array((np.ones(len(rows), bool), (owners, rows)))

    def least_squares(self, people: Ints, others: Ints) -> Floats:
        """Each person's squared distance to the closest of `others`."""
        least = []
        for ours in self._blocks(people):
            best = np.full(len(ours), np.inf)
            for theirs in self._blocks(others):
                products = ours @ theirs.T
                products -= np.square(theirs).sum(axis=1) / 2
                best = np.minimum(best, -2 * products.max(axis=1))
            least.append(best + np.square(ours).sum(axis=1))
        return np.concatenate(least).clip(min=0)

    def _blocks(self, people: Ints) -> Iterator[Floats]:
        size = self._width * (len(self._centre) + 1)
        step = int(np.clip(_BLOCK_NUMBERS // size, 1, _MOST_IN_A_BLOCK))
        for first in range(0, len(people), step):
            some = people[first : first + step]
            whose, rows = self._rows_of[some].nonzero()
            points = self._space.points(rows)
            points[:, :-1] -= self._centre
            points[:, -1] = 1  # so that a filled slot differs from an empty one
            places = whose * self._width + self._slots[rows]
            shares = (1 / np.bincount(places)[places]).astype(np.float32)
            shape = len(some) * self._width, len(rows)
            means = sparse.csr_array((shares, (places, np.arange(len(rows)))), shape) @ points
            yield means.reshape(len(some), size)
