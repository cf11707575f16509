"""Whole columns as text: quickly where Arrow knows the type, and one cell at a time otherwise."""

import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpsynth.tables.reading import spelling
from dpsynth.tables.reading.clock import Clock, spell_each
from dpsynth.tables.reading.grid import compacted
from dpsynth.tables.reading.raw import Column


def from_objects(values: Sequence[object]) -> Column:
    with warnings.catch_warnings(action="ignore"):
        texts = [value if type(value) is str else spelling.cell_text(value) for value in values]
    try:
        array = pa.array(texts, pa.string())
    except UnicodeError:  # a lone surrogate
        array = pa.array([text and text.encode(errors="replace") for text in texts], pa.string())
    is_typed = {kind: issubclass(kind, spelling.TYPED) for kind in set(map(type, values))}
    typed = np.fromiter(map(is_typed.__getitem__, map(type, values)), np.bool_, len(values))
    return Column(array.dictionary_encode(), typed & _is_valid(array))


def from_arrow(values: pa.Array | pa.ChunkedArray) -> Column:
    kind = values.type
    if is_text(kind):
        values = values.cast(pa.large_string())
    if isinstance(values, pa.ChunkedArray):
        if pa.types.is_dictionary(kind) and values.num_chunks > 1:
            return _joined([from_arrow(chunk) for chunk in values.chunks])
        values = values.combine_chunks()
    if pa.types.is_dictionary(kind):
        return take(from_arrow(values.dictionary), values.indices)
    if is_text(kind):
        encoded = values.dictionary_encode()
        texts = encoded.dictionary.cast(pa.string())
        return _uniform(pa.DictionaryArray.from_arrays(encoded.indices, texts), typed=False)
    if pa.types.is_floating(kind):
        values = values.cast(pa.float64())  # as pandas would, were one wider cell to join them
    elif not (pa.types.is_integer(kind) or pa.types.is_boolean(kind) or is_moment(kind)):
        return from_objects(python_values(values))
    distinct = values.dictionary_encode()
    texts = _typed_texts(distinct.dictionary).dictionary_encode()
    return _uniform(texts.take(distinct.indices), typed=True)


def take(categories: Column, codes: pa.Array) -> Column:
    """The column that `codes` spell out. Unused categories leave no trace."""
    typed = pa.array(categories.typed).take(codes).fill_null(False)
    return Column(compacted(categories.cells.take(codes)), typed.to_numpy(zero_copy_only=False))


def float_texts(values: pa.Array) -> pa.Array:
    """The shortest text that reads back as each value. NaN is null."""
    texts = pc.if_else(pc.is_nan(values), None, values.cast(pa.string()))
    unusual = pc.or_(pc.match_substring(texts, "e"), pc.equal(texts, "-0")).fill_null(False)
    respelled = [spelling.float_text(float(text)) for text in texts.filter(unusual).to_pylist()]
    return pc.replace_with_mask(texts, unusual, pa.array(respelled, pa.string()))


def python_values(values: pa.Array) -> list[object]:
    """Null for each cell that Python cannot hold."""
    held: list[object] = [None] * len(values)
    for row in range(len(values)):
        with suppress(Exception):
            held[row] = values[row].as_py()
    return held


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_moment(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_time(kind))


def _typed_texts(values: pa.Array) -> pa.Array:
    if pa.types.is_floating(values.type):
        return float_texts(values)
    return _moment_texts(values) if is_moment(values.type) else values.cast(pa.string())


def _moment_texts(moments: pa.Array) -> pa.Array:
    clock = Clock.of(moments)
    texts = clock.local.cast(pa.string())
    if pa.types.is_date(moments.type):
        return pc.utf8_slice_codeunits(texts, 0, len("YYYY-MM-DD"))
    parts = [texts, spell_each(clock.nanoseconds, spelling.fraction_text)]
    if pa.types.is_time(moments.type):
        parts[0] = pc.utf8_slice_codeunits(texts, len("YYYY-MM-DD "))
    elif zone := moments.type.tz:
        parts += [spell_each(clock.offsets, spelling.offset_text), spelling.zone_text(zone)]
    return pc.binary_join_element_wise(*parts, "")


def _joined(chunks: Sequence[Column]) -> Column:
    cells = pa.chunked_array([chunk.cells for chunk in chunks]).combine_chunks()
    return Column(cells, np.concatenate([chunk.typed for chunk in chunks]))


def _uniform(cells: pa.DictionaryArray, *, typed: bool) -> Column:
    if typed and cells.null_count:
        return Column(cells, _is_valid(cells))
    return Column(cells, np.broadcast_to(typed, len(cells)))


def _is_valid(array: pa.Array) -> NDArray[np.bool_]:
    return np.asarray(array.is_valid(), dtype=np.bool_)
