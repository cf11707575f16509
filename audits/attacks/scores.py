"""Membership attacks. Each scores every target: the higher, the likelier a member."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special, stats
from sklearn.linear_model import LogisticRegression

from audits.arrays import Bools, Floats, Ints, at_most, joint_cells
from audits.attacks.neighbours import Space
from audits.binning import choose_groups
from audits.tables import Tables, Timeline

# Limits on time and memory.
_MOST_ROWS_A_SIDE, _MOST_REFERENCE_ROWS = 6000, 3000
MOST_SEARCHED_HISTORIES, _MOST_SLOTS = 50_000, 32
_BLOCK_NUMBERS, _MOST_IN_A_BLOCK = 2**24, 2048
# The attacks' settings, set by hand.
_NEIGHBOURS = 3
_FLOOR = 1e-3  # on distances, so that a copy's logarithm is finite
_HISTORY_FLOOR = 0.1  # on squared distances, so that matching a common history counts for little
_FEWEST_TO_LEARN_FROM = 10
_LEARNING_SHARE = 1 / 3


@dataclass(frozen=True, eq=False)
class Targets:
    """Whom the attacks try, and the real rows that an attacker is given to compare with."""

    rows: Ints
    people: Ints
    """Whose each row is, numbered from zero among the targets."""
    is_member: Bools
    reference: Ints
    """Rows of other people, from whichever side has more to spare."""

    @classmethod
    def choose(cls, tables: Tables, random: np.random.Generator) -> "Targets":
        """Draw members, held-back people and the reference at random."""
        smaller, larger = sorted((random.permutation(side) for side in tables.sides), key=len)
        # Counted in people, so that having many rows makes no one likelier to be chosen.
        rows_each = len(tables.owners) / len(tables.is_member)
        spared = max(1, min(len(larger) // 3, int(_MOST_REFERENCE_ROWS / rows_each)))
        most = max(1, int(_MOST_ROWS_A_SIDE / rows_each))
        chosen = np.union1d(smaller[:most], larger[min(spared, len(larger) - 1) :][:most])
        rows = np.flatnonzero(np.isin(tables.owners, chosen))
        reference = np.flatnonzero(np.isin(tables.owners, larger[:spared]))
        people = np.searchsorted(chosen, tables.owners[rows])
        return cls(rows, people, tables.is_member[chosen], reference)

    def highest(self, by_row: Floats) -> Floats:
        """Each target's highest value over their rows."""
        highest = np.full(len(self.is_member), -np.inf)
        np.maximum.at(highest, self.people, by_row)
        return highest

    def mean(self, by_row: Floats) -> Floats:
        """Each target's mean value over their rows."""
        return np.bincount(self.people, by_row) / np.bincount(self.people)


@dataclass(frozen=True, eq=False)
class Scores:
    """What the attacks made of each target."""

    by_attack: dict[str, Floats]
    """NaN for the people whom an attack learnt from, and so cannot be judged on."""
    isolation: Floats
    """How far each target is from the reference rows."""
    to_synthetic: Floats
    to_reference: Floats
    """For each of the targets' rows, the distances to the few nearest of those."""


def by_distance(targets: Targets, to_synthetic: Floats, to_reference: Floats) -> dict[str, Floats]:
    """The scores of the two attacks that need only each row's nearest distances."""
    # Nearest-neighbour densities: that of the synthetic rows over that of the reference.
    log_ratio = np.log((to_reference + _FLOOR) / (to_synthetic + _FLOOR)).mean(axis=1)
    return {
        "closest distance": targets.highest(-to_synthetic[:, 0]),
        "DOMIAS": targets.highest(log_ratio),
    }


def run_attacks(
    tables: Tables, space: Space, targets: Targets, synthetic: Ints, random: np.random.Generator
) -> Scores:
    """Score the targets by every attack, seeking neighbours among the `synthetic` rows."""
    near = space.nearest(targets.rows, synthetic, _NEIGHBOURS)
    usual = space.nearest(targets.rows, targets.reference, _NEIGHBOURS).distances
    by_attack = by_distance(targets, near.distances, usual) | {
        "Gen-LRA": targets.highest(
            _likelihood_gain(space, targets, *near, float(np.median(usual[:, 0])))
        ),
        "marginal ratio": targets.mean(_marginal_ratio(tables, targets, random)),
    }
    if tables.timeline:
        by_attack["closest history"] = _closest_history(tables, tables.timeline, targets, random)
    extras = [targets.highest(-column) for column in (*near.distances.T, *usual.T)]
    features = np.column_stack([*by_attack.values(), *extras])
    learnt = _learnt(features, targets.is_member, random)
    by_attack |= {} if learnt is None else {"learnt": learnt}
    return Scores(by_attack, targets.mean(usual.mean(axis=1)), near.distances, usual)


