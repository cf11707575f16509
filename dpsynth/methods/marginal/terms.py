"""What can be measured: a basis of features for each column, and the terms that they make.

A term is the mean product of one, two or three features. Each has a prior, and an importance: its
part in the squared error of three-way tables, a pair's being one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dpsynth.arrays import Floats, Ints
from dpsynth.encoding.binning import BinnedColumn
from dpsynth.methods.base import Task
from dpsynth.methods.marginal.posterior import SIZES, PooledPosterior, Posterior
from dpsynth.private.vectors import Terms

# These, and the exponents below, were set by hand on the benchmark tables.
MOST_PAIRED = 768
"""The most features that are measured against other columns', unless there are more columns."""
_ROUGHNESS = 0.005  # the share of a range's variation that its neighbours do not have
_TARGET_IMPORTANCE = 6.0
# The histograms' bins were cut where their own noisy counts suggested, which adds to their error.
_HISTOGRAM_INFLATION = 3.0


@dataclass(frozen=True, eq=False)
class Basis:
    """The features of all columns: for each, the principal directions in which it can vary.

    Feature 0 is the constant, in a column 0 of its own. The table's columns count from 1.
    """

    matrices: Sequence[Floats]
    """For each column, `[feature, bin]`. Each feature has mean zero under the noisy shares."""
    column: Ints
    variance: Floats
    relevance: Floats
    """How likely each feature is to relate to other columns, against its column's likeliest."""
    paired: Ints
    """The features that are measured against other columns'. All are measured by themselves."""

    @classmethod
    def of(cls, columns: Sequence[BinnedColumn]) -> "Basis":
        """The basis that suits the columns' noisy shares."""
        matrices, strengths = zip(*map(_principal_directions, columns), strict=True)
        variances = [
            matrix**2 @ c.shares + 1e-12 for matrix, c in zip(matrices, columns, strict=True)
        ]
        relevances = [s / v for s, v in zip(strengths, variances, strict=True)]
        # A wide table pairs each column's first direction, and the strongest of the rest.
        priority = np.concatenate([np.append(np.inf, strength[1:]) for strength in strengths])
        paired = np.argsort(-priority, kind="stable")[: max(MOST_PAIRED, len(columns))]
        return cls(
            matrices,
            np.repeat(np.arange(len(columns) + 1), [1, *map(len, matrices)]),
            np.concatenate([[1], *variances]),
            np.concatenate([[1], *(relevance / relevance.max() for relevance in relevances)]),
            1 + np.sort(paired),
        )


def _principal_directions(column: BinnedColumn) -> tuple[Floats, Floats]:
    """Principal components of how the column's shares might differ within another column's bin.

    Common bins have the most room to differ, and neighbouring ranges differ alike. So a number's
    first direction is a trend and its second a bend, and a few directions carry most of the signal.
    """
    shares, ordered = column.shares, column.ordered
    covariance = np.eye(column.size)
    rank = (np.cumsum(shares[:ordered]) - shares[:ordered] / 2) / (shares[:ordered].sum() or 1)
    covariance[:ordered, :ordered] *= _ROUGHNESS
    covariance[:ordered, :ordered] += (1 - _ROUGHNESS) * np.exp(-np.abs(rank[:, None] - rank))
    centred = (np.eye(column.size) - shares) * (shares + 0.03) ** -0.1
    jacobian = centred.T * shares
    strengths, vectors = np.linalg.eigh(jacobian @ covariance @ jacobian.T)
    return (centred @ vectors[:, :0:-1]).T, np.maximum(strengths[:0:-1], 1e-15)


def singles(task: Task, basis: Basis) -> Posterior:
    """The prior of each feature's own mean, which the column histograms have measured."""
    features = np.arange(1, len(basis.column))
    constant = np.zeros(1, dtype=np.intp)
    terms = Terms(constant, constant, features, np.ones((1, len(features)), dtype=bool))
    parts = zip(basis.matrices, task.columns, strict=True)
    variance = np.concatenate([matrix**2 @ column.variance for matrix, column in parts])
    return Posterior(
        terms,
        np.zeros(len(features)),
        np.minimum(_HISTOGRAM_INFLATION * (variance + 1) / task.rows**2, 1),
        np.full(len(features), len(task.columns) / 2),
    )


