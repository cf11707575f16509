"""The one door between real rows and everything else."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa

from accounting import Cost, Event, Gaussian, LaplaceVotes, SubsampledGaussian, UnknownKeys
from dpsynth.arrays import Floats, Ints
from dpsynth.io.parts import Part, Parts
from dpsynth.io.spill_cache import SpillCache
from dpsynth.private import noise
from dpsynth.private.expressions import Expression, Partition, rebuilt
from dpsynth.private.mechanisms import (
    Accountant,
    GaussianMechanism,
    NoisyCounts,
    NoisyKeys,
    Thresholding,
)
from dpsynth.private.rows import Rows, View, slices_of, with_coin_in
from dpsynth.private.vectors import Vector, clipped_sum

if TYPE_CHECKING:  # these need torch, which only a network should have to load
    from dpsynth.private.gradients import NoisyGradients, RowLoss
    from dpsynth.private.teachers import ShardTeachers

T = TypeVar("T")
_GRID = 2**24  # ticks to one person's bound: far coarser than the spacing of floats
_MARGIN = 1 - 2**-10  # room for rounding in the arithmetic that bounds a contribution
_PARTS_TO_A_SLICE = 4


class PrivateTable:
    """An immutable view of some people's rows. Every answer is noisy, and paid for first.

    Queries are plain data, and costs are in μ². No method returns, raises or skips work on account
    of what the rows hold. All views of the same people draw on one accountant.
    """

    def __init__(self, parts: Parts, view: View, accountant: Accountant) -> None:
        self._parts, self._view, self._accountant = parts, view, accountant

    @property
    def remaining(self) -> Cost:
        """What is left of the budget."""
        return self._accountant.remaining

    @property
    def spent(self) -> Cost:
        """What has gone of the budget."""
        return self._accountant.spent

    @property
    def events(self) -> tuple[Event, ...]:
        """What has been paid for, in order."""
        return tuple(self._accountant.events)

    @property
    def max_rows(self) -> int:
        """How many of one person's rows a query sees."""
        return self._view.max_rows

    def capped(self, max_rows: int) -> "PrivateTable":
        """A view of a random `max_rows` of each person's rows. With 1, a count is of people."""
        view = replace(self._view, max_rows=max_rows, cap_key=noise.secret_key())
        return PrivateTable(self._parts, view, self._accountant)

    def ordered(self, time: Expression) -> "PrivateTable":
        """A view in which expressions can look at a person's earlier rows."""
        view = replace(self._view, time=rebuilt(time), tie_key=noise.secret_key())
        return PrivateTable(self._parts, view, self._accountant)

    def thinned(self, rate: float) -> "PrivateTable":
        """A view of a secret sample of the people, for speed. It earns no discount."""
        if rate >= 1:
            return self
        parts = with_coin_in(self._parts, self._view, noise.secret_key(), 0, rate, is_paid=True)
        # Rows have moved, so the old keys would hand each the coins that another had before.
        view = replace(self._view, cap_key=noise.secret_key(), tie_key=noise.secret_key())
        return PrivateTable(parts, view, self._accountant)

    def limited(self, budget: Cost) -> "PrivateTable":
        """A view that may spend only `budget`, out of this one's."""
        return PrivateTable(self._parts, self._view, Accountant(budget, self._accountant))

    def count(self, partition: Partition, cost: float) -> NoisyCounts:
        """The rows in each cell, for μ² = `cost`. One person moves them by at most `max_rows`."""
        return self._gaussian(self._total(Rows.histogram, rebuilt(partition)), self.max_rows, cost)

    def keys(self, key: Expression, cost: Cost) -> NoisyKeys:
        """The values of `key` that many rows hold, and about how many hold each."""
        slices = math.ceil(len(self._parts) / _PARTS_TO_A_SLICE)
        tallies = _merged(self._each(Rows.tally, rebuilt(key, may_be_text=True)), slices)
        multiplier = 1 / math.sqrt(cost.mu_squared)
        self._accountant.debit(UnknownKeys(multiplier, cost.delta))
        mechanism = Thresholding(self.max_rows, multiplier, cost.delta)
        return self._accountant.release(mechanism, tallies)

    def sum(self, vector: Vector, bound: float, cost: float) -> NoisyCounts:
        """The sum of the people's vectors, each clipped to an L2 length of `bound`."""
        return self._on_grid(self._total(clipped_sum, rebuilt(vector), bound, 2), bound, cost)

    def l1_error(self, vector: Vector, expected: Floats, bound: float, cost: float) -> NoisyCounts:
        """The L1 distance from `expected` to that sum, with the clipping in L1 too.

        One person moves it by at most `bound`, however long the vector. NaN skips an entry.
        """
        expected = np.array(expected, np.float64).reshape(vector.size)
        total = self._total(clipped_sum, rebuilt(vector), bound, 1)
        return self._on_grid(np.nansum(np.abs(total - expected), keepdims=True), bound, cost)

    def start_pate(
        self, columns: Sequence[Partition], shards: int, schedule: LaplaceVotes
    ) -> "ShardTeachers":
        """Pay for a whole schedule of votes, and split the people among teachers for good."""
        from dpsynth.private.teachers import ShardTeachers

        self._accountant.debit(schedule, self.remaining.delta)
        (codes, sizes), widths = self._codes(columns), [column.size for column in columns]
        return ShardTeachers(codes, widths, sizes, shards, schedule, self._accountant)

    def start_dpsgd(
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
        self._accountant.debit(schedule, slack)
        codes, sizes = self._codes(columns)
        return NoisyGradients(codes, widths, sizes, self.max_rows, loss, schedule, self._accountant)

    def _gaussian(self, sums: Ints, sensitivity: float, cost: float) -> NoisyCounts:
        mechanism = GaussianMechanism(sensitivity, 1 / math.sqrt(cost))
        self._accountant.debit(Gaussian(mechanism.noise_multiplier))
        noisy = self._accountant.release(mechanism, sums)
        return NoisyCounts(noisy.astype(np.float64), mechanism.sigma)

    def _on_grid(self, sums: Floats, bound: float, cost: float) -> NoisyCounts:
        """Real sums are rounded to whole ticks, which moves each by up to one more."""
        unit = _GRID * _MARGIN / bound
        ticks = np.rint(sums * unit).astype(np.int64)
        return self._gaussian(ticks, _GRID + math.sqrt(len(ticks)), cost).over(unit)

    def _each(self, question: Callable[..., T], *query: object) -> Iterator[T]:
        """Each part's exact answer. All of a person's rows are in one part, so they add up."""
        return self._parts.map(partial(_ask, self._view, question, query))

    def _total(self, question: Callable[..., Any], *query: object) -> Any:
        return sum(self._each(question, *query))

    def _codes(self, columns: Sequence[Partition]) -> tuple[Ints, Ints]:
        """The kept rows' cells and each person's number of rows, for the two schedules to hold."""
        codes, sizes = zip(*self._each(Rows.matrix, rebuilt(columns)), strict=True)
        return np.concatenate(codes), np.concatenate(sizes)


def _ask(view: View, question: Callable[..., T], query: tuple[object, ...], part: Part) -> T:
    with np.errstate(all="ignore"):  # a warning would show that some value is extreme
        return question(Rows(part, view), *query)


def _merged(
    tallies: Iterable[tuple[pa.Array, Ints]], slices: int
) -> Iterator[tuple[pa.Array, Ints]]:
    """Each distinct key once, with its total. In slices, since all may not fit in memory."""
    cache, parts = SpillCache(), 0
    for parts, (keys, counts) in enumerate(tallies, start=1):
        table = pa.table({"key": keys, "count": counts})
        homes = slices_of(keys, slices) if slices > 1 else None
        for at in range(slices):
            cache.put((at, parts), table if homes is None else table.filter(homes == at))
    for at in range(slices):
        table = pa.concat_tables(cache.get((at, part + 1)) for part in range(parts))
        distinct = table["key"].combine_chunks().dictionary_encode()
        totals = np.bincount(distinct.indices.to_numpy(), table["count"].to_numpy())
        yield distinct.dictionary, totals.astype(np.int64)
