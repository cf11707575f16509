"""The exact answers of one part of a table. All of a person's rows are in one part.

Each is a sum over people, so the parts' answers add up. The same code runs on one machine and on
a cluster's workers, and an answer is the same if it is worked out twice.
"""

import hashlib
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from dpsynth.arrays import Floats, Ints
from dpsynth.private import noise
from dpsynth.private.columns import Columns, Quantity
from dpsynth.private.keys import Key
from dpsynth.private.order import Order
from dpsynth.private.partitions import Partition
from dpsynth.private.people import People, Roster
from dpsynth.private.products import Products, clipping, features_of
from dpsynth.private.scores import Marginals, Reading, Score, read
from dpsynth.tables.fields import Field
from dpsynth.tables.parts import Part

if TYPE_CHECKING:  # it needs torch
    from dpsynth.private.quadratic_teachers import QuadraticTeachers

# Scores become whole multiples of 1/SCORE_GRID, so that sums are exact: a block of teachers' sum
# stays below 2**24, up to which float32 holds every integer.
SCORE_GRID = 2**15
MARGIN = 1 - 2**-10  # room for rounding in the arithmetic that bounds a contribution
_PEOPLE_PER_BLOCK = 128
_PRODUCT_ROWS = 1024
_SCORED_ROWS = 262_144


@dataclass(frozen=True)
class View:
    """How the rows are read, and which of them count."""

    fields: Sequence[Field]
    person: str | None
    max_rows: int
    secret: int
    """Keys the coins that choose a person's `max_rows`."""
    time: Quantity | None = None
    ties: int | None = None
    """Keys the coins that order rows of one time."""


