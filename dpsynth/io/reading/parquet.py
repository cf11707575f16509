"""Parquet files and folders of them, whose stored types are public."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from dpsynth.errors import InputError
from dpsynth.io import limits
from dpsynth.io.parts import RawTable, joined
from dpsynth.io.reading import checks
from dpsynth.io.reading.spelling import from_arrow, is_text
from dpsynth.io.sources import Format, TableFile, read_failure
from dpsynth.schema.fields import value_type_of

_BATCH_BYTES = 256 * 2**20  # set by hand
_DELTA_TEXT = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}
_DELTA_BATCH_ROWS = _BATCH_BYTES // limits.MAX_CELL_CHARACTERS
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_FOLDER_VALUE = re.compile(r"=[^/\\]*(?=[/\\])")
_TABLE_LOGS = ("_delta_log", ".hoodie")


@dataclass(frozen=True)
class Span:
    """Some row groups of one file."""

    source: Path
    """The file or folder that the user named."""
    path: Path
    stamp: tuple[int, int]
    """The file's rows and the length of its footer, by which a change to it is noticed."""
    groups: range
    constants: dict[str, str | None]
    """The columns that folders named `column=value` give it."""
    stored_types: dict[str, pa.DataType]
    batch_rows: int
    fullness: float
    """About what share of a part it fills."""


def read_parquet(file: TableFile) -> Iterator[RawTable]:
    """The columns alone, then each batch of rows."""
    return _tables(spans(file))


def shares(file: TableFile) -> list[list[Span]]:
    """What each task on a cluster reads. Few, as gathering people takes a task for each pair."""
    found: list[list[Span]] = []
    fullness = 1.0
    for span in spans(file):
        if fullness >= 0.5:
            found.append([])
            fullness = 0
        found[-1].append(span)
        fullness += span.fullness
    return found


def read_share(share: Sequence[Span]) -> RawTable:
    """One of `shares`, as a worker reads it."""
    try:
        return checks.check_lengths(joined(list(_tables(share))))
    except OSError as error:
        raise InputError(
            f"A worker cannot read {share[0].source}: {read_failure(error.errno)}. Put it where "
            "every worker finds it under that path."
        ) from None


