"""Which terms are candidates for measuring, what is expected of each, and how much each matters.

Importance is a term's part in the squared error of three-way tables, a pair's being one.
"""

from collections.abc import Callable

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.methods.base import Task
from dpsynth.methods.marginal.beliefs import SIZES, Beliefs, PooledBeliefs
from dpsynth.methods.marginal.directions import Directions
from dpsynth.private.vectors import Terms

_TARGET_IMPORTANCE = 6.0
# The histograms' bins were cut where their own noisy counts suggested, which adds to their error.
_HISTOGRAM_DOUBT = 3.0


def singles(task: Task, directions: Directions) -> Beliefs:
    features = np.arange(1, len(directions.column))
    constant = np.zeros(1, dtype=np.intp)
    terms = Terms(constant, constant, features, np.ones((1, len(features)), dtype=bool))
    parts = zip(directions.bases, task.columns, strict=True)
    variance = np.concatenate([basis**2 @ column.variance for basis, column in parts])
    return Beliefs(
        terms,
        np.zeros(len(features)),
        np.minimum(_HISTOGRAM_DOUBT * (variance + 1) / task.rows**2, 1),
        np.full(len(features), len(task.columns) / 2),
    )


def pairs(task: Task, directions: Directions) -> Beliefs:
    features = directions.paired
    column = directions.column[features]
    terms = Terms(np.zeros_like(features), features, features, column[:, None] < column)
    centre = np.zeros(terms.wanted.sum())
    return _pooled(task, directions, terms, centre, 1.0, 1.0, np.where(SIZES < 0.05, 1, 0.3))


def triples(
    task: Task,
    directions: Directions,
    known_pairs: Beliefs,
    predict: Callable[[Terms], Floats],
    heads: int,
    tails: int,
) -> Beliefs:
    """Triples of the features that have proved related, centred on what the pairs imply.

    Their number is fixed, however many columns there are.
    """
    column, ties = directions.column, _ties(directions, known_pairs)
    favour = np.where(column - 1 == task.target, _TARGET_IMPORTANCE**0.5, 1)
    worth = directions.variance * directions.promise**0.7 * np.linalg.norm(ties, axis=0)[column]
    worth *= favour
    best = np.sort(directions.paired[np.argsort(-worth[directions.paired], kind="stable")[:tails]])
    left, right = (best[at] for at in np.nonzero(column[best, None] < column[best]))
    head_worth = worth[left] * worth[right] * np.sqrt(ties[column[left], column[right]] + 0.05)
    chosen = np.argsort(-head_worth, kind="stable")[:heads]
    left, right = left[chosen], right[chosen]
    apart = (column[left, None] != column[best]) & (column[right, None] != column[best])
    terms = Terms(left, right, best, apart)
    # One product can arise under up to three heads. Keep its first.
    firsts = np.zeros(apart.sum(), dtype=bool)
    firsts[np.unique(_keys(terms.factors), return_index=True)[1]] = True
    terms = Terms(left, right, best, terms.grid(firsts))
    a, b, c = column[terms.factors]
    scale = ties[a, b] * ties[b, c] + ties[b, c] * ties[c, a] + ties[c, a] * ties[a, b]
    odds = np.exp(-0.5 * (np.log10(SIZES / 0.03) / 0.6) ** 2) + 1e-9
    importance = min(1, 4 / len(task.columns))
    return _pooled(task, directions, terms, predict(terms), scale, importance, odds)


def _pooled(
    task: Task,
    directions: Directions,
    terms: Terms,
    centre: Floats,
    scale: Floats | float,
    importance: float,
    odds: Floats,
) -> Beliefs:
    factors = terms.factors
    columns, variance = directions.column[factors], directions.variance[factors].prod(axis=0)
    about_target = (columns - 1 == task.target).any(axis=0)
    return PooledBeliefs(
        terms,
        centre,
        importance * np.where(about_target, _TARGET_IMPORTANCE, 1),
        marginal=np.unique(_keys(columns), return_inverse=True)[1],
        scale=scale * variance,
        promise=directions.promise[factors].prod(axis=0),
        chance_variance=variance / task.rows,
        odds=odds,
        centred_on_model=bool(centre.any()),
    )


def _ties(directions: Directions, known_pairs: Beliefs) -> Floats:
    """How closely each two columns are related, from about 0 to 1."""
    total = np.bincount(directions.column, directions.variance)
    _, first, second = directions.column[known_pairs.terms.factors]
    sums = np.bincount(first * len(total) + second, known_pairs.mean**2, len(total) ** 2)
    shared = sums.reshape(len(total), -1) / np.sqrt(np.outer(total, total))
    return np.asarray(np.sqrt((shared + shared.T).clip(1e-5, 1)))


def _keys(triples: Ints) -> Ints:
    """One integer for each unordered triple."""
    low, middle, high = np.sort(triples, axis=0)
    base = high.max() + 1
    return np.asarray((low * base + middle) * base + high)
