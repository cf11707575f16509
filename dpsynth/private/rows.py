"""One part of a table: its columns, whose each row is, which rows count, and in what order.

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
from dpsynth.arrays import Floats, Ints
from dpsynth.io.parts import Part, Parts, RawTable, taken
from dpsynth.private import noise
from dpsynth.private.cells import Cells, read_numbers
from dpsynth.private.times import read_times
from dpsynth.schema.fields import Field
from dpsynth.schema.notation import CENTURY, SECONDS_PER_DAY, TIME_TYPES, Notation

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


class Rows:
    """A part's rows under a view. Its answers are exact, so they stay behind the door.

    Each column is parsed on demand, and kept for as long as there is room.
    """

    def __init__(self, part: Part, view: View) -> None:
        self.view, self._fields = view, {field.name: field for field in view.fields}
        self._raw, self._number, self._cached = part.raw, part.number, part.cached
        self._loaded: dict[str, Cells] = {}

    def __len__(self) -> int:
        return self._cached("rows", lambda: self._raw.rows)

    def __getitem__(self, name: str) -> Cells:
        if name not in self._loaded:
            key = self._key(name)
            self._loaded[name] = self._cached(key, lambda: Cells(self._raw.cells[name], *key[1:]))
        return self._loaded[name]

    def _key(self, name: str) -> tuple[str, tuple[str, ...] | None, bool, bool, str]:
        """A column's name, and the arguments with which `Cells` reads it."""
        field = self._fields.get(name) or Field(name)
        by_value = self._raw.library is not None and not (field.labels or field.type == "string")
        return name, field.missing, by_value, field.bare_number, field.group_mark

    def numbers(self, name: str, notation: Notation) -> Floats:
        """The number or the seconds that each of the column's distinct texts spells, or NaN."""

        def read() -> Floats:
            if is_time:
                return _as_type(read_times(self[name], notation), notation)
            return read_numbers(self[name], notation.decimal_mark)

        is_time = notation.type in TIME_TYPES
        as_time = notation.type, notation.pattern, notation.zone, notation.latest
        spelling = as_time if is_time else notation.decimal_mark
        return self._cached((self._key(name), spelling), read)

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
        rows = self._held(index, len(values))
        in_use = (rows > 0) & np.asarray(values.is_valid())
        return values.filter(in_use), rows[in_use]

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

        name = next((name for name, cells in self._loaded.items() if cells.index is index), None)
        return count() if name is None else self._cached(("held", name, self.view.cap_key), count)


def gather(parts: Parts, view: View) -> Parts:
    """Put all of a person's rows in one part, without which nothing could cap them."""
    return parts if view.person is None else parts.regroup(partial(_home, view))


def _home(view: View, part: Part, homes: int) -> Ints:
    cells = Rows(Part(part.raw), view)[view.person or ""]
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


def _as_type(seconds: Floats, notation: Notation) -> Floats:
    """Keep only the day of a date, the month of a year and month, and the clock of a time."""
    after, before = notation.too_late
    seconds = seconds - CENTURY * ((after < seconds) & (seconds < before))
    if notation.type in ("datetime", "duration"):
        return seconds.clip(*notation.limits)
    if notation.type == "yearmonth":
        months = np.nan_to_num(seconds).astype("datetime64[s]").astype("datetime64[M]")
        return np.where(np.isnan(seconds), np.nan, months.astype(np.int64)).clip(*notation.limits)
    midnight = np.floor(seconds / SECONDS_PER_DAY) * SECONDS_PER_DAY
    return midnight.clip(*notation.limits) if notation.type == "date" else seconds - midnight
