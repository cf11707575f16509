"""The one door between real rows and everything else."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from accounting import Cost, Event, LaplaceVotes, SubsampledGaussian
from dpsynth.arrays import Floats, Ints
from dpsynth.private import noise
from dpsynth.private.columns import Columns, Quantity
from dpsynth.private.keys import Key
from dpsynth.private.mechanisms import Mechanisms, NoisyCounts, NoisyKeys
from dpsynth.private.order import Order
from dpsynth.private.partitions import Bins, Partition
from dpsynth.private.people import People
from dpsynth.private.products import Products, clipping, features_of
from dpsynth.private.scores import Marginals, Reading, Score, read
from dpsynth.tables.fields import Field
from dpsynth.tables.reading import RawTable

if TYPE_CHECKING:  # these need torch, which only a network should have to load
    from dpsynth.private.gradients import NoisyGradients, RowLoss
    from dpsynth.private.quadratic_teachers import QuadraticTeachers
    from dpsynth.private.shard_teachers import ShardTeachers

# A teacher's scores become whole multiples of 1/_VOTE_GRID, so that sums are exact: a block's
# sum stays below 2**24, up to which float32 holds every integer.
_VOTE_GRID = 2**15
_PEOPLE_PER_BLOCK = 128
_PRODUCT_GRID = 2**24
_PRODUCT_ROWS = 1024
_SCORED_ROWS = 262_144
_LARGEST = 1e20  # no product of such numbers overflows, so no row can give a NaN
_MARGIN = 1 - 2**-10  # room for rounding in the arithmetic that bounds a contribution


class PrivateTable:
    """Owns the rows and a budget. Every answer is a noisy sum over people, paid for first.

    Costs are in μ². No method returns, raises or skips work on account of what the rows hold.
    """

    def __init__(
        self, raw: RawTable, fields: Sequence[Field], budget: Cost, person: str | None = None
    ) -> None:
        self._columns = Columns(raw, fields)
        self._people = People(self._columns.rows, self._columns[person] if person else None)
        self._mechanisms = Mechanisms(budget)
        self.limit_rows(1)

    @property
    def remaining(self) -> Cost:
        return self._mechanisms.remaining

    @property
    def spent(self) -> Cost:
        return self._mechanisms.spent

    @property
    def events(self) -> tuple[Event, ...]:
        return tuple(self._mechanisms.events)

    @property
    def max_rows(self) -> int:
        """How many of one person's rows a query sees."""
        return self._roster.max_rows

    def limit_rows(self, max_rows: int) -> None:
        self._roster = self._people.roster(max_rows)
        self._codes: dict[Partition, Ints] = {}
        self._tallies: dict[int, Ints | None] = {id(cells.index): None for cells in self._columns}

    def follow(self, time: Quantity) -> None:
        """Put each person's rows in order, for the partitions that look at their other rows."""
        values, index = self._columns.values(time)
        self._columns.order = Order(self._people.person_of_row, values[index])

    def count_people(self, sizes: Sequence[int], cost: float) -> NoisyCounts:
        """How many people have at least each of the rising `sizes` of rows, but not the next."""
        cell = np.searchsorted(sizes, self._people.sizes[self._people.sizes > 0], side="right")
        counts = np.bincount(cell, minlength=len(sizes) + 1)[1:]
        return self._mechanisms.gaussian(counts, 1, cost)

    def count(self, partition: Partition, cost: float) -> NoisyCounts:
        """The rows in each cell. At worst a person's rows all share one."""
        cells, index = partition.assign(self._columns)
        counts = np.bincount(cells, self._tally(index, len(cells)), partition.size).astype(np.int64)
        return self._mechanisms.gaussian(counts, self.max_rows, cost)

    def keys(self, key: Key, cost: Cost) -> NoisyKeys:
        """The keys that many rows hold, and about how many hold each."""
        keys, index = key.assign(self._columns)
        rows = self._tally(index, len(keys))
        held = (rows > 0) & np.asarray(keys.is_valid())
        distinct = keys.filter(held).dictionary_encode()
        counts = np.bincount(distinct.indices.to_numpy(), rows[held]).astype(np.int64)
        return self._mechanisms.threshold(distinct.dictionary, counts, self.max_rows, cost)

    def sum_products(self, query: Products, cost: float) -> NoisyCounts:
        """Sum each row's vector of weighted terms, scaled down if need be to unit length."""
        bases = [np.asarray(basis, dtype=np.float64) for basis in query.bases]
        if not all(np.abs(part).max(initial=0) < _LARGEST for part in (*bases, query.weights)):
            raise ValueError("Features and weights must be finite and of moderate size.")
        total = np.zeros(len(query.weights))
        for codes, _ in self._blocks(query.columns, max(1, _PRODUCT_ROWS // self.max_rows)):
            features = features_of(codes, bases)
            total += query.sums(features, clipping(query.squared_lengths(features)))
        ticks = np.rint(total * query.weights * (_PRODUCT_GRID * _MARGIN)).astype(np.int64)
        # Rounding moves each term by up to one more tick.
        sensitivity = self.max_rows * _PRODUCT_GRID + math.sqrt(len(ticks))
        return self._mechanisms.gaussian(ticks, sensitivity, cost).over(_PRODUCT_GRID * _MARGIN)

    def vote(self, teachers: "QuadraticTeachers", cost: float) -> NoisyCounts:
        """Each person is a teacher, whose scores are scaled to unit length and then summed."""
        total = np.zeros(teachers.queries, dtype=np.int64)
        for codes, starts in self._blocks(teachers.columns, _PEOPLE_PER_BLOCK):
            scores = teachers.score(codes)
            if len(starts) < len(scores):
                scores = np.add.reduceat(scores, starts)
            total += _unit_ticks(scores).sum(axis=0).astype(np.int64)
        return self._mechanisms.gaussian(total, _VOTE_GRID, cost).over(_VOTE_GRID)

    def convene(
        self, columns: Sequence[Partition], shards: int, schedule: LaplaceVotes
    ) -> "ShardTeachers":
        """Pay for a whole schedule of votes, and split the people among teachers for good."""
        from dpsynth.private.shard_teachers import ShardTeachers

        self._mechanisms.debit(schedule, self.remaining.delta)
        codes = np.column_stack([self._assign(column) for column in columns])
        widths = [column.size for column in columns]
        return ShardTeachers(codes, widths, self._roster, shards, schedule, self._mechanisms)

    def enrol(
        self,
        columns: Sequence[Partition],
        loss: "RowLoss",
        schedule: SubsampledGaussian,
        sliver: float,
    ) -> "NoisyGradients":
        """Check that a loss keeps rows apart, and pay for a whole schedule of its gradients."""
        from dpsynth.private.gradients import NoisyGradients
        from dpsynth.private.probe import probe

        widths = [column.size for column in columns]
        probe(loss, widths)
        self._mechanisms.debit(schedule, sliver)
        codes = np.column_stack([self._assign(column) for column in columns])
        return NoisyGradients(codes, widths, self._roster, loss, schedule, self._mechanisms)

    def grade_people(self, reading: Reading, grade: Score, rate: float, cost: float) -> NoisyCounts:
        """Count people by their rows' lowest grade. Each is tried with chance `rate`, for speed."""
        persons = self._people.person_of_row
        rows = np.flatnonzero(self._people.rows_of(noise.coins(len(self._people.sizes)) < rate))
        lowest = np.full(len(self._people.sizes), grade.size)
        for some in _in_blocks(rows):
            grades = grade(read(self._columns, reading, some))
            np.minimum.at(lowest, persons[some], np.clip(grades, 0, grade.size - 1))
        counts = np.bincount(lowest, minlength=grade.size + 1)[:-1]
        return self._mechanisms.gaussian(counts, 1, cost)

    def sum_scores(self, reading: Reading, score: Score, cost: float) -> NoisyCounts:
        """Sum each row's scores, which are kept from -1 to 1."""
        ticks = np.zeros(score.size, dtype=np.int64)
        for rows in self._readings(reading):
            scores = np.nan_to_num(score(rows)).clip(-1, 1)
            ticks += (scores * _VOTE_GRID).astype(np.int64).sum(axis=0)
        sensitivity = self.max_rows * _VOTE_GRID * math.sqrt(score.size)
        return self._mechanisms.gaussian(ticks, sensitivity, cost).over(_VOTE_GRID)

    def misfit(
        self, reading: Reading, marginals: Marginals, expected: Ints, cost: float
    ) -> NoisyCounts:
        """How far all the counts are from `expected`. A row moves that by one for each marginal."""
        counts = sum(map(marginals.counts, self._readings(reading)), np.zeros_like(expected))
        distance = np.abs(counts - expected).sum(keepdims=True)
        return self._mechanisms.gaussian(distance, self.max_rows * len(marginals.groups), cost)

    def _readings(self, reading: Reading) -> Iterator[Floats]:
        for some in _in_blocks(np.arange(self._columns.rows)[self._roster.rows]):
            yield read(self._columns, reading, some)

    def _tally(self, index: Ints, size: int) -> Ints:
        """How many rows hold each value. A column's own index is tallied only once."""
        tally = self._tallies.get(id(index))
        if tally is None:
            tally = np.bincount(index[self._roster.rows], minlength=size)
            if id(index) in self._tallies:
                self._tallies[id(index)] = tally
        return tally

    def _assign(self, partition: Partition) -> Ints:
        if partition not in self._codes:  # trainers ask about the same bins round after round
            self._codes[partition] = partition.assign(self._columns).by_row()[self._roster.rows]
        return self._codes[partition]

    def _blocks(self, columns: Sequence[Bins], people: int) -> Iterator[tuple[Ints, Ints]]:
        """A few people's codes at a time, and where each person's rows start among them."""
        codes = np.column_stack([self._assign(column) for column in columns])
        for first in range(0, len(self._roster.persons), people):
            starts = self._roster.starts[first : first + people + 1]
            yield codes[starts[0] : starts[-1]], starts[:-1] - starts[0]


def _in_blocks(rows: Ints) -> Iterator[Ints]:
    return (rows[first : first + _SCORED_ROWS] for first in range(0, len(rows), _SCORED_ROWS))


def _unit_ticks(scores: Floats) -> Floats:
    """Centre each row and scale it to whole ticks, of length at most `_VOTE_GRID`, in place."""
    with np.errstate(all="ignore"):
        scores -= scores.mean(axis=1, keepdims=True)
        squares = np.einsum("ij,ij->i", scores, scores)
        # Too small a sum of squares may have lost some of its terms to underflow.
        measurable = np.isfinite(squares) & (squares > 1e-20)
        scores *= (_VOTE_GRID * _MARGIN / np.sqrt(squares))[:, None]
    scores[~measurable] = 0
    return np.trunc(scores, out=scores)
