"""How text formats spell a typed column."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.io.reading import columns
from dpsynth.io.writing.moments import moment_texts


def as_text(column: pa.Array | pa.ChunkedArray, field: pa.Field) -> pa.Array:
    """Each value as a CSV file spells it, before quoting and the formula guard. Nulls stay null."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    kind = column.type
    if pa.types.is_dictionary(kind):
        return as_text(column.dictionary, field).take(column.indices)
    if pa.types.is_boolean(kind):
        return pc.if_else(column, *boolean_spellings(field))
    if is_number(kind):
        return _number_texts(column, places_of(field))
    if columns.is_moment(kind):
        return moment_texts(column, _setting(field, b"format"))
    if columns.is_text(kind):
        return column.cast(pa.string())
    return columns.from_arrow(column).dictionary_decode()


def is_number(kind: pa.DataType) -> bool:
    types = pa.types
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def is_plain_boolean(field: pa.Field) -> bool:
    """Whether a format with booleans of its own should use them, rather than Yes and No, say."""
    spellings = [spelling.lower() for spelling in boolean_spellings(field)]
    return pa.types.is_boolean(field.type) and spellings == ["true", "false"]


def boolean_spellings(field: pa.Field) -> tuple[str, str]:
    return _setting(field, b"true") or "true", _setting(field, b"false") or "false"


def places_of(field: pa.Field) -> int | None:
    places = _setting(field, b"places")
    return None if places is None else int(places)


def _setting(field: pa.Field, key: bytes) -> str | None:
    value: bytes | None = (field.metadata or {}).get(key)
    return None if value is None else value.decode()


def _number_texts(numbers: pa.Array, places: int | None) -> pa.Array:
    if pa.types.is_integer(numbers.type):
        texts = numbers.cast(pa.string())
        return pc.binary_join_element_wise(texts, "0" * places, ".") if places else texts
    if pa.types.is_decimal(numbers.type):
        return _formatted(numbers.to_pylist(), "f" if places is None else f"z.{places}f")
    if places is None:
        return columns.float_texts(numbers)
    return _fixed_point(numbers.cast(pa.float64()), places)


def _fixed_point(numbers: pa.Array, places: int) -> pa.Array:
    """In integer arithmetic, but for the few values that are too large for it."""
    values = numbers.to_numpy(zero_copy_only=False)
    missing = np.isnan(values)
    fits = np.abs(values) < 10.0 ** (15 - places)
    units = np.rint(np.where(fits, np.abs(values), 0) * 10.0**places).astype(np.int64)
    texts = pa.array(units, mask=missing).cast(pa.string())
    if places:
        digits = pc.ascii_lpad(texts, places + 1, "0")
        texts = pc.binary_replace_slice(digits, -places, -places, ".")
    signs = pc.if_else(pa.array((values < 0) & (units > 0)), "-", "")
    texts = pc.binary_join_element_wise(signs, texts, "")
    large = ~fits & ~missing
    respelled = _formatted(values[large].tolist(), f"z.{places}f")
    return pc.replace_with_mask(texts, pa.array(large), respelled)


def _formatted(numbers: list[float | Decimal | None], style: str) -> pa.Array:
    return pa.array([None if n is None else format(n, style) for n in numbers], pa.string())
