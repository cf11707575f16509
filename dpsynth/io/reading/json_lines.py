"""JSON Lines files. There is no header, so the columns are the keys that every record shares."""

import json
from collections import Counter
from collections.abc import Collection, Mapping
from functools import cache
from itertools import chain

from dpsynth.errors import InputError
from dpsynth.io import limits
from dpsynth.io.reading import columns
from dpsynth.io.reading.decoding import TextFile
from dpsynth.io.reading.raw import RawTable, checked_names, trim_name


def read(file: TextFile, expected: Collection[str]) -> RawTable:
    records = _records(file.read())
    names = checked_names(_columns(records, expected))
    limits.check_cells(len(names) * len(records), limits.MAX_CELLS)
    values = ([record.get(name) for record in records.values()] for name in names)
    return RawTable.of(names, map(columns.from_objects, values))


def read_names(file: TextFile) -> tuple[str, ...]:
    return checked_names(_columns(_records(file.head()), ()))


def _records(data: bytes) -> dict[int, dict[str, object]]:
    """Each record by its line, with trimmed keys."""
    decode, trim = json.JSONDecoder(strict=False).decode, cache(trim_name)
    records = {}
    for line, text in enumerate(data.splitlines(), start=1):
        if not text.strip():
            continue
        try:
            record = decode(text.decode())
            records[line] = {trim(key): value for key, value in record.items()}
        except (ValueError, RecursionError, AttributeError):  # only an object has items
            raise InputError(
                f"Line {line} is not a JSON object. Write each record as one object on one line."
            ) from None
        if len(records[line]) < len(record):
            raise InputError(f"Line {line} has keys that differ only in spaces. Rename one.")
    return records


def _columns(records: Mapping[int, Collection[str]], expected: Collection[str]) -> Collection[str]:
    """Unless the schema declares every key, all records must agree, even on the order."""
    if not records:
        raise InputError("The file has no records to name its columns. Add some.")
    layouts = Counter(map(tuple, records.values()))
    if expected and set(expected).issuperset(chain(*layouts)):
        return expected
    [(usual, _)] = layouts.most_common(1)
    for line, record in records.items():
        if tuple(record) != usual:
            raise InputError(
                f"Line {line} has different keys from the other records. Give every record the "
                "same keys in the same order, with null for a missing value, or declare every "
                "key in a schema."
            )
    return usual
