"""Holds some people back from a fit. One more person only adds rows to one of two tables."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from dpsynth.arrays import Bools
from dpsynth.private import noise
from dpsynth.private.columns import Columns
from dpsynth.private.people import People
from dpsynth.tables.fields import Field
from dpsynth.tables.reading import RawTable


def hold_back(
    raw: RawTable, fields: Sequence[Field], person: str | None, share: float
) -> tuple[RawTable, RawTable]:
    """The members and the held-back people, each chosen by a secret coin of their own."""
    columns = Columns(raw, fields)
    people = People(columns.rows, columns[person] if person else None)
    held = people.rows_of(noise.coins(len(people.sizes)) < share)
    return _part(raw, ~held & (people.person_of_row >= 0)), _part(raw, held)


def _part(raw: RawTable, rows: Bools) -> RawTable:
    cells = {}
    for name, column in raw.cells.items():
        kept = column.indices.filter(rows).dictionary_encode()  # leaves no trace of other rows
        texts = column.dictionary.take(kept.dictionary)
        cells[name] = pa.DictionaryArray.from_arrays(kept.indices, texts, safe=False)
    return replace(raw, cells=cells)
