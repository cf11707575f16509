"""Ways to give each row at most one key, from a set that is not known beforehand."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.arrays import Ints
from dpsynth.private import times
from dpsynth.private.columns import Columns, Quantity


class Key(Protocol):
    def assign(self, columns: Columns) -> tuple[pa.Array, Ints]:
        """Keys, which may repeat or be null, and which of them each row holds."""
        ...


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
        return pa.array(values, mask=np.isnan(values)), index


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
