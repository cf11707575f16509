"""The criteria of histories: their lengths, their transitions and their lag-1 correlations."""

import math
from collections.abc import Iterator

import numpy as np

from audits.binning import (
    TRANSITION_RANGES,
    lag_correlation,
    length_cuts,
    ranges_of,
    standard_ranks,
)
from dpsynth.arrays import Ints
from dpsynth.private.expressions import Apply, Expression, GroupSize, Lagged, Lookup, Ranges, Whole
from dpsynth.private.mechanisms import NoisyCounts
from dpsynth.private.rows import Rows
from dpsynth.private.vectors import Marginals, Stacked, clipped_sum
from dpsynth.releasing.criteria import ERROR_REMEDY, Criterion, Estimate, Split, mean_error
from dpsynth.releasing.reference import Reference

LENGTHS, TRANSITIONS, CORRELATIONS = "length error", "transition error", "lag-1 correlation error"
NAMES = LENGTHS, TRANSITIONS, CORRELATIONS
# Weights in the gate's budget, of each criterion and of the count of pairs. Set by hand.
_WEIGHTS = {LENGTHS: 0.15, TRANSITIONS: 0.1, CORRELATIONS: 0.4}
_PAIRS = 0.2
_DESCRIPTIONS = {
    LENGTHS: "The share of people whose history has the wrong number of rows.",
    TRANSITIONS: "The share of steps, from one of a person's rows to the next, in the wrong cell "
    "of a column's transition table, on average over the columns.",
    CORRELATIONS: "The error in the rank correlation between a person's value and their next, on "
    "average over the numeric and two-label columns.",
}
_LENGTH_REMEDY = "Use a larger ε, or a higher --max-rows-per-person if you gave one."
_RANKS = 32  # the ranges that stand in for exact ranks
_FOLLOWS = Lagged(Whole())
"""Its first cell holds the rows that follow another."""


def weights(limits: dict[str, float]) -> dict[str, float]:
    """The weights in the gate's budget of the queries that these limits call for."""
    pairs = _PAIRS * bool(limits.keys() - {LENGTHS})
    return {name: _WEIGHTS[name] for name in limits} | {"pairs": pairs}


def history_errors(
    limits: dict[str, float], reference: Reference, person: str, time: str, members: Split
) -> list[Criterion]:
    """One criterion for each of `limits`, unless no column has a correlation to keep."""
    if time not in reference.columns or not reference.holds_numbers(time):
        reason = f"{time!r} did not turn out to hold numbers or times. Declare its type and bounds."
        return [Criterion.unmeasurable(name, limit, reason) for name, limit in limits.items()]
    # Capped as the real rows are, which makes long histories count less.
    rows = reference.view(person, members.table.max_rows, reference.columns[time])
    estimates = {LENGTHS: _length_error(rows.sizes, members)} if LENGTHS in limits else {}
    of_pairs, pairs = [name for name in limits if name != LENGTHS], rows.histogram(_FOLLOWS)[0]
    if of_pairs and pairs:
        estimates |= dict(_pair_errors(limits, reference, rows, time, members))
    criteria = []
    for name, error in estimates.items():
        remedy = _LENGTH_REMEDY if name == LENGTHS else ERROR_REMEDY
        criteria.append(Criterion.measured(name, _DESCRIPTIONS[name], limits[name], error, remedy))
    if not pairs:
        reason = f"Hardly a synthetic person has two rows. {_LENGTH_REMEDY}"
        criteria += [Criterion.unmeasurable(name, limits[name], reason) for name in of_pairs]
    return criteria


def _length_error(lengths: Ints, members: Split) -> Estimate:
    ranges = Ranges(GroupSize(), length_cuts(lengths))
    counts = np.bincount(ranges_of(lengths, ranges.cuts), minlength=ranges.size)
    vector, shares, cost = Marginals([ranges], [(0,)]), counts / len(lengths), members.cost(LENGTHS)
    return mean_error(members.by_person, vector, shares, members.people, 1, 2, cost)


def _pair_errors(
    limits: dict[str, float], reference: Reference, rows: Rows, time: str, members: Split
) -> Iterator[tuple[str, Estimate]]:
    table, pairs = members.table.ordered(reference.columns[time]), rows.histogram(_FOLLOWS)[0]
    counts = table.count(_FOLLOWS, members.cost("pairs"))
    count = NoisyCounts(counts.values[:1], counts.sigma)
    if TRANSITIONS in limits:
        states = list(reference.buckets(TRANSITION_RANGES).values())
        each, cost = len(states), members.cost(TRANSITIONS)
        tables = Marginals([*map(Lagged, states), *states], [(at, each + at) for at in range(each)])
        shares = clipped_sum(rows, tables, table.max_rows * each, 1) / pairs
        # A table's last row holds the people's first rows, which follow no other.
        is_first = np.concatenate([np.arange(s.size**2 + s.size) >= s.size**2 for s in states])
        shares[is_first] = np.nan
        yield TRANSITIONS, mean_error(table, tables, shares, count, each, 2 * each, cost)
    if CORRELATIONS in limits and (changes := list(_rank_changes(reference, rows, time))):
        # Many columns seldom change much at once, so each needs less room.
        each, cost = len(changes), members.cost(CORRELATIONS)
        vector, room = Stacked(changes), each + 4 * math.sqrt(each)
        means = clipped_sum(rows, vector, table.max_rows * room, 1) / pairs
        yield CORRELATIONS, mean_error(table, vector, means, count, room, each, cost)


def _rank_changes(reference: Reference, rows: Rows, time: str) -> Iterator[Expression]:
    """For each column that has a correlation: how much further than usual a row is from the last.

    That is half the squared difference of two standard ranks, whose mean is 1 less their
    correlation.
    """
    for name, bucket in reference.buckets(_RANKS).items():
        steps = Lagged(bucket), bucket
        cells, _ = rows.matrix(steps)
        # Cell 0 is for gaps, and the last for no row. Of labels, cell 1 is for unknown ones.
        ranked = np.r_[False, np.ones(bucket.size - 1, bool), False]
        if not reference.holds_numbers(name):
            labels = np.unique(cells[cells[:, 1] > 1, 1])
            ranked = np.isin(np.arange(len(ranked)), labels) & (len(labels) == 2)
        cells = cells[ranked[cells].all(axis=1)].T
        if name != time and (correlation := lag_correlation(cells)) is not None:
            earlier, later = np.where(
                ranked, [standard_ranks(c, len(ranked)) for c in cells], np.nan
            )
            change = Apply("subtract", Lookup(steps[0], earlier), Lookup(bucket, later[:-1]))
            yield Apply("subtract", Apply("divide", Apply("square", change), 2), 1 - correlation)
