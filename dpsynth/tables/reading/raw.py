"""A table as read: public names over private text."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpsynth.errors import InputError
from dpsynth.tables import limits

Library = Literal["pandas", "polars", "arrow"]

CELLS = pa.dictionary(pa.int32(), pa.string())


class Column(NamedTuple):
    cells: pa.DictionaryArray
    typed: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class RawTable:
    """`names`, `stored_types` and `library` are public. The rest is private, lengths included."""

    names: tuple[str, ...]
    cells: Mapping[str, pa.DictionaryArray] = field(repr=False)
    """Each cell's text, or null. A dictionary holds just the texts in use, each once."""
    typed: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict, repr=False)
    """Whether the source held each cell as a number, boolean, date or time. False for nulls."""
    stored_types: Mapping[str, pa.DataType] = field(default_factory=dict, repr=False)
    library: Library | None = field(default=None, repr=False)

    @classmethod
    def of(
        cls, names: tuple[str, ...], columns: Iterable[Column], library: Library | None = None
    ) -> "RawTable":
        named = dict(zip(names, columns, strict=True))
        cells = {name: column.cells for name, column in named.items()}
        typed = {name: column.typed for name, column in named.items()}
        return cls(names, cells, typed, library=library)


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
