"""One round's query: where its budget goes, and how its answer is read."""

from collections.abc import Sequence

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.methods.base import Task
from dpsynth.methods.marginal.beliefs import Beliefs
from dpsynth.methods.marginal.directions import Directions
from dpsynth.private.vectors import Products, clipping, features_of

_TILT_DOUBT = 0.1


def measure(
    task: Task,
    directions: Directions,
    beliefs: Sequence[Beliefs],
    generated: Ints,
    cost: float,
    horizon: float,
    headroom: float,
) -> None:
    """Spend `cost` in the proportions that would be best for all of the budget left, `horizon`.

    Rows are clipped at `headroom` times the mean squared length. The `generated` rows rehearse
    the query, to show what each term costs and how clipping tilts the answer.
    """
    ends = np.cumsum([len(belief.mean) for belief in beliefs])[:-1]
    bins, terms = [column.bins for column in task.columns], [belief.terms for belief in beliefs]
    features = features_of(generated, [basis.astype(np.float32) for basis in directions.bases])
    evenly = np.full(len(generated), 1 / len(generated), dtype=np.float32)

    def query(weights: Floats) -> Products:
        return Products(bins, directions.bases, terms, np.split(weights, ends))

    # A term too rare to show among the generated rows still costs something.
    floor = np.concatenate([directions.variance[part.factors].prod(axis=0) for part in terms])
    prices = 0.8 * np.concatenate([part.sums(features**2, evenly) for part in terms]) + 0.2 * floor
    wanted = _water_fill(
        np.concatenate([belief.variance for belief in beliefs]),
        np.concatenate([belief.importance for belief in beliefs]),
        prices,
        horizon * (task.rows / task.table.max_rows) ** 2,
    )
    weights = np.sqrt(wanted / (headroom * wanted @ prices))
    answer = task.table.sum(query(weights), task.table.max_rows, cost)

    rehearsal = query(weights.astype(np.float32))
    kept = clipping(rehearsal.squared_lengths(features)).astype(np.float32)
    shortfall = evenly - kept / kept.sum()
    tilt = rehearsal.sums(features, shortfall)
    scale = weights * task.rows * float(kept.mean())
    values = np.divide(answer.values, scale, out=np.zeros(len(scale)), where=scale > 0) + tilt
    doubt = (_TILT_DOUBT * tilt) ** 2 + rehearsal.sums(features**2, shortfall**2)
    precision = scale**2 / (answer.sigma**2 + scale**2 * doubt)
    for belief, *seen in zip(
        beliefs, np.split(values, ends), np.split(precision, ends), strict=True
    ):
        belief.observe(*seen)


def _water_fill(variance: Floats, importance: Floats, prices: Floats, budget: float) -> Floats:
    """The precision to buy for each term, so as to leave the least important variance."""
    held, appetite = 1 / variance, np.sqrt(importance / prices)
    # A term gets precision once the level passes its threshold.
    order = np.argsort(held / appetite)
    levels = (budget + np.cumsum((held * prices)[order])) / np.cumsum((appetite * prices)[order])
    wanted = np.maximum(levels.min() * appetite - held, 0)
    wanted[order[0]] += 1e-9 * held[order[0]]  # something, however small the budget
    return np.asarray(wanted)
