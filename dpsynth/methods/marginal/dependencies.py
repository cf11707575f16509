"""Finds dependencies that hold in every row, which a smooth model would keep only nearly.

The model suggests them for free, and a count of the rows that break one confirms it.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.encoding.binning import BinnedColumn
from dpsynth.methods.base import Task
from dpsynth.private.expressions import MISSING, Bins, Crossed
from dpsynth.sampling.decoder import Link
from dpsynth.sampling.samplers import Mixture

# All were set by hand on the benchmark tables. First, shares of the method's budget:
_SHARE = 0.004  # for one count
_SHARE_WITH_RARE_LABELS = 0.04  # for the joint count of a parent that has many
_MOST_SHARE = 0.12  # for all the counts together
_MOST_PAIRS, _MOST_CELLS = 400, 200_000  # limits on time and memory
_MOST_ERROR = 0.3
"""A dependency is worth checking once the model leaves it this share of the baseline's errors."""
_TOLERANCE = 2.5  # in standard deviations of the noise
_SLACK = 0.02
"""Fewer exceptions than this are fewer than the model would make up without the link."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A dependency that the model suggests."""

    parent: BinnedColumn
    child: BinnedColumn
    joint: Floats
    """The model's shares of the two columns' bins."""
    together: tuple[int, int] | None
    """A bin of each that seem to occur only together. If None, the parent decides the child."""
    error: float
    """The share of the baseline's errors that knowing the parent leaves."""


def find_links(task: Task, model: Mixture, budget: float) -> list[Link]:
    """The dependencies that noisy counts confirm, for at most a small share of `budget`."""
    links: list[Link] = []
    reserve = task.table.remaining.mu_squared - _MOST_SHARE * budget
    cost = _SHARE * budget
    sigma = task.table.max_rows / math.sqrt(cost)
    for candidate in sorted(_candidates(task, model), key=lambda s: (bool(s.together), s.error)):
        # A column follows one parent at most, and parents are settled before their children.
        linked = {name for link in links for name in (link.parent, link.child)}
        at_stake = _baseline_error(candidate.joint, candidate.together) * task.rows
        rare = candidate.parent.shares @ ~candidate.parent.single > 0.05
        mapping_cost = (
            0 if candidate.together else _SHARE_WITH_RARE_LABELS * budget if rare else cost
        )
        affordable = task.table.remaining.mu_squared - reserve > cost + mapping_cost
        if candidate.child.name in linked or at_stake < 15 * sigma or not affordable:
            continue
        link = (
            _pairing(candidate) if candidate.together else _mapping(task, candidate, mapping_cost)
        )
        if _violations(task, candidate, link, cost) < _TOLERANCE * sigma + _SLACK * at_stake:
            links.append(link)
    return links


def _candidates(task: Task, model: Mixture) -> Iterator[Candidate]:
    for first, second in _closest_pairs(task, model):
        parent, child = task.columns[first], task.columns[second]
        if len(parent.cells) * len(child.cells) > _MOST_CELLS:
            continue
        joint = model.probabilities[first].T * model.weights @ model.probabilities[second]
        known = joint[parent.single]
        error = (known.sum() - (known * child.single).max(axis=1).sum()) / max(
            _baseline_error(known, None), 1e-9
        )
        # What holds for several common labels is taken to hold for the rare ones too.
        informative = len(known) >= (2 if known.sum() > 0.95 else math.inf if parent.ordered else 5)
        leeway = 2 if parent.size >= 16 else 1  # the model is vaguer about many small groups
        if informative and error < leeway * _MOST_ERROR:
            yield Candidate(parent, child, joint, None, error)
        for i, j in itertools.product(_marked_bins(parent), _marked_bins(child)):
            apart = joint[i].sum() + joint[:, j].sum() - 2 * joint[i, j]
            if (error := apart / max(_baseline_error(joint, (i, j)), 1e-9)) < _MOST_ERROR:
                yield Candidate(parent, child, joint, (i, j), error)


