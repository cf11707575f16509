"""Whole columns as text: quickly where Arrow knows the type, and one cell at a time otherwise."""

import warnings
from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.tables.reading import spelling
from dpsynth.tables.reading.clock import Clock, spell_each
from dpsynth.tables.reading.raw import compacted


def from_objects(values: Sequence[object]) -> pa.DictionaryArray:
    with warnings.catch_warnings(action="ignore"):
        texts = [value if type(value) is str else spelling.cell_text(value) for value in values]
    try:
        array = pa.array(texts, pa.string())
    except UnicodeError:  # a lone surrogate
        array = pa.array([text and text.encode(errors="replace") for text in texts], pa.string())
    return array.dictionary_encode()


def from_arrow(values: pa.Array | pa.ChunkedArray) -> pa.DictionaryArray:
    kind = values.type
    if is_text(kind):
        values = values.cast(pa.large_string())
    if isinstance(values, pa.ChunkedArray):
        if pa.types.is_dictionary(kind) and values.num_chunks > 1:
            return pa.chunked_array(list(map(from_arrow, values.chunks))).combine_chunks()
        values = values.combine_chunks()
    if pa.types.is_dictionary(kind):
        return take(from_arrow(values.dictionary), values.indices)
    if is_text(kind):
        encoded = values.dictionary_encode()
        texts = encoded.dictionary.cast(pa.string())
        return pa.DictionaryArray.from_arrays(encoded.indices, texts)
    if pa.types.is_floating(kind):
        values = values.cast(pa.float64())  # as pandas would, were one wider cell to join them
    elif not (pa.types.is_integer(kind) or pa.types.is_boolean(kind) or is_moment(kind)):
        return from_objects(python_values(values))
    distinct = values.dictionary_encode()
    texts = _typed_texts(distinct.dictionary).dictionary_encode()
    return texts.take(distinct.indices)


def take(categories: pa.DictionaryArray, codes: pa.Array) -> pa.DictionaryArray:
    """The column that `codes` spell out. Unused categories leave no trace."""
    return compacted(categories.take(codes))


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
