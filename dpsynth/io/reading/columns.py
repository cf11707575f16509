"""Whole columns as text: quickly where Arrow knows the type, and one cell at a time otherwise."""

import datetime as dt
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpsynth.io.reading import spelling
from dpsynth.io.reading.raw import compacted
from dpsynth.schema.notation import SECONDS_PER_DAY, YEAR_1, YEAR_10_000

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_YEAR_2037 = 2_114_380_800


def from_objects(values: Sequence[object]) -> pa.DictionaryArray:
    with warnings.catch_warnings(action="ignore"):
        texts = [value if type(value) is str else spelling.cell_text(value) for value in values]
    try:
        array = pa.array(texts, pa.string())
    except UnicodeError:  # a lone surrogate
        escaped = [text and text.encode(errors="backslashreplace") for text in texts]
        array = pa.array(escaped, pa.string())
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
        return from_objects(_python_values(values))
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


def _python_values(values: pa.Array) -> list[object]:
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


@dataclass(frozen=True, repr=False)
class Clock:
    """Arrow dates, times or timestamps, taken apart into what a wall clock shows."""

    local: pa.Array
    """Whole seconds with no zone. Null outside the years 1 to 9999, which Python cannot hold."""
    nanoseconds: NDArray[np.int64]
    offsets: NDArray[np.int64]
    """Seconds ahead of UTC."""

    @classmethod
    def of(cls, moments: pa.Array) -> "Clock":
        """From dates, times of day or timestamps."""
        kind = moments.type
        stored = moments.view(pa.int32() if kind.bit_width == 32 else pa.int64())
        ticks = stored.fill_null(0).to_numpy().astype(np.int64)
        if pa.types.is_date32(kind):
            seconds, nanoseconds = ticks * SECONDS_PER_DAY, np.zeros_like(ticks)
        else:
            tick = _NANOSECONDS[getattr(kind, "unit", "ms")]
            seconds, rest = np.divmod(ticks, 10**9 // tick)
            nanoseconds = rest * tick
        zone = getattr(kind, "tz", None)
        offsets = _offsets(seconds, zone) if zone else np.zeros_like(ticks)
        local = seconds + offsets
        absent = moments.is_null().to_numpy(zero_copy_only=False)
        absent = absent | (local < YEAR_1) | (local >= YEAR_10_000)
        return cls(pa.array(local, pa.timestamp("s"), mask=absent), nanoseconds, offsets)


def spell_each(numbers: NDArray[np.int64], spell: Callable[[int], str]) -> pa.Array:
    """Apply `spell` once to each distinct number."""
    distinct = pa.array(numbers).dictionary_encode()
    texts = pa.array([spell(number) for number in distinct.dictionary.to_pylist()], pa.string())
    return texts.take(distinct.indices)


def _offsets(seconds: NDArray[np.int64], zone: str) -> NDArray[np.int64]:
    seconds = seconds.clip(YEAR_1 + SECONDS_PER_DAY, YEAR_10_000 - SECONDS_PER_DAY - 1)
    kind = pa.timestamp("s", zone)
    local = pc.local_timestamp(pa.array(seconds, kind)).cast(pa.int64())
    offsets: NDArray[np.int64] = local.to_numpy() - seconds
    # Arrow's tables stop in 2037, after which it forgets summer time.
    rules = pa.lib.string_to_tzinfo(zone)
    for row in np.flatnonzero(seconds >= _YEAR_2037):
        offset = dt.datetime.fromtimestamp(int(seconds[row]), rules).utcoffset()
        offsets[row] = offset.total_seconds() if offset else 0
    return offsets
