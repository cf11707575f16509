"""JSON Lines files. There is no header, so the columns are the keys that every record shares."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from dpsynth.errors import InputError
from dpsynth.tables import limits
from dpsynth.tables.reading import columns
from dpsynth.tables.reading.decoding import TextFile
from dpsynth.tables.reading.raw import RawTable, checked_names, trim_name


class _Record(NamedTuple):
    line: int
    keys: tuple[str, ...]
    values: tuple[object, ...]


def read(file: TextFile, expected: Collection[str]) -> RawTable:
    records = list(_records(file.read()))
    names = checked_names(_columns(records, expected))
    limits.check_cells(len(names) * len(records), limits.MAX_CELLS)
    rows = [_in_order(record, names) for record in records]
    values = ([row[at] for row in rows] for at in range(len(names)))
    return RawTable.of(names, map(columns.from_objects, values))


def read_names(file: TextFile) -> tuple[str, ...]:
    return checked_names(_columns(list(_records(file.head())), ()))


def _records(data: bytes) -> Iterator[_Record]:
    decode = json.JSONDecoder(strict=False).decode
    layouts: dict[tuple[str, ...], tuple[str, ...]] = {}
    for line, text in enumerate(data.splitlines(), start=1):
        if not text.strip():
            continue
        try:
            record = decode(text.decode())
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"Line {line} is not a JSON object. Write each record as one object on one line."
            )
        keys = tuple(record)
        if keys not in layouts:
            layouts[keys] = tuple(map(trim_name, keys))
        yield _Record(line, layouts[keys], tuple(record.values()))


def _columns(records: Sequence[_Record], expected: Collection[str]) -> Collection[str]:
    """Unless the schema declares every key, all records must agree, even on the order."""
    if not records:
        raise InputError("The file has no records to name its columns. Add some.")
    layouts = Counter(record.keys for record in records)
    if expected and set(expected).issuperset(chain(*layouts)):
        return expected
    [(usual, _)] = layouts.most_common(1)
    for record in records:
        if record.keys != usual:
            raise InputError(
                f"Line {record.line} has different keys from the other records. Give every record "
                "the same keys in the same order, with null for a missing value, or declare every "
                "key in a schema."
            )
    return usual


def _in_order(record: _Record, names: tuple[str, ...]) -> tuple[object, ...]:
    if record.keys == names:
        return record.values
    return tuple(map(dict(zip(record.keys, record.values, strict=True)).get, names))
