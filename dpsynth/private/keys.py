"""Ways to give each row at most one key, from a set that is not known beforehand."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.arrays import Ints
from dpsynth.private import times
from dpsynth.private.columns import Columns, Quantity
from dpsynth.tables.shelf import Shelf


class Key(Protocol):
    def assign(self, columns: Columns) -> tuple[pa.Array, Ints]:
        """Keys, which may repeat or be null, and which of them each row holds."""
        ...


def slices_of(keys: pa.Array, count: int) -> Ints:
    """One of `count` slices for each key, which depends on that key alone."""
    from pandas.util import hash_array

    hashes = hash_array(keys.to_numpy(zero_copy_only=False), categorize=False)
    return np.asarray(hashes % np.uint64(count), dtype=np.intp)


def merged(
    tallies: Iterable[tuple[pa.Array, Ints]], slices: int
) -> Iterator[tuple[pa.Array, Ints]]:
    """Each distinct key once, with its total. In slices, since all may not fit in memory."""
    shelf, parts = Shelf(), 0
    for parts, (keys, counts) in enumerate(tallies, start=1):
        table, homes = (
            pa.table({"key": keys, "count": counts}),
            slices_of(keys, slices) if slices > 1 else None,
        )
        for at in range(slices):
            shelf.put((at, parts), table if homes is None else table.filter(homes == at))
    for at in range(slices):
        table = pa.concat_tables(shelf.get((at, part + 1)) for part in range(parts))
        distinct = table["key"].combine_chunks().dictionary_encode()
        totals = np.bincount(distinct.indices.to_numpy(), table["count"].to_numpy())
        yield distinct.dictionary, totals.astype(np.int64)


@dataclass(frozen=True)
class Texts:
    """A cell's text, which is empty if the cell is missing."""

    column: str

    def assign(self, columns: Columns) -> tuple[pa.Array, Ints]:
        cells = columns[self.column]
        return pc.if_else(cells.missing, "", cells.texts), cells.index


@dataclass(frozen=True)
class Values:
    quantity: Quantity

    def assign(self, columns: Columns) -> tuple[pa.Array, Ints]:
        values, index = columns.values(self.quantity)
        return pa.array(values + 0.0, mask=np.isnan(values)), index


@dataclass(frozen=True)
class TimeLayouts:
    """A date's or time's strftime pattern, a bar, and its zone or offset if it has one."""

    column: str

    def assign(self, columns: Columns) -> tuple[pa.Array, Ints]:
        cells = columns[self.column]
        layouts: list[str | None] = [None]
        layout_of_text = np.zeros(len(cells.texts), dtype=np.int64)
        for group in times.stamps(cells):
            zones, zone_of_text = ["UTC" if group.has("utc") else ""], 0
            if field := next(filter(group.has, ("zone", "z")), None):
                written = group.text(field).dictionary_encode()
                zones, zone_of_text = written.dictionary.to_pylist(), written.indices.to_numpy()
            layout_of_text[group.positions] = len(layouts) + zone_of_text
            layouts += [f"{times.pattern_of(group)}|{zone.strip('[]')}" for zone in zones]
        return pa.array(layouts, pa.string()), layout_of_text[cells.index]