def pairs(task: Task, basis: Basis) -> Posterior:
    """The prior of each product of two columns' features, centred on independence."""
    features = basis.paired
    column = basis.column[features]
    terms = Terms(np.zeros_like(features), features, features, column[:, None] < column)
    centre = np.zeros(terms.wanted.sum())
    return _pooled(task, basis, terms, centre, 1.0, 1.0, np.where(SIZES < 0.05, 1, 0.3))


def triples(
    task: Task,
    basis: Basis,
    known_pairs: Posterior,
    predict: Callable[[Terms], Floats],
    heads: int,
    tails: int,
) -> Posterior:
    """The prior of triples of features that have proved related, centred on what `predict` gives.

    There are `heads` pairs times `tails` features, however many columns there are.
    """
    column, ties = basis.column, _associations(basis, known_pairs)
    favour = np.where(column - 1 == task.target, _TARGET_IMPORTANCE**0.5, 1)
    score = basis.variance * basis.relevance**0.7 * np.linalg.norm(ties, axis=0)[column]
    score *= favour
    best = np.sort(basis.paired[np.argsort(-score[basis.paired], kind="stable")[:tails]])
    left, right = (best[at] for at in np.nonzero(column[best, None] < column[best]))
    head_score = score[left] * score[right] * np.sqrt(ties[column[left], column[right]] + 0.05)
    chosen = np.argsort(-head_score, kind="stable")[:heads]
    left, right = left[chosen], right[chosen]
    apart = (column[left, None] != column[best]) & (column[right, None] != column[best])
    terms = Terms(left, right, best, apart)
    # One product can arise under up to three heads. Keep its first.
    firsts = np.zeros(apart.sum(), dtype=bool)
    firsts[np.unique(_keys(terms.factors), return_index=True)[1]] = True
    terms = Terms(left, right, best, terms.grid(firsts))
    a, b, c = column[terms.factors]
    scale = ties[a, b] * ties[b, c] + ties[b, c] * ties[c, a] + ties[c, a] * ties[a, b]
    hyperprior = np.exp(-0.5 * (np.log10(SIZES / 0.03) / 0.6) ** 2) + 1e-9
    importance = min(1, 4 / len(task.columns))
    return _pooled(task, basis, terms, predict(terms), scale, importance, hyperprior)


def _pooled(
    task: Task,
    basis: Basis,
    terms: Terms,
    centre: Floats,
    scale: Floats | float,
    importance: float,
    hyperprior: Floats,
) -> Posterior:
    factors = terms.factors
    columns, variance = basis.column[factors], basis.variance[factors].prod(axis=0)
    about_target = (columns - 1 == task.target).any(axis=0)
    of_columns = np.array([1, *(column.importance for column in task.columns)])
    return PooledPosterior(
        terms,
        centre,
        importance
        * np.where(about_target, _TARGET_IMPORTANCE, 1)
        * of_columns[columns].prod(axis=0),
        marginal=np.unique(_keys(columns), return_inverse=True)[1],
        scale=scale * variance,
        relevance=basis.relevance[factors].prod(axis=0),
        sampling_variance=variance / task.rows,
        hyperprior=hyperprior,
        centred_on_model=bool(centre.any()),
    )


def _associations(basis: Basis, known_pairs: Posterior) -> Floats:
    """How closely each two columns are related, from about 0 to 1."""
    total = np.bincount(basis.column, basis.variance)
    _, first, second = basis.column[known_pairs.terms.factors]
    sums = np.bincount(first * len(total) + second, known_pairs.mean**2, len(total) ** 2)
    shared = sums.reshape(len(total), -1) / np.sqrt(np.outer(total, total))
    return np.asarray(np.sqrt((shared + shared.T).clip(1e-5, 1)))


def _keys(triples: Ints) -> Ints:
    """One integer for each unordered triple."""
    low, middle, high = np.sort(triples, axis=0)
    base = high.max() + 1
    return np.asarray((low * base + middle) * base + high)