class Sums:
    def __init__(self, part: Part, view: View) -> None:
        self._part, self._view = part, view
        self._columns = Columns(part.raw, view.fields, part.cached)
        if view.time:
            self._columns.order = part.cached(("order", view.ties), self._order)

    def people_by_size(self, sizes: Sequence[int]) -> Ints:
        cell = np.searchsorted(sizes, self._people.sizes[self._people.sizes > 0], side="right")
        return np.bincount(cell, minlength=len(sizes) + 1)[1:]

    def losses(self, most: int) -> Ints:
        dropped = (self._people.sizes - self._view.max_rows).clip(0, most)
        return np.array([most * self._people.unidentified, dropped.sum()])

    def count(self, partition: Partition) -> Ints:
        cells, index = partition.assign(self._columns)
        return np.bincount(cells, self._tally(index, len(cells)), partition.size).astype(np.int64)

    def keys(self, key: Key) -> tuple[pa.Array, Ints]:
        """The keys in use, which may repeat, and how many rows hold each."""
        keys, index = key.assign(self._columns)
        rows = self._tally(index, len(keys))
        held = (rows > 0) & np.asarray(keys.is_valid())
        return keys.filter(held), rows[held]

    def products(self, query: Products) -> Floats:
        bases = [np.asarray(basis, dtype=np.float64) for basis in query.bases]
        total = np.zeros(len(query.weights))
        for codes, _ in self._blocks(query.columns, max(1, _PRODUCT_ROWS // self._view.max_rows)):
            features = features_of(codes, bases)
            total += query.sums(features, clipping(query.squared_lengths(features)))
        return total

    def votes(self, teachers: "QuadraticTeachers") -> Ints:
        total = np.zeros(teachers.queries, dtype=np.int64)
        for codes, starts in self._blocks(teachers.columns, _PEOPLE_PER_BLOCK):
            scores = teachers.score(codes)
            if len(starts) < len(scores):
                scores = np.add.reduceat(scores, starts)
            total += _unit_ticks(scores).sum(axis=0).astype(np.int64)
        return total

    def grades(self, reading: Reading, grade: Score, rate: float, secret: int) -> Ints:
        people = self._people
        tried = noise.coins(len(people.sizes), secret, self._part.number) < rate
        lowest = np.full(len(people.sizes), grade.size)
        for rows in _in_blocks(np.flatnonzero(people.rows_of(tried))):
            grades = grade(read(self._columns, reading, rows))
            np.minimum.at(lowest, people.person_of_row[rows], np.clip(grades, 0, grade.size - 1))
        return np.bincount(lowest, minlength=grade.size + 1)[:-1]

    def scores(self, reading: Reading, score: Score) -> Ints:
        ticks = np.zeros(score.size, dtype=np.int64)
        for rows in self._readings(reading):
            ticks += (np.nan_to_num(score(rows)).clip(-1, 1) * SCORE_GRID).astype(np.int64).sum(0)
        return ticks

    def marginals(self, reading: Reading, marginals: Marginals) -> Ints | int:
        return sum(map(marginals.counts, self._readings(reading)))

    def codes(self, columns: Sequence[Partition]) -> tuple[Ints, Ints]:
        """Not a sum: the rows that count, and each person's number. They stay behind the door."""
        return np.column_stack(list(map(self._assign, columns))), np.diff(self._roster.starts)

    @cached_property
    def _people(self) -> People:
        columns, person = self._columns, self._view.person
        if person is None:
            return People(columns.rows, None)
        return self._part.cached(("people", person), lambda: People(columns.rows, columns[person]))

    @cached_property
    def _roster(self) -> Roster:
        view = self._view
        if view.person is None:
            return Roster(slice(None), np.arange(self._columns.rows + 1))

        def choose() -> Roster:
            coins = noise.coins(self._columns.rows, view.secret, self._part.number)
            return self._people.roster(view.max_rows, coins)

        return self._part.cached(("roster", view.secret), choose)

    @property
    def _rows(self) -> Ints | slice:
        return slice(None) if self._view.person is None else self._roster.rows

    def _order(self) -> Order:
        assert self._view.time
        values, index = self._columns.values(self._view.time)
        coins = noise.coins(len(index), self._view.ties, self._part.number)
        return Order(self._people.person_of_row, values[index], coins)

    def _tally(self, index: Ints, size: int) -> Ints:
        """How many rows hold each value. A column's own index is tallied only once."""

        def tally() -> Ints:
            return np.bincount(index[self._rows], minlength=size)

        name = self._columns.indexed_by(index)
        if name is None:
            return tally()
        return self._part.cached(("tally", name, self._view.secret), tally)

    def _assign(self, partition: Partition) -> Ints:
        """Trainers ask about the same bins round after round. A worker gets new copies."""
        return self._part.cached(
            ("codes", hashlib.sha256(pickle.dumps(partition)).digest(), self._view.secret),
            lambda: partition.assign(self._columns).by_row()[self._rows],
        )

    def _blocks(self, columns: Sequence[Partition], people: int) -> Iterator[tuple[Ints, Ints]]:
        """A few people's codes at a time, and where each person's rows start among them."""
        codes = np.column_stack(list(map(self._assign, columns)))
        for first in range(0, len(self._roster.starts) - 1, people):
            starts = self._roster.starts[first : first + people + 1]
            yield codes[starts[0] : starts[-1]], starts[:-1] - starts[0]

    def _readings(self, reading: Reading) -> Iterator[Floats]:
        for rows in _in_blocks(np.arange(self._columns.rows)[self._rows]):
            yield read(self._columns, reading, rows)


def _in_blocks(rows: Ints) -> Iterator[Ints]:
    return (rows[first : first + _SCORED_ROWS] for first in range(0, len(rows), _SCORED_ROWS))


def _unit_ticks(scores: Floats) -> Floats:
    """Centre each row and scale it to whole ticks, of length at most `SCORE_GRID`, in place."""
    with np.errstate(all="ignore"):
        scores -= scores.mean(axis=1, keepdims=True)
        squares = np.einsum("ij,ij->i", scores, scores)
        # Too small a sum of squares may have lost some of its terms to underflow.
        measurable = np.isfinite(squares) & (squares > 1e-20)
        scores *= (SCORE_GRID * MARGIN / np.sqrt(squares))[:, None]
    scores[~measurable] = 0
    return np.trunc(scores, out=scores)
