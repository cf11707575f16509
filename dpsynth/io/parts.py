"""A table of any length as parts that each fit in memory, here or on a Dask cluster.

How it is cut is private. A cluster's scheduler and workers see real rows, so are trusted.
"""

import asyncio
import operator
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np
import pyarrow as pa

from dpsynth.arrays import Ints
from dpsynth.errors import InputError
from dpsynth.io import limits
from dpsynth.io.cluster import TASK_FAILED, Client, Watchdog, noticing_loss, threads
from dpsynth.io.spill_cache import SpillCache, SpilledCells

S = TypeVar("S")
T = TypeVar("T")
Library = Literal["pandas", "polars", "arrow"]
Sorter = Callable[["Part", int], Ints]
"""Given a part and a number of groups, the group of each of its rows."""
CELLS = pa.dictionary(pa.int32(), pa.string())
_MOST_JOINED_TEXT = 128 * 2**20  # bytes, set by hand


@dataclass(frozen=True, eq=False)
class RawTable:
    """Rows as text. Only `names`, `stored_types` and `library` are public: the length is not."""

    names: tuple[str, ...]
    cells: Mapping[str, pa.DictionaryArray] = field(repr=False)
    """Each cell's text, or null. A dictionary holds just the texts in use, each once."""
    stored_types: Mapping[str, pa.DataType] = field(default_factory=dict, repr=False)
    library: Library | None = field(default=None, repr=False)

    @property
    def rows(self) -> int:
        """The exact number of rows."""
        return len(self.cells[self.names[0]])

    @classmethod
    def empty(cls, names: Iterable[str], stored_types: Mapping[str, pa.DataType]) -> "RawTable":
        """A table of these columns and no rows."""
        cells = dict.fromkeys(names, pa.nulls(0, CELLS))
        return cls(tuple(cells), cells, stored_types)


def compacted(cells: pa.DictionaryArray) -> pa.DictionaryArray:
    """The same cells, over a dictionary of just the texts in use, in order of appearance."""
    used = cells.indices.dictionary_encode()
    texts = cells.dictionary.take(used.dictionary)
    return pa.DictionaryArray.from_arrays(used.indices, texts, safe=False)


def taken(raw: RawTable, rows: Ints) -> RawTable:
    """Just these rows, with no trace of the others."""
    return replace(raw, cells={name: compacted(c.take(rows)) for name, c in raw.cells.items()})


def joined(tables: Sequence[RawTable]) -> RawTable:
    """The rows of one or more tables that have the same columns, in order."""
    tables = [table for table in tables if table.rows] or tables[:1]
    if len(tables) == 1:
        return tables[0]
    cells = {
        name: pa.chunked_array([table.cells[name].cast(CELLS) for table in tables]).combine_chunks()
        for name in tables[0].names
    }
    return replace(tables[0], cells=cells)


def coalesced(tables: Iterable[RawTable]) -> Iterator[RawTable]:
    """Joins short tables, until each has at least half a part's rows or text."""
    waiting: list[RawTable] = []
    rows = text = 0
    for table in tables:
        waiting.append(table)
        rows += table.rows
        text += sum(cells.dictionary.nbytes for cells in table.cells.values())
        if 2 * rows >= limits.part_rows(len(table.names)) or text > _MOST_JOINED_TEXT:
            yield joined(waiting)
            waiting, rows, text = [], 0, 0
    if waiting:
        yield joined(waiting)


class Part:
    """Some rows, and whatever has been worked out from them lately."""

    def __init__(self, raw: RawTable, number: int = 0, cache: SpillCache | None = None) -> None:
        self.raw, self.number = raw, number
        self._cache, self._token = cache or SpillCache(), object()

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gives, kept under `key` for this part alone."""
        return self._cache.cached((self._token, key), make)

    def pieces(self, sorter: Sorter, groups: int) -> list[RawTable]:
        """The rows that `sorter` puts in each group."""
        group = sorter(self, groups)
        order = np.argsort(group, kind="stable")
        whole = replace(self.raw, cells=dict(self.raw.cells))
        ends = np.searchsorted(group[order], np.arange(1, groups))
        return [taken(whole, rows) for rows in np.split(order, ends)]

    def __reduce__(self) -> tuple[Any, ...]:
        return Part, (self.raw, self.number)

    def __sizeof__(self) -> int:
        """For a cluster's memory manager, with room for what will be cached."""
        return 3 * sum(int(cells.nbytes) for cells in self.raw.cells.values())


