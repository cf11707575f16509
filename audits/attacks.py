"""Membership attacks. Each scores every target: the higher, the likelier a member."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats
from sklearn.linear_model import LogisticRegression

from audits.arrays import Bools, Floats, Ints, joint_cells
from audits.marginals import choose_groups
from audits.neighbours import Space
from audits.tables import Tables
from audits.targets import Targets
from audits.whole_histories import closest_history

_NEIGHBOURS = 3
_FLOOR = 1e-3  # on distances, so that a copy's logarithm is finite
_FEWEST_TO_LEARN_FROM = 10
_LEARNING_SHARE = 1 / 3


@dataclass(frozen=True, eq=False)
class Scores:
    by_attack: dict[str, Floats]
    """NaN for the people whom an attack learnt from, and so cannot be judged on."""
    isolation: Floats
    """How far each target is from the reference rows."""
    to_synthetic: Floats
    to_reference: Floats
    """For each of the targets' rows, the distances to the few nearest of those."""


def by_distance(targets: Targets, to_synthetic: Floats, to_reference: Floats) -> dict[str, Floats]:
    # Nearest-neighbour densities: that of the synthetic rows over that of the reference.
    log_ratio = np.log((to_reference + _FLOOR) / (to_synthetic + _FLOOR)).mean(axis=1)
    return {
        "closest distance": targets.highest(-to_synthetic[:, 0]),
        "DOMIAS": targets.highest(log_ratio),
    }


def run_attacks(
    tables: Tables, space: Space, targets: Targets, synthetic: Ints, random: np.random.Generator
) -> Scores:
    near = space.nearest(targets.rows, synthetic, _NEIGHBOURS)
    usual = space.nearest(targets.rows, targets.reference, _NEIGHBOURS).distances
    by_attack = by_distance(targets, near.distances, usual) | {
        "Gen-LRA": targets.highest(
            _likelihood_gain(space, targets, *near, float(np.median(usual[:, 0])))
        ),
        "marginal ratio": targets.mean(_marginal_ratio(tables, targets, random)),
    }
    if tables.timeline:
        by_attack["closest history"] = closest_history(tables, tables.timeline, targets, random)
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
    before = special.logsumexp(-sharpness * to_reference**2, axis=1)[
        places.reshape(distances.shape)
    ]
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
