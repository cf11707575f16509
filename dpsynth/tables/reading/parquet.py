"""Parquet files and folders of them, whose stored types are public."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from dpsynth.errors import InputError
from dpsynth.tables import limits
from dpsynth.tables.reading import columns
from dpsynth.tables.reading.frames import data_positions
from dpsynth.tables.reading.raw import RawTable, checked_names, joined

_BATCH_BYTES = 256 * 2**20
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Span:
    """Some row groups of one file."""

    path: Path
    groups: range
    constants: dict[str, str | None]
    """The columns that folders named `column=value` give it."""
    stored_types: dict[str, pa.DataType]
    batch_rows: int


def read(path: Path, expected: Collection[str]) -> RawTable:
    return joined([read_span(span) for span in spans(path, limits.MAX_CELLS)])


def read_batches(path: Path, expected: Collection[str]) -> Iterator[RawTable]:
    return (batch for span in spans(path) for batch in _batches(span))


def read_span(span: Span) -> RawTable:
    return joined(list(_batches(span)))


def read_names(path: Path) -> tuple[str, ...]:
    return tuple(spans(path)[0].stored_types)


def spans(path: Path, most_cells: int = limits.MAX_STREAMED_CELLS) -> list[Span]:
    """Each of about a part's size, unless a row group is larger. Only the footers are read."""
    found: list[Span] = []
    cells = 0
    for file_path in _files(path):
        with _opened(file_path) as file:
            fields, metadata = _fields(file), file.metadata
        constants = _constants(file_path.relative_to(path), fields)
        stored = {name: _stored_type(field.type) for name, field in fields.items()}
        stored |= dict.fromkeys(constants, pa.string())
        if found and stored != found[0].stored_types:
            raise InputError(
                f"The files in {path} differ in their columns or their types. Write them all with "
                "one schema."
            )
        limits.check_cells(cells := cells + metadata.num_rows * len(stored), most_cells)
        count = metadata.num_row_groups
        unpacked = sum(metadata.row_group(at).total_byte_size for at in range(count))
        limits.check_unpacked(unpacked, file_path.stat().st_size, most_cells > limits.MAX_CELLS)
        row_bytes = unpacked / max(metadata.num_rows, 1)
        rows = max(1, min(limits.part_rows(len(stored)), int(_BATCH_BYTES / max(row_bytes, 1))))
        each = max(1, rows * count // max(metadata.num_rows, 1))
        stored = found[0].stored_types if found else stored  # the first file's order of columns
        found += [
            Span(file_path, range(first, min(first + each, count)), constants, stored, rows)
            for first in range(0, max(count, 1), each)
        ]
    return found


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file() and not any(map(_is_aside, file.relative_to(path).parts))
    ]
    if not any(file.suffix.lower() in (".parquet", ".pq") for file in files):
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


def _batches(span: Span) -> Iterator[RawTable]:
    with _opened(span.path) as file:
        fields = _fields(file)
    # As a dictionary, a long text that fills a million rows is held once.
    texts = [field.name for field in fields.values() if columns.is_text(field.type)]
    with _opened(span.path, texts) as file:
        names = [field.name for field in fields.values()]
        batches = (
            file.iter_batches(span.batch_rows, list(span.groups), names) if span.groups else []
        )
        is_empty = True
        for batch in batches:
            is_empty = False
            yield _table(batch, fields, span)
        if is_empty:
            yield _table(file.schema_arrow.empty_table(), fields, span)


def _table(batch: pa.RecordBatch | pa.Table, fields: dict[str, pa.Field], span: Span) -> RawTable:
    cells = {name: _cells(batch[field.name]) for name, field in fields.items()}
    for name, text in span.constants.items():
        cells[name] = pa.repeat(pa.scalar(text, pa.string()), len(batch)).dictionary_encode()
    return RawTable(tuple(span.stored_types), cells, span.stored_types)


@contextmanager
def _opened(path: Path, as_dictionaries: list[str] | None = None) -> Iterator[pq.ParquetFile]:
    with path.open("rb") as stream:
        try:
            yield pq.ParquetFile(stream, read_dictionary=as_dictionaries, pre_buffer=False)
        except (pa.ArrowException, OSError, UnicodeError):
            raise InputError(
                f"{path} is damaged, encrypted or not a Parquet file. Export it again."
            ) from None


def _fields(file: pq.ParquetFile) -> dict[str, pa.Field]:
    schema = file.schema_arrow
    fields = [schema.field(at) for at in data_positions(schema)]
    return dict(zip(checked_names(field.name for field in fields), fields, strict=True))


def _cells(values: pa.Array | pa.ChunkedArray) -> pa.DictionaryArray:
    values.validate(full=True)
    if pa.types.is_float32(values.type):  # the width is public here, so 0.1 can stay 0.1
        values = values.cast(pa.string()).cast(pa.float64())
    return columns.from_arrow(values)


def _stored_type(kind: pa.DataType) -> pa.DataType:
    """The width of a dictionary's indices would tell how many labels there are."""
    return kind.value_type if pa.types.is_dictionary(kind) else kind
