"""A table as read: public names over private text."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import pyarrow as pa

from dpsynth.errors import InputError
from dpsynth.tables import limits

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

    @classmethod
    def of(
        cls,
        names: tuple[str, ...],
        columns: Iterable[pa.DictionaryArray],
        library: Library | None = None,
    ) -> "RawTable":
        return cls(names, dict(zip(names, columns, strict=True)), library=library)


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
