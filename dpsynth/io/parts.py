"""A table of any length, as parts that each fit in memory. How it is cut is private."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from dpsynth.arrays import Ints
from dpsynth.io import limits
from dpsynth.io.reading.raw import RawTable, joined, taken
from dpsynth.io.spill_cache import SpillCache

T = TypeVar("T")
_MOST_JOINED_TEXT = 128 * 2**20
Sorter = Callable[["Part", int], Ints]
"""Given a part and a number of groups, the group of each of its rows."""


class Part:
    """Some rows, and whatever has been worked out from them lately."""

    def __init__(self, raw: RawTable, number: int = 0, shelf: SpillCache | None = None) -> None:
        self.raw, self.number = raw, number
        self._shelf, self._token = shelf or SpillCache(), object()

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        return self._shelf.cached((self._token, key), make)

    def pieces(self, sorter: Sorter, groups: int) -> list[RawTable]:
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
    """Those on this machine. `names`, `stored_types` and `library` are public."""

    def __init__(self, tables: Iterable[RawTable], is_paid: bool = False) -> None:
        """There must be at least one table, even if it has no rows.

        Once a fit `is_paid` for, a want of room on disk is no reason to refuse it.
        """
        self._shelf = shelf = SpillCache()
        self._parts: list[Part] = []
        for number, raw in enumerate(tables):
            self._parts.append(Part(_shelved(raw, shelf), number, shelf))
            if not is_paid:
                shelf.check()
        self._describe(self._parts[0].raw)

    def _describe(self, raw: RawTable) -> None:
        self.names, self.stored_types, self.library = raw.names, raw.stored_types, raw.library

    def __len__(self) -> int:
        return len(self._parts)

    def map(self, work: Callable[[Part], T]) -> Iterator[T]:
        """One result for each part, in order. `work` must give the same if it is done again."""
        return map(work, self._parts)

    def transform(self, change: Callable[[Part], RawTable], is_paid: bool = False) -> "Parts":
        self._make_room(is_paid)
        return Parts(self.map(change), is_paid)

    def regroup(self, sorter: Sorter) -> "Parts":
        """The same rows, with those that `sorter` puts in one group in one part."""
        count = len(self)
        if count == 1:
            return self
        self._make_room(is_paid=False)
        shelf, pieces = SpillCache(), []
        for cut in self.map(partial(Part.pieces, sorter=sorter, groups=count)):
            pieces.append([_shelved(piece, shelf) for piece in cut])
            shelf.check()
        return Parts(map(joined, zip(*pieces, strict=True)))

    def _make_room(self, is_paid: bool) -> None:
        self._shelf.clear_memory()
        if not is_paid:
            self._shelf.check()

    def head(self, most_cells: int) -> tuple[RawTable, bool]:
        """The first parts as one table, and whether that is all of them."""
        tables: list[RawTable] = []
        for raw in self.map(_rows_of):
            if tables and sum(t.rows for t in (*tables, raw)) * len(self.names) > most_cells:
                break
            tables.append(raw)
        return joined(tables), len(tables) == len(self)


def _rows_of(part: Part) -> RawTable:
    return part.raw


def _shelved(raw: RawTable, shelf: SpillCache) -> RawTable:
    return replace(raw, cells=_ShelvedCells(raw.cells, shelf))


class _ShelvedCells(Mapping[str, pa.DictionaryArray]):
    def __init__(self, cells: Mapping[str, pa.DictionaryArray], shelf: SpillCache) -> None:
        self._shelf, self._keys = shelf, {name: object() for name in cells}
        for name, column in cells.items():
            width = np.min_scalar_type(-len(column.dictionary) - 1)
            narrow = column.indices.cast(pa.from_numpy_dtype(width), safe=False)
            shelf.put(
                self._keys[name],
                pa.DictionaryArray.from_arrays(narrow, column.dictionary, safe=False),
            )

    def __getitem__(self, name: str) -> pa.DictionaryArray:
        return self._shelf.get(self._keys[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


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