def spans(source: TableFile) -> list[Span]:
    """Runs of row groups of about a part's size, or single larger ones. Reads only the footers."""
    path, is_streamed = source.path, source.is_streamed
    most_cells = limits.MAX_STREAMED_CELLS if is_streamed else limits.MAX_CELLS
    found: list[Span] = []
    cells = 0
    for file_path in _files(path):
        with _opened(file_path, path) as file:
            fields, metadata = _fields(file), file.metadata
        constants = _constants(file_path.relative_to(path), fields)
        stored = {name: _public_type(field.type) for name, field in fields.items()}
        stored |= dict.fromkeys(constants, pa.string())
        # In order too, or one person's file could decide what the output looks like.
        if found and list(stored.items()) != list(found[0].stored_types.items()):
            raise InputError(
                f"The files in {path} differ in their columns or their types. Write them all with "
                "one schema, in one order."
            )
        limits.check_cells(cells := cells + metadata.num_rows * len(stored), most_cells)
        count = metadata.num_row_groups
        unpacked = sum(metadata.row_group(at).total_byte_size for at in range(count))
        limits.check_unpacked(unpacked, file_path.stat().st_size, is_streamed)
        row_bytes = unpacked / max(metadata.num_rows, 1)
        rows = max(1, min(limits.part_rows(len(stored)), int(_BATCH_BYTES / max(row_bytes, 1))))
        each = max(1, rows * count // max(metadata.num_rows, 1))
        stamp, group_rows = _stamp(metadata), metadata.num_rows / max(count, 1)
        for first in range(0, max(count, 1), each):
            groups = range(first, min(first + each, count))
            fullness = len(groups) * group_rows / rows
            found.append(Span(path, file_path, stamp, groups, constants, stored, rows, fullness))
    return found


def _public_type(kind: pa.DataType) -> pa.DataType:
    """A Parquet column's type, without the parts that writers work out from the cells.

    Those are a decimal's precision and scale, the width of a dictionary's indices, and whatever a
    list or a struct holds.
    """
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if pa.types.is_decimal(kind):
        return pa.float64()
    return kind if value_type_of(kind) else pa.string()


def _stamp(metadata: pq.FileMetaData) -> tuple[int, int]:
    return metadata.num_rows, metadata.serialized_size


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    entries, place = sorted(path.rglob("*")), path.absolute()
    tops = [parent for child, parent in pairwise([place, *place.parents]) if "=" in child.name]
    entries_above = [top / log for top in tops for log in _TABLE_LOGS]
    if any(entry.name in _TABLE_LOGS and entry.is_dir() for entry in entries + entries_above):
        raise InputError(
            f"{path} is of a Delta Lake or Hudi table, whose files hold old copies of its rows. "
            "Export it as plain Parquet."
        )
    files = [
        file
        for file in entries
        if file.is_file() and not any(map(_is_aside, file.relative_to(path).parts))
    ]
    if not any(file.suffix.lower() in Format.PARQUET.value for file in files):
        raise InputError(
            f"{path} is a folder with no Parquet files. Give the name of a file in it."
        )
    return files


def _is_aside(name: str) -> bool:
    """Such as `_SUCCESS`, `_metadata` and checksums."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _constants(relative: Path, stored: Collection[str]) -> dict[str, str | None]:
    pairs = (map(unquote, name.split("=", 1)) for name in relative.parent.parts if "=" in name)
    return {key: None if text == _NO_VALUE else text for key, text in pairs if key not in stored}


def _tables(spans: Sequence[Span]) -> Iterator[RawTable]:
    yield RawTable.empty(spans[0].stored_types, spans[0].stored_types)
    for span in spans:
        yield from _batches(span)


def _batches(span: Span) -> Iterator[RawTable]:
    with _opened(span.path, span.source) as file:
        fields = _fields(file)
        if _stamp(file.metadata) != span.stamp:
            raise InputError(
                f"{_shown(span.path, span.source)} has changed since it was opened, or differs "
                "between machines. Use a copy that nothing writes to."
            )
        groups = map(file.metadata.row_group, span.groups)
        chunks = (group.column(at) for group in groups for at in range(group.num_columns))
        deltas = {chunk.path_in_schema for chunk in chunks if _DELTA_TEXT & set(chunk.encodings)}
    # As a dictionary, a long text that fills a million rows is held once. Arrow cannot read the
    # DELTA encodings so, and shorter batches bound their memory instead.
    texts = {field.name for field in fields.values() if is_text(field.type)}
    rows = min(span.batch_rows, _DELTA_BATCH_ROWS) if deltas else span.batch_rows
    with _opened(span.path, span.source, list(texts - deltas)) as file:
        names = [field.name for field in fields.values()]
        for batch in file.iter_batches(rows, list(span.groups), names) if span.groups else []:
            cells = {name: _cells(batch[field.name]) for name, field in fields.items()}
            for name, text in span.constants.items():
                constant = pa.repeat(pa.scalar(text, pa.string()), len(batch))
                cells[name] = constant.dictionary_encode()
            yield RawTable(tuple(span.stored_types), cells, span.stored_types)


@contextmanager
def _opened(
    path: Path, source: Path, as_dictionaries: list[str] | None = None
) -> Iterator[pq.ParquetFile]:
    with path.open("rb") as stream:
        try:
            yield pq.ParquetFile(
                stream,
                read_dictionary=as_dictionaries,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",  # nanoseconds wrap around outside 1677 to 2262
                page_checksum_verification=True,
            )
        except (pa.ArrowException, OSError, UnicodeError):
            raise InputError(
                f"{_shown(path, source)} is damaged, encrypted or not a Parquet file. "
                "Export it again."
            ) from None


def _shown(path: Path, source: Path) -> Path:
    """The value in a folder's name, `column=value`, is a cell."""
    return source / _FOLDER_VALUE.sub("=*", str(path.relative_to(source)))


def _fields(file: pq.ParquetFile) -> dict[str, pa.Field]:
    schema = file.schema_arrow
    fields = [schema.field(at) for at in checks.data_positions(schema)]
    return dict(zip(checks.checked_names(field.name for field in fields), fields, strict=True))


def _cells(values: pa.Array) -> pa.DictionaryArray:
    values.validate(full=True)
    if pa.types.is_float32(values.type):  # the width is public here, so 0.1 can stay 0.1
        values = values.cast(pa.string()).cast(pa.float64())
    return from_arrow(values)
