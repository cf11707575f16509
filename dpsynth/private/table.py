"""The one door between real rows and everything else."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from accounting import Cost, Event, LaplaceVotes, SubsampledGaussian
from dpsynth.arrays import Ints
from dpsynth.private import noise
from dpsynth.private.columns import Quantity
from dpsynth.private.dividing import gather, thinned
from dpsynth.private.keys import Key, merged
from dpsynth.private.mechanisms import Mechanisms, NoisyCounts, NoisyKeys
from dpsynth.private.partitions import Partition
from dpsynth.private.products import Products
from dpsynth.private.scores import Marginals, Reading, Score
from dpsynth.private.sums import MARGIN, SCORE_GRID, Sums, View
from dpsynth.tables.fields import Field
from dpsynth.tables.parts import Part, Parts

if TYPE_CHECKING:  # these need torch, which only a network should have to load
    from dpsynth.private.gradients import NoisyGradients, RowLoss
    from dpsynth.private.quadratic_teachers import QuadraticTeachers
    from dpsynth.private.shard_teachers import ShardTeachers

T = TypeVar("T")
_PRODUCT_GRID = 2**24
_LARGEST = 1e20  # no product of such numbers overflows, so no row can give a NaN
_PARTS_TO_A_SLICE = 4


class PrivateTable:
    """Owns the rows and a budget. Every answer is a noisy sum over people, paid for first.

    Costs are in μ². No method returns, raises or skips work on account of what the rows hold.
    """

    def __init__(
        self, parts: Parts, fields: Sequence[Field], budget: Cost, person: str | None = None
    ) -> None:
        self._parts = gather(parts, fields, person)
        self._view = View(fields, person, 1, noise.secret_key())
        self._mechanisms = Mechanisms(budget)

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
        return self._view.max_rows

    def limit_rows(self, max_rows: int) -> None:
        self._view = replace(self._view, max_rows=max_rows, secret=noise.secret_key())

    def thin(self, rate: float) -> None:
        """From now on, ask only a secret sample of the people. That earns no discount."""
        self._parts = thinned(self._parts, self._view.fields, self._view.person, rate)
        # Rows have moved, so the old keys would hand each the coins that another had before.
        self._view = replace(self._view, secret=noise.secret_key(), ties=noise.secret_key())

    def follow(self, time: Quantity) -> None:
        """Put each person's rows in order, for the partitions that look at their other rows."""
        self._view = replace(self._view, time=time, ties=noise.secret_key())

    def count_people(self, sizes: Sequence[int], cost: float) -> NoisyCounts:
        """How many people have at least each of the rising `sizes` of rows, but not the next."""
        return self._mechanisms.gaussian(self._total(Sums.people_by_size, sizes), 1, cost)

    def count_losses(self, most: int, cost: float) -> NoisyCounts:
        """`most` for each unidentified row, and up to `most` of each person's dropped rows.

        No one adds to both.
        """
        return self._mechanisms.gaussian(self._total(Sums.losses, most), most, cost)

    def count(self, partition: Partition, cost: float) -> NoisyCounts:
        """The rows in each cell. At worst a person's rows all share one."""
        return self._mechanisms.gaussian(self._total(Sums.count, partition), self.max_rows, cost)

    def keys(self, key: Key, cost: Cost) -> NoisyKeys:
        """The keys that many rows hold, and about how many hold each."""
        tallies = merged(
            self._each(Sums.keys, key), math.ceil(len(self._parts) / _PARTS_TO_A_SLICE)
        )
        return self._mechanisms.threshold(tallies, self.max_rows, cost)

    def sum_products(self, query: Products, cost: float) -> NoisyCounts:
        """Sum each row's vector of weighted terms, scaled down if need be to unit length."""
        if not all(
            np.abs(part).max(initial=0) < _LARGEST for part in (*query.bases, query.weights)
        ):
            raise ValueError("Features and weights must be finite and of moderate size.")
        total = self._total(Sums.products, query)
        ticks = np.rint(total * query.weights * (_PRODUCT_GRID * MARGIN)).astype(np.int64)
        # Rounding moves each term by up to one more tick.
        sensitivity = self.max_rows * _PRODUCT_GRID + math.sqrt(len(ticks))
        return self._mechanisms.gaussian(ticks, sensitivity, cost).over(_PRODUCT_GRID * MARGIN)

    def vote(self, teachers: "QuadraticTeachers", cost: float) -> NoisyCounts:
        """Each person is a teacher, whose scores are scaled to unit length and then summed."""
        total = self._total(Sums.votes, teachers)
        return self._mechanisms.gaussian(total, SCORE_GRID, cost).over(SCORE_GRID)

    def convene(
        self, columns: Sequence[Partition], shards: int, schedule: LaplaceVotes
    ) -> "ShardTeachers":
        """Pay for a whole schedule of votes, and split the people among teachers for good."""
        from dpsynth.private.shard_teachers import ShardTeachers

        self._mechanisms.debit(schedule, self.remaining.delta)
        (codes, sizes), widths = self._codes(columns), [column.size for column in columns]
        return ShardTeachers(codes, widths, sizes, shards, schedule, self._mechanisms)

    def enrol(
        self,
        columns: Sequence[Partition],
        loss: "RowLoss",
        schedule: SubsampledGaussian,
        slack: float,
    ) -> "NoisyGradients":
        """Check that a loss keeps rows apart, and pay for a whole schedule of its gradients."""
        from dpsynth.private.gradients import NoisyGradients
        from dpsynth.private.probe import probe

        widths = [column.size for column in columns]
        probe(loss, widths)
        self._mechanisms.debit(schedule, slack)
        codes, sizes = self._codes(columns)
        return NoisyGradients(codes, widths, sizes, self.max_rows, loss, schedule, self._mechanisms)

    def grade_people(self, reading: Reading, grade: Score, rate: float, cost: float) -> NoisyCounts:
        """Count people by their rows' lowest grade. Each is tried with chance `rate`, for speed."""
        counts = self._total(Sums.grades, reading, grade, rate, noise.secret_key())
        return self._mechanisms.gaussian(counts, 1, cost)

    def sum_scores(self, reading: Reading, score: Score, cost: float) -> NoisyCounts:
        """Sum each row's scores, which are kept from -1 to 1."""
        ticks = self._total(Sums.scores, reading, score)
        sensitivity = self.max_rows * SCORE_GRID * math.sqrt(score.size)
        return self._mechanisms.gaussian(ticks, sensitivity, cost).over(SCORE_GRID)

    def misfit(
        self, reading: Reading, marginals: Marginals, expected: Ints, cost: float
    ) -> NoisyCounts:
        """How far all the counts are from `expected`. A row moves that by one for each marginal."""
        counts = self._total(Sums.marginals, reading, marginals)
        distance = np.abs(counts - expected).sum(keepdims=True)
        return self._mechanisms.gaussian(distance, self.max_rows * len(marginals.groups), cost)

    def _each(self, question: Callable[..., T], *arguments: object) -> Iterator[T]:
        return self._parts.map(partial(_ask, self._view, question, arguments))

    def _total(self, question: Callable[..., Any], *arguments: object) -> Any:
        return sum(self._each(question, *arguments))

    def _codes(self, columns: Sequence[Partition]) -> tuple[Ints, Ints]:
        """For the mechanisms that keep rows from step to step, on this machine."""
        codes, sizes = zip(*self._each(Sums.codes, columns), strict=True)
        return np.concatenate(codes), np.concatenate(sizes)


def _ask(view: View, question: Callable[..., T], arguments: tuple[object, ...], part: Part) -> T:
    return question(Sums(part, view), *arguments)