def _likelihood_gain(
    space: Space, targets: Targets, neighbours: Ints, distances: Floats, typical: float
) -> Floats:
    """How much likelier a row's synthetic neighbours become once it joins the reference.

    Densities are of Gaussian kernels, and the nearest reference rows stand for them all.
    """
    sharpness = 2 / max(typical, _FLOOR) ** 2
    distinct, places = np.unique(neighbours, return_inverse=True)
    to_reference = space.nearest(distinct, targets.reference, _NEIGHBOURS).distances
    densities = special.logsumexp(-sharpness * to_reference**2, axis=1)
    before = densities[places.reshape(distances.shape)]
    return np.asarray(np.logaddexp(0, -sharpness * distances**2 - before).sum(axis=1))


def _marginal_ratio(tables: Tables, targets: Targets, random: np.random.Generator) -> Floats:
    """MAMA-MIA: how much commoner a row's cells are among synthetic rows than among real ones."""
    scores, people = np.zeros(len(targets.rows)), len(tables.owners)
    for order in (1, 2):
        for group in choose_groups(tables.columns, order, random):
            cells, size = joint_cells([column.cells for column in group])
            real, fake = (np.bincount(part, minlength=size) for part in np.split(cells, [people]))
            ratios = (fake * (people / len(tables.synthetic)) + 1) / (real + 1)
            scores += np.log(ratios)[cells[targets.rows]]
    return scores


def _learnt(features: Floats, is_member: Bools, random: np.random.Generator) -> Floats | None:
    """Logistic regression on the other attacks' ranks, given some people's true membership."""
    known = random.random(len(is_member)) < _LEARNING_SHARE
    if np.bincount(2 * known + is_member, minlength=4).min() < _FEWEST_TO_LEARN_FROM:
        return None
    ranks = stats.rankdata(features, axis=0) / (len(features) + 1)
    # The second form stretches the very top, where a few copied rows would be.
    features = np.hstack([special.ndtri(ranks), -np.log1p(-ranks)])
    model = LogisticRegression(solver="newton-cholesky").fit(features[known], is_member[known])
    return np.where(known, np.nan, model.decision_function(features))


def _closest_history(
    tables: Tables, timeline: Timeline, targets: Targets, random: np.random.Generator
) -> Floats:
    """How much closer each target is to a synthetic history than to any of the reference.

    This finds a copied history even if each of its rows is common. Slots go by position, which a
    shift of the dates leaves alone, and then by time, which the loss of some rows leaves alone.
    """
    space = Space([column for column in tables.columns if column is not timeline.time])
    people, synthetic, reference = (
        np.unique(timeline.owners[rows])
        for rows in (targets.rows, tables.synthetic, targets.reference)
    )
    rivals = reference, at_most(MOST_SEARCHED_HISTORIES, synthetic, random)
    # Rounding may depend on the place in a block, and members would otherwise come first.
    order = random.permutation(len(people))
    centre = space.points(targets.rows)[:, :-1].mean(axis=0)
    scores = np.full(len(people), -np.inf)
    for slots in (_by_position(tables, timeline), _by_time(timeline)):
        layout = _Layout(space, centre, timeline.owners, slots)
        usual, near = (layout.least_squares(people[order], others) for others in rivals)
        scores[order] = np.maximum(
            scores[order], np.log((usual + _HISTORY_FLOOR) / (near + _HISTORY_FLOOR))
        )
    return scores


def _by_position(tables: Tables, timeline: Timeline) -> Ints:
    """The last slot holds the rest of a long history."""
    slots = np.quantile(timeline.lengths(tables.people_rows), 0.95, method="higher")
    return timeline.positions.clip(max=min(slots, _MOST_SLOTS) - 1)


def _by_time(timeline: Timeline) -> Ints:
    times = np.unique(timeline.time.typical)
    if len(times) > _MOST_SLOTS:
        times = np.quantile(timeline.time.typical, np.arange(_MOST_SLOTS) / _MOST_SLOTS)
    return np.searchsorted(times[1:], timeline.time.values, side="right")


class _Layout:
    """A history as one long point: its rows in slots, with the average row in an empty one."""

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
