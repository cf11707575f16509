"""Parquet files, whose stored types are public."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from dpsynth.errors import InputError
from dpsynth.tables import limits
from dpsynth.tables.reading import columns
from dpsynth.tables.reading.frames import data_positions
from dpsynth.tables.reading.raw import RawTable, checked_names


def read(path: Path, expected: Collection[str]) -> RawTable:
    with _opened(path) as file:
        fields = _fields(file)
        _check_size(file.metadata, path.stat().st_size)
    # As a dictionary, a long text that fills a million rows is held once.
    texts = [field.name for field in fields.values() if columns.is_text(field.type)]
    with _opened(path, texts) as file:
        cells = {name: _cells(file.read([field.name]).column(0)) for name, field in fields.items()}
    stored_types = {name: _stored_type(field.type) for name, field in fields.items()}
    return RawTable(tuple(fields), cells, stored_types=stored_types)


def read_names(path: Path) -> tuple[str, ...]:
    with _opened(path) as file:
        return tuple(_fields(file))


@contextmanager
def _opened(path: Path, as_dictionaries: list[str] | None = None) -> Iterator[pq.ParquetFile]:
    with path.open("rb") as stream:
        try:
            yield pq.ParquetFile(stream, read_dictionary=as_dictionaries)
        except (pa.ArrowException, OSError, UnicodeError):
            raise InputError(
                f"{path} is damaged, encrypted or not a Parquet file. Export it again."
            ) from None


def _fields(file: pq.ParquetFile) -> dict[str, pa.Field]:
    schema = file.schema_arrow
    fields = [schema.field(at) for at in data_positions(schema)]
    return dict(zip(checked_names(field.name for field in fields), fields, strict=True))


def _check_size(metadata: pq.FileMetaData, packed_bytes: int) -> None:
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    limits.check_cells(metadata.num_rows * metadata.num_columns, limits.MAX_CELLS)
    limits.check_unpacked(sum(group.total_byte_size for group in groups), packed_bytes)


def _cells(values: pa.ChunkedArray) -> pa.DictionaryArray:
    values.validate(full=True)
    if pa.types.is_float32(values.type):  # the width is public here, so 0.1 can stay 0.1
        values = values.cast(pa.string()).cast(pa.float64())
    return columns.from_arrow(values)


def _stored_type(kind: pa.DataType) -> pa.DataType:
    """The width of a dictionary's indices would tell how many labels there are."""
    return kind.value_type if pa.types.is_dictionary(kind) else kind