def _closest_pairs(task: Task, model: Mixture) -> list[tuple[int, int]]:
    """In both orders, the pairs of columns in which two single values go together the most."""
    singles = [
        probabilities[:, c.single]
        for probabilities, c in zip(model.probabilities, task.columns, strict=True)
    ]
    probabilities = np.hstack(singles)
    owner = np.repeat(np.arange(len(singles)), [part.shape[1] for part in singles])
    shares = probabilities.mean(axis=0)
    scaled = (probabilities - shares) / np.sqrt(len(probabilities) * (shares * (1 - shares) + 1e-9))
    correlation = np.abs(scaled.T @ scaled) * (owner[:, None] != owner)
    first, second = np.nonzero(correlation > 0.3)
    order = np.argsort(-correlation[first, second], kind="stable")
    pairs = zip(owner[first[order]].tolist(), owner[second[order]].tolist(), strict=True)
    return list(dict.fromkeys(pairs))[:_MOST_PAIRS]


def _marked_bins(column: BinnedColumn) -> set[int]:
    """Where "does not apply" is usually written: as a gap, or as the commonest single value."""
    marked = {int(np.argmax(column.shares * column.single))}
    return marked | {int(column.bins.bin_of_cell[MISSING])} if column.drawn[MISSING] else marked


def _baseline_error(joint: Floats, together: tuple[int, int] | None) -> float:
    """The share of rows on which a guess at the child is wrong without the parent."""
    shares = joint.sum(axis=0)
    if together:
        return float(min(shares[together[1]], 1 - shares[together[1]]))
    return float(shares.sum() - shares.max())


def _pairing(candidate: Candidate) -> Link:
    """The link that keeps the candidate's two bins together."""
    columns = (candidate.parent, candidate.child)
    parent_groups, child_groups = (
        (column.bins.bin_of_cell == marked).astype(np.intp)
        for column, marked in zip(columns, candidate.together or (), strict=True)
    )
    return Link(candidate.parent.name, candidate.child.name, parent_groups, child_groups)


def _mapping(task: Task, candidate: Candidate, cost: float) -> Link:
    """Count the two columns together, and give each of the parent's cells its likeliest child."""
    parent, child = candidate.parent, candidate.child
    noisy = task.table.count(Crossed(parent.bins.fine, child.bins.fine), cost)
    bins = np.ix_(parent.bins.bin_of_cell, child.bins.bin_of_cell)
    within_bin = child.cells * child.drawn / child.counts[child.bins.bin_of_cell]
    prior = (candidate.joint[bins] + 1e-6) * within_bin
    # A rare label's own count is mostly noise, so take it half way to the average.
    rare = ~parent.clear_cells
    rows = np.where(rare, (parent.cells + np.mean(parent.cells * rare)) / 2, parent.cells)
    evidence = noisy.values.reshape(prior.shape) * rows[:, None] / (noisy.sigma + 0.5) ** 2
    decided = _likeliest_path(evidence, prior / prior.sum(axis=1, keepdims=True))
    return Link(parent.name, child.name, decided, np.arange(len(child.cells)))


def _violations(task: Task, candidate: Candidate, link: Link, cost: float) -> float:
    """A noisy count of the rows that break the link. Rare labels are not held against it."""
    judged = candidate.parent.clear_cells | bool(candidate.together)
    clashes = (link.parent_groups[:, None] != link.child_groups) & judged[:, None]
    both = Crossed(candidate.parent.bins.fine, candidate.child.bins.fine)
    return float(task.table.count(Bins(both, clashes.ravel().astype(np.int8)), cost).values[-1])


def _likeliest_path(evidence: Floats, prior: Floats) -> Ints:
    """For each label, its child. Codebooks list related labels together, so runs may be likely.

    How likely is learnt: this is Viterbi's path under the stickiness that explains the most.
    """
    with np.errstate(divide="ignore"):
        paths = [_viterbi(evidence, np.log(prior), sticky) for sticky in (1e-9, 0.5, 0.9)]
    return max(paths, key=lambda scored: scored[0])[1]


def _viterbi(evidence: Floats, log_prior: Floats, sticky: float) -> tuple[float, Ints]:
    best = log_prior[0] + evidence[0]
    stayed: Bools = np.zeros(evidence.shape, dtype=bool)
    leader = np.zeros(len(evidence), dtype=np.intp)
    for at in range(1, len(evidence)):
        leader[at] = best.argmax()
        stay, jump = best + math.log(sticky), best.max() + math.log1p(-sticky) + log_prior[at]
        stayed[at] = stay > jump
        best = np.maximum(stay, jump) + evidence[at]
    path = np.full(len(evidence), best.argmax())
    for at in range(len(evidence) - 1, 0, -1):
        path[at - 1] = path[at] if stayed[at, path[at]] else leader[at]
    return float(best.max()), path
