"""A table as read: public names over private text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import pyarrow as pa

from dpsynth.arrays import Ints
from dpsynth.errors import InputError
from dpsynth.io import limits

Library = Literal["pandas", "polars", "arrow"]

CELLS = pa.dictionary(pa.int32(), pa.string())


@dataclass(frozen=True, eq=False)
class RawTable:
    """`names`, `stored_types` and `library` are public. The rest is private, lengths included."""

    names: tuple[str, ...]
    cells: Mapping[str, pa.DictionaryArray] = field(repr=False)
    """Each cell's text, or null. A dictionary holds just the texts in use, each once."""
    stored_types: Mapping[str, pa.DataType] = field(default_factory=dict, repr=False)
    library: Library | None = field(default=None, repr=False)

    @property
    def rows(self) -> int:
        return len(self.cells[self.names[0]])

    @classmethod
    def of(
        cls,
        names: tuple[str, ...],
        columns: Iterable[pa.DictionaryArray],
        library: Library | None = None,
    ) -> "RawTable":
        return cls(names, dict(zip(names, columns, strict=True)), library=library)


def compacted(cells: pa.DictionaryArray) -> pa.DictionaryArray:
    """The same cells, over a dictionary of just the texts in use, in order of appearance."""
    used = cells.indices.dictionary_encode()
    texts = cells.dictionary.take(used.dictionary)
    return pa.DictionaryArray.from_arrays(used.indices, texts, safe=False)


def taken(raw: RawTable, rows: Ints) -> RawTable:
    """Just these rows, with no trace of the others."""
    return replace(raw, cells={name: compacted(c.take(rows)) for name, c in raw.cells.items()})


def joined(tables: Sequence[RawTable]) -> RawTable:
    if len(tables) == 1:
        return tables[0]
    cells = {
        name: pa.chunked_array([table.cells[name].cast(CELLS) for table in tables]).combine_chunks()
        for name in tables[0].names
    }
    return replace(tables[0], cells=cells)


def trim_name(name: str) -> str:
    """Drop padding and the invisible marks that editors leave."""
    return name.encode(errors="replace").decode().strip().strip("\ufeff\u200b").strip()


def checked_names(labels: Iterable[object]) -> tuple[str, ...]:
    """The names of a source that stores them apart from its rows, so they are safe to quote."""
    names = tuple(trim_name(str(label)) for label in labels)
    limits.check_columns(len(names))
    if not names:
        raise InputError("The table has no columns. Give it at least one.")
    seen = set()
    for position, name in enumerate(names, start=1):
        if not name:
            raise InputError(f"Column {position} has no name. Name it, or remove it.")
        if name in seen:
            raise InputError(f"Two columns are named {name!r}. Rename or remove one of them.")
        seen.add(name)
    return names
