"""The control: plant a leak, and see how small a one this audit would have caught."""

from dataclasses import replace

import numpy as np

from audits.arrays import Ints
from audits.attacks import Scores, by_distance
from audits.columns import Column, Labels
from audits.evidence import top_p_value
from audits.neighbours import Search, Space
from audits.tables import Tables
from audits.targets import Targets

BLUR = 0.03  # of a standard deviation
SHARES = (0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.5)
_TRIALS, _ALLOWED_MISSES = 5, 1


def smallest_visible_leak(
    tables: Tables,
    targets: Targets,
    scores: Scores,
    searched: float,
    level: float,
    random: np.random.Generator,
    search: Search | None = None,
) -> float | None:
    """The least share of members whose blurred copies the closest-distance attack or DOMIAS finds.

    Membership is shuffled first, so that a real leak cannot help. `searched` is the share of the
    synthetic rows that they saw, and `level` the p-value that one must get under.
    """
    count = len(targets.rows)
    space = Space([_with_copies(column, targets.rows, random) for column in tables.columns], search)

    def is_caught(share: float) -> bool:
        is_member = random.permutation(targets.is_member)
        leaked = is_member & (random.random(len(is_member)) < share)
        copied = np.flatnonzero(leaked[targets.people] & (random.random(count) < searched))
        if not len(copied):
            return False
        to_copies = space.nearest(np.arange(count), count + copied).distances
        nearest = np.sort(np.hstack([scores.to_synthetic, to_copies]))[:, :-1]
        attacks = by_distance(targets, nearest, scores.to_reference).values()
        return any(top_p_value(attack, is_member) < level for attack in attacks)

    for share in SHARES:
        misses = 0
        for _ in range(_TRIALS):
            misses += not is_caught(share)
            if misses > _ALLOWED_MISSES:
                break
        else:
            return share
    return None


def _with_copies(column: Column, rows: Ints, random: np.random.Generator) -> Column:
    """These rows, and then a blurred copy of each."""
    if isinstance(column, Labels):
        return replace(column, values=np.tile(column.values[rows], 2))
    values = column.values[rows]
    blurred = values + random.normal(scale=BLUR * column.spread, size=len(rows))
    return replace(column, values=np.concatenate([values, blurred]))
