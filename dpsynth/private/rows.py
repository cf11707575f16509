"""One part of a table: whose each row is, which rows count, and which comes before which.

The same code runs here and on a cluster's workers, and gives the same answer if it is run twice.
"""

import hashlib
import operator
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from audits.arrays import rank_within
from dpsynth.arrays import Ints
from dpsynth.io.parts import Part, Parts, RawTable, taken
from dpsynth.private import noise
from dpsynth.private.columns import Columns
from dpsynth.schema.fields import Field

if TYPE_CHECKING:
    from dpsynth.private.expressions import Expression, Partition

NO_ROW = -1


@dataclass(frozen=True)
class View:
    """How the rows are read, and which of them count."""

    fields: Sequence[Field]
    person: str | None = None
    max_rows: int = 1
    time: "Expression | None" = None
    cap_key: int = field(default_factory=lambda: noise.secret_key(), repr=False)
    """Keys the coins that choose a person's `max_rows`."""
    tie_key: int = field(default_factory=lambda: noise.secret_key(), repr=False)
    """Keys the coins that order rows of one time."""

    def __post_init__(self) -> None:
        if operator.index(self.max_rows) < 1:
            raise ValueError("At least one of a person's rows must count.")


class Rows(Columns):
    """A part's rows under a view. Its answers are exact, so they stay behind the door."""

    def __init__(self, part: Part, view: View) -> None:
        super().__init__(part.raw, view.fields, part.cached)
        self.view, self._number = view, part.number

    @cached_property
    def owners(self) -> Ints:
        """Each row's person, numbered from zero. A row with no identifier is a person too."""
        person = self.view.person
        if person is None:
            return np.arange(len(self))

        def number() -> Ints:
            cells = self[person]
            texts = pc.if_else(cells.missing, None, cells.texts).dictionary_encode()
            owners: Ints = texts.indices.fill_null(-1).to_numpy()[cells.index]
            alone = np.flatnonzero(owners < 0)
            owners[alone] = len(texts.dictionary) + np.arange(len(alone))
            return owners

        return self._cached(("owners", person), number)

    @cached_property
    def sizes(self) -> Ints:
        """How many rows each person has, capped or not."""
        return np.bincount(self.owners)

    @cached_property
    def kept(self) -> Ints | slice:
        """The rows that count, in order of person: those with each person's lowest coins."""
        if self.view.person is None:
            return slice(None)

        def choose() -> Ints:
            coins = noise.coins(len(self), self.view.cap_key, self._number)
            order, ranks = rank_within(self.owners, coins)
            return order[ranks[order] < self.view.max_rows]

        return self._cached(("kept", self.view.cap_key), choose)

    def earlier(self, position: int | None) -> Ints:
        """For each row, its owner's row at `position` or else the one before it, or `NO_ROW`.

        Rows without a time come last, and each row's own coin breaks ties. Their order in the
        table would not do: under an unstable sort, one more person changes it.
        """

        def sort() -> Ints:
            assert self.view.time, "The table must be ordered."
            coins = noise.coins(len(self), self.view.tie_key, self._number)
            return np.stack(rank_within(self.owners, self.view.time.by_row(self), coins))

        order, ranks = self._cached(("order", self.view.tie_key), sort)
        wanted = ranks - 1 if position is None else position
        places = (np.cumsum(self.sizes) - self.sizes)[self.owners] + wanted
        exists = (wanted >= 0) & (wanted < self.sizes[self.owners])
        return np.where(exists, order.take(places, mode="clip"), NO_ROW)

    def histogram(self, partition: "Partition") -> Ints:
        """The kept rows in each cell."""
        cells, index = partition.evaluate(self)
        return np.bincount(cells, self._held(index, len(cells)), partition.size).astype(np.int64)

    def tally(self, key: "Expression") -> tuple[pa.Array, Ints]:
        """The values that kept rows hold, which may repeat, and how many rows hold each."""
        values, index = key.evaluate(self)
        if isinstance(values, np.ndarray):
            values = pa.array(values + 0.0, from_pandas=True)  # never -0.0, which would be a key
        keys, rows = values, self._held(index, len(values))
        in_use = (rows > 0) & np.asarray(keys.is_valid())
        return keys.filter(in_use), rows[in_use]

    def matrix(self, columns: Sequence["Expression"]) -> tuple[Any, Ints]:
        """The kept rows' values of these expressions, and how many of the rows each person has."""
        sizes = np.minimum(self.sizes[self.sizes > 0], self.view.max_rows)
        return np.column_stack(list(map(self._kept_values, columns))), sizes

    def _kept_values(self, expression: "Expression") -> Any:
        """Trainers ask about the same bins round after round. A worker gets new copies."""
        digest = hashlib.sha256(pickle.dumps(expression)).digest()
        key = "values", digest, self.view.cap_key, self.view.tie_key
        return self._cached(key, lambda: expression.by_row(self)[self.kept])

    def _held(self, index: Ints, size: int) -> Ints:
        """How many kept rows hold each value. A column's own index is tallied only once."""

        def count() -> Ints:
            return np.bincount(index[self.kept], minlength=size)

        name = self.indexed_by(index)
        return count() if name is None else self._cached(("held", name, self.view.cap_key), count)


def gather(parts: Parts, view: View) -> Parts:
    """Put all of a person's rows in one part, without which nothing could cap them."""
    return parts if view.person is None else parts.regroup(partial(_home, view))


def _home(view: View, part: Part, homes: int) -> Ints:
    cells = Columns(part.raw, view.fields)[view.person or ""]
    # A row without an identifier is a person of its own, so can stay where it is.
    return np.where(cells.missing, part.number, slices_of(cells.texts, homes))[cells.index]


def slices_of(keys: pa.Array, count: int) -> Ints:
    """One of `count` slices for each key, which depends on that key alone."""
    from pandas.util import hash_array

    hashes = hash_array(keys.to_numpy(zero_copy_only=False), categorize=False)
    return np.asarray(hashes % np.uint64(count), dtype=np.intp)


def with_coin_in(
    parts: Parts, view: View, key: int, low: float, high: float, is_paid: bool = False
) -> Parts:
    """The people whose coin under a secret `key` is from `low` up to `high`, whole."""
    return parts.transform(partial(_with_coin_in, view, key, low, high), is_paid)


def _with_coin_in(view: View, key: int, low: float, high: float, part: Part) -> RawTable:
    rows = Rows(part, view)
    coins = noise.coins(len(rows.sizes), key, part.number)[rows.owners]
    return taken(part.raw, np.flatnonzero((low <= coins) & (coins < high)))
