"""The criteria of histories: their lengths, their transitions and their lag-1 correlations."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.private.columns import Quantity
from dpsynth.private.lags import Lagged
from dpsynth.private.mechanisms import NoisyCounts
from dpsynth.private.order import NO_ROW, Order
from dpsynth.private.partitions import Whole
from dpsynth.private.scores import Earlier, Grid, Length, Marginals, Strides, Transitions
from dpsynth.releasing.criteria import ERROR_REMEDY, Criterion, Estimate
from dpsynth.releasing.rules import Histories
from dpsynth.releasing.sides import Side
from dpsynth.releasing.yardstick import Yardstick

LENGTHS, TRANSITIONS, CORRELATIONS = "length error", "transition error", "lag-1 correlation error"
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
_LENGTH_RANGES, _STATES, _RANKS = 16, 5, 32


def limits_of(histories: Histories) -> dict[str, float]:
    limits = zip(_WEIGHTS, histories.model_dump().values(), strict=True)
    return {name: limit for name, limit in limits if limit < 1}


def weights(limits: dict[str, float]) -> dict[str, float]:
    """Of the queries that these limits call for."""
    return {name: _WEIGHTS[name] for name in limits} | {
        "pairs": _PAIRS * bool(limits.keys() - {LENGTHS})
    }


def history_errors(
    limits: dict[str, float], yardstick: Yardstick, owners: pa.ChunkedArray, time: str, side: Side
) -> list[Criterion]:
    """`owners` is the synthetic table's column of people."""
    place = yardstick.place_of(time)
    if place is None or not isinstance(clock := yardstick.reading[place], Quantity):
        reason = f"{time!r} did not turn out to hold numbers or times. Declare its type and bounds."
        return [Criterion.unmeasurable(name, limit, reason) for name, limit in limits.items()]
    side.table.follow(clock)
    people = owners.combine_chunks().dictionary_encode().indices.to_numpy()
    estimates = {LENGTHS: _length_error(np.bincount(people), side)} if LENGTHS in limits else {}
    of_pairs = [name for name in limits if name != LENGTHS]
    pairs = _pairs(yardstick.rows, people, place, side.table.max_rows)
    if of_pairs and len(pairs):
        estimates |= dict(_pair_errors(limits, yardstick, pairs, place, side))
    criteria = [
        Criterion.measured(
            name,
            _DESCRIPTIONS[name],
            limits[name],
            estimate,
            _LENGTH_REMEDY if name == LENGTHS else ERROR_REMEDY,
        )
        for name, estimate in estimates.items()
    ]
    if not len(pairs):
        reason = f"Hardly a synthetic person has two rows. {_LENGTH_REMEDY}"
        criteria += [Criterion.unmeasurable(name, limits[name], reason) for name in of_pairs]
    return criteria


def _length_error(lengths: Ints, side: Side) -> Estimate:
    starts = np.unique(lengths)
    if len(starts) > _LENGTH_RANGES:
        levels = np.arange(_LENGTH_RANGES) / _LENGTH_RANGES
        starts = np.unique(np.quantile(lengths, levels, method="lower"))
    # Lengths that no synthetic person has must not pass for those that some do.
    ends = starts + 1 if len(starts) == len(np.unique(lengths)) else [lengths.max() + 1]
    marginal = Marginals(Grid([np.union1d(starts, ends).astype(float)]), [(0,)])
    max_rows = side.table.max_rows
    side.table.limit_rows(1)  # any row can speak for its owner
    rows = lengths[:, None].astype(float)
    error = side.misfit([Length()], marginal, rows, side.census, 2, side.cost(LENGTHS))
    side.table.limit_rows(max_rows)
    return error


def _pairs(rows: Floats, people: Ints, time: int, max_rows: int) -> Floats:
    """Each row that follows another, beside that one, as the real rows will be read."""
    previous = Order(people, rows[:, time], np.zeros(len(rows))).previous
    # The door sees only so many of a real person's rows, which makes long histories count less.
    chances = max_rows / np.bincount(people)[people]
    kept = (previous != NO_ROW) & (np.random.default_rng(0).random(len(rows)) < chances)
    return np.column_stack([rows[kept], rows[previous[kept]], np.full(kept.sum(), np.nan)])


def _pair_errors(
    limits: dict[str, float], yardstick: Yardstick, pairs: Floats, time: int, side: Side
) -> Iterator[tuple[str, Estimate]]:
    is_first = Lagged(Whole())
    reading = [*yardstick.reading, *map(Earlier, yardstick.reading), is_first]
    counts = side.table.count(is_first, side.cost("pairs"))
    count, columns = NoisyCounts(counts.values[:1], counts.sigma), len(yardstick.reading)
    if TRANSITIONS in limits:
        grid = Grid(2 * list(yardstick.grid(_STATES).cuts))
        tables = Transitions(grid, [(columns + at, at) for at in range(columns)])
        cost = side.cost(TRANSITIONS)
        yield TRANSITIONS, side.misfit(reading, tables, pairs, count, 2 * columns, cost)
    if CORRELATIONS in limits and (strides := _strides(yardstick, pairs, time)):
        unit, cost = Strides.TICKS * len(strides.usual), side.cost(CORRELATIONS)
        yield CORRELATIONS, side.misfit(reading, strides, pairs, count, unit, cost)


def _strides(yardstick: Yardstick, pairs: Floats, time: int) -> Strides | None:
    """None if no column has a correlation to keep."""
    grid, columns = Grid(2 * list(yardstick.grid(_RANKS).cuts)), len(yardstick.reading)
    cells, usual = grid(pairs[:, :-1]), {}
    scales: dict[int, Floats] = {}
    for at in range(columns):
        ranked = np.arange(grid.widths[at]) < grid.widths[at] - 1
        if not yardstick.holds_numbers(at):
            labels = np.unique(cells[at][(cells[at] > 0) & ranked[cells[at]]])
            ranked = np.isin(np.arange(len(ranked)), labels) & (len(labels) == 2)
        group = columns + at, at
        both = np.array([cells[side] for side in group])
        both = both[:, ranked[both].all(axis=0)]
        if at != time and both.size and np.ptp(both, axis=1).all():
            earlier, later = (_standard_ranks(side, ranked) for side in both)
            scales |= {columns + at: earlier, at: later}
            usual[group] = float(np.mean((earlier[both[0]] - later[both[1]]) ** 2) / 2)
    return Strides.of(grid, scales, usual) if usual else None


def _standard_ranks(cells: Ints, ranked: Bools) -> Floats:
    """Each cell's middle rank among these, scaled to a mean of 0 and a variance of 1."""
    counts = np.bincount(cells, minlength=len(ranked))
    ranks = np.cumsum(counts) - counts / 2
    return np.where(ranked, (ranks - ranks[cells].mean()) / ranks[cells].std(), np.nan)
