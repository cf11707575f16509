"""The checks of names and cells that all readers share. No error quotes a cell."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.errors import InputError
from dpsynth.io import limits
from dpsynth.io.parts import RawTable

_STORED_INDEX = re.compile(r"__index_level_\d+__")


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


def data_positions(schema: pa.Schema) -> list[int]:
    """Every column but the unnamed index that pandas stores beside the data."""
    return [at for at, name in enumerate(schema.names) if not _STORED_INDEX.fullmatch(name)]


def check_lengths(table: RawTable) -> RawTable:
    """The table, unless it has a longer cell than a file may."""
    for name, cells in table.cells.items():
        if (pc.max(pc.utf8_length(cells.dictionary)).as_py() or 0) > limits.MAX_CELL_CHARACTERS:
            raise limits.cell_too_long(f"Column {name!r}")
    return table
