"""The text of a typed value: one at a time, or faster for a column, with the same result."""

import datetime as dt
import json
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpsynth.io.parts import compacted
from dpsynth.schema.notation import SECONDS_PER_DAY, YEAR_1, YEAR_10_000

_POSITIONAL_EXPONENTS = range(-20, 400)
_JSON_LITERAL = re.compile(r"true|false|-?\d+(\.\d+)?(e[+-]\d+)?")
_UTC_NAMES = {"UTC", "Etc/UTC", "utc"}
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_YEAR_2037 = 2_114_380_800


def cell_text(value: object) -> str | None:
    """A value's text. Never raises, which would reveal the cell: what has none is null."""
    try:
        return _spell(value)
    except Exception:
        return None


def _float_text(value: float) -> str | None:
    if value.is_integer():
        return str(int(value))
    text = repr(value)
    return _decimal_text(Decimal(text)) if "e" in text or text == "nan" else text


def _fraction_text(nanoseconds: int) -> str:
    return f".{nanoseconds:09}".removesuffix("000") if nanoseconds else ""


def offset_text(seconds: int) -> str:
    """An offset from UTC as `+05:30`."""
    minutes, rest = divmod(abs(seconds), 60)
    text = f"{'-' if seconds < 0 else '+'}{minutes // 60:02}:{minutes % 60:02}"
    return f"{text}:{rest:02}" if rest else text


def _zone_text(zone: str) -> str:
    """The bracketed name for an Arrow time zone, unless the offset says it all."""
    return "" if zone in _UTC_NAMES or zone.startswith(("+", "-")) else f"[{zone}]"


def _spell(value: Any) -> str | None:
    match value:
        case None:
            return None
        case str():
            return str.__str__(value)
        case bool() | np.bool_():
            return "true" if value else "false"
        case float():
            return _float_text(float(value))
        case np.datetime64() | np.timedelta64():
            return _numpy_time_text(value)
        case Integral():
            return format(Decimal(int(value)), "f")  # str() refuses thousands of digits
        case Decimal():
            return _decimal_text(value)
        case Real():
            return _float_text(float(value))
        case _ if type(value).__name__ in ("NaTType", "NAType"):
            return None
        case dt.datetime():
            return _datetime_text(value)
        case dt.date() | dt.time():
            return value.isoformat()
        case dt.timedelta():
            return _duration_text(value)
        case bytes() | bytearray() | memoryview():
            return _bytes_text(bytes(value))
        case Mapping():  # a struct column gives each cell the keys of all the others, as nulls
            pairs = sorted((_json_text(str(key)), _json_text(item)) for key, item in value.items())
            return "{" + ", ".join(f"{key}: {text}" for key, text in pairs if text != "null") + "}"
        case list() | tuple() | np.ndarray():
            return "[" + ", ".join(map(_json_text, value)) + "]"
        case _:
            return str(value)


def _json_text(value: object) -> str:
    text = _spell(value)
    is_nested = isinstance(value, Mapping | list | tuple | np.ndarray)
    if text and (is_nested or (_JSON_LITERAL.fullmatch(text) and not isinstance(value, str))):
        return text
    return json.dumps(text, ensure_ascii=False)


def _bytes_text(value: bytes) -> str:
    """Plain UTF-8 text as itself, and the rest in hexadecimal, so that no two values merge."""
    text = value.decode(errors="surrogateescape")
    is_plain = text.isprintable() and text == text.strip() and not text.startswith("\\x")
    return text if is_plain else f"\\x{value.hex()}"


def _decimal_text(value: Decimal) -> str | None:
    if value.is_nan():
        return None
    if value.is_infinite():
        return repr(float(value))
    if value.is_zero():
        return "0"
    style = "f" if value.adjusted() in _POSITIONAL_EXPONENTS else "e"
    digits, e, exponent = format(value, style).partition("e")
    return (digits.rstrip("0").rstrip(".") if "." in digits else digits) + e + exponent


def _datetime_text(value: dt.datetime) -> str:
    clock = dt.datetime(*value.timetuple()[:6])
    text = f"{clock}{_fraction_text(value.microsecond * 1000 + getattr(value, 'nanosecond', 0))}"
    offset = value.utcoffset()
    if offset is None:
        return text
    return text + offset_text(int(offset.total_seconds())) + _name_of(value.tzinfo)


def _name_of(zone: dt.tzinfo | None) -> str:
    if isinstance(zone, dt.timezone):
        return ""
    try:
        return _zone_text(pa.lib.tzinfo_to_string(zone))
    except Exception:  # a home-made zone has no name
        return ""


def _duration_text(value: dt.timedelta) -> str:
    """As a clock shows it, with hours running past 24."""
    length = abs(value)
    minutes, seconds = divmod(length.days * 86_400 + length.seconds, 60)
    text = f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return "-" * (value.days < 0) + text + _fraction_text(length.microseconds * 1000)


def _numpy_time_text(value: Any) -> str | None:
    if np.isnat(value):
        return None
    if isinstance(value, np.datetime64) and value.dtype == "datetime64[D]":
        return str(value)
    import pandas as pd

    return _spell(pd.Timestamp(value) if isinstance(value, np.datetime64) else pd.Timedelta(value))


def from_objects(values: Sequence[object]) -> pa.DictionaryArray:
    """The cells of any Python values."""
    with warnings.catch_warnings(action="ignore"):
        texts = [value if type(value) is str else cell_text(value) for value in values]
    try:
        array = pa.array(texts, pa.string())
    except UnicodeError:  # a lone surrogate
        escaped = [text and text.encode(errors="backslashreplace") for text in texts]
        array = pa.array(escaped, pa.string())
    return array.dictionary_encode()


def from_arrow(values: pa.Array | pa.ChunkedArray) -> pa.DictionaryArray:
    """The cells of an Arrow column. Unused categories leave no trace."""
    kind = values.type
    if is_text(kind):
        values = values.cast(pa.large_string())
    if isinstance(values, pa.ChunkedArray):
        if pa.types.is_dictionary(kind) and values.num_chunks > 1:
            return pa.chunked_array(list(map(from_arrow, values.chunks))).combine_chunks()
        values = values.combine_chunks()
    if pa.types.is_dictionary(kind):
        return compacted(from_arrow(values.dictionary).take(values.indices))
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


def float_texts(values: pa.Array) -> pa.Array:
    """The shortest text that reads back as each value. NaN is null."""
    texts = pc.if_else(pc.is_nan(values), None, values.cast(pa.string()))
    unusual = pc.or_(pc.match_substring(texts, "e"), pc.equal(texts, "-0")).fill_null(False)
    respelled = [_float_text(float(text)) for text in texts.filter(unusual).to_pylist()]
    return pc.replace_with_mask(texts, unusual, pa.array(respelled, pa.string()))


def _python_values(values: pa.Array) -> list[object]:
    """Null for each cell that Python cannot hold."""
    held: list[object] = [None] * len(values)
    for row in range(len(values)):
        with suppress(Exception):
            held[row] = values[row].as_py()
    return held


def is_text(kind: pa.DataType) -> bool:
    """Whether an Arrow type is one of the strings."""
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_moment(kind: pa.DataType) -> bool:
    """Whether an Arrow type is a date, a time of day or a timestamp."""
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
    parts = [texts, spell_each(clock.nanoseconds, _fraction_text)]
    if pa.types.is_time(moments.type):
        parts[0] = pc.utf8_slice_codeunits(texts, len("YYYY-MM-DD "))
    elif zone := moments.type.tz:
        parts += [spell_each(clock.offsets, offset_text), _zone_text(zone)]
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