class Parts:
    """A table's parts on this machine. `names`, `stored_types` and `library` are public."""

    def __init__(self, tables: Iterable[RawTable], is_paid: bool = False) -> None:
        """There must be at least one table, even if it has no rows.

        Once a fit `is_paid` for, a want of room on disk is no reason to refuse it.
        """
        self._cache = cache = SpillCache()
        self._parts: list[Part] = []
        for number, raw in enumerate(tables):
            self._parts.append(Part(_spilled(raw, cache), number, cache))
            if not is_paid:
                cache.check()
        self.names, self.stored_types, self.library = _public_facts(self._parts[0])

    def __len__(self) -> int:
        return len(self._parts)

    def map(self, work: Callable[[Part], T]) -> Iterator[T]:
        """One result for each part, in order. `work` must give the same if it is done again."""
        return map(work, self._parts)

    def transform(self, change: Callable[[Part], RawTable], is_paid: bool = False) -> "Parts":
        """New parts, each what `change` makes of one of these."""
        self._make_room(is_paid)
        return Parts(self.map(change), is_paid)

    def regroup(self, sorter: Sorter) -> "Parts":
        """The same rows, with those that `sorter` puts in one group in one part."""
        if len(self) == 1:
            return self
        self._make_room(is_paid=False)
        cache, pieces = SpillCache(), []
        for cut in self.map(partial(Part.pieces, sorter=sorter, groups=len(self))):
            pieces.append([_spilled(piece, cache) for piece in cut])
            cache.check()
        return Parts(map(joined, zip(*pieces, strict=True)))

    def _make_room(self, is_paid: bool) -> None:
        self._cache.clear_memory()
        if not is_paid:
            self._cache.check()


class ClusterParts(Parts):
    """Parts on a cluster. A lost one is read again from its source, which must not change."""

    def __init__(self, client: Client, tables: Sequence[Any]) -> None:
        """`tables` are futures. All are waited for, so that a bad one fails before any charge."""
        self._client = client
        self._parts = client.map(Part, tables, range(len(tables)), pure=False)
        (self.names, self.stored_types, self.library), *_ = self.map(_public_facts)

    def map(self, work: Callable[[Part], T]) -> Iterator[T]:
        return in_order(self._client, work, self._parts)

    def transform(self, change: Callable[[Part], RawTable], is_paid: bool = False) -> Parts:
        with noticing_loss(self._client):
            return ClusterParts(self._client, self._client.map(change, self._parts, pure=False))

    def regroup(self, sorter: Sorter) -> Parts:
        client, count = self._client, len(self)
        cut = partial(Part.pieces, sorter=sorter, groups=count)
        with noticing_loss(client):
            cuts = client.map(cut, self._parts, pure=False)
            groups = (client.map(operator.itemgetter(at), cuts, pure=False) for at in range(count))
            tables = [client.submit(joined, group, pure=False) for group in groups]
            return ClusterParts(client, tables)


def _spilled(raw: RawTable, cache: SpillCache) -> RawTable:
    return replace(raw, cells=SpilledCells(raw.cells, cache))


def _public_facts(part: Part) -> tuple[tuple[str, ...], Mapping[str, pa.DataType], Library | None]:
    return part.raw.names, part.raw.stored_types, part.raw.library


def in_order(client: Client, work: Callable[[S], T], items: Iterable[S]) -> Iterator[T]:
    """Each item's result once, however often its task was retried. Only a few are ever pending."""
    ahead, pending = 2 * max(threads(client), 1), deque[Any]()
    with noticing_loss(client):
        for item in items:
            pending.append(client.submit(work, item, pure=False))
            if len(pending) > ahead:
                yield _result(client, pending.popleft())
        while pending:
            yield _result(client, pending.popleft())


def _result(client: Client, future: Any) -> Any:
    """A timeout on the future itself would also cut short the transfer of a large result."""
    from distributed import KilledWorker

    async def watched() -> Any:
        answer, watchdog = asyncio.ensure_future(future), Watchdog(client)
        try:
            while not (await asyncio.wait([answer], timeout=limits.POLL_SECONDS))[0]:
                await watchdog.check()
            return answer.result()
        finally:
            answer.cancel()

    try:
        return client.sync(watched)
    except (KilledWorker, CancelledError, OSError):
        raise InputError(TASK_FAILED) from None
