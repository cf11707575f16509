"""The text of one value. The faster routines for whole columns must agree with this."""

import datetime as dt
import json
import re
from collections.abc import Mapping
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa

_POSITIONAL_EXPONENTS = range(-20, 400)
_JSON_LITERAL = re.compile(r"true|false|-?\d+(\.\d+)?(e[+-]\d+)?")
_UTC_NAMES = {"UTC", "Etc/UTC", "utc"}


def cell_text(value: object) -> str | None:
    """Never raises, since a failure would reveal the cell: what cannot be spelled is null."""
    try:
        return _spell(value)
    except Exception:
        return None


def float_text(value: float) -> str | None:
    if value.is_integer():
        return str(int(value))
    text = repr(value)
    return _decimal_text(Decimal(text)) if "e" in text or text == "nan" else text


def fraction_text(nanoseconds: int) -> str:
    return f".{nanoseconds:09}".removesuffix("000") if nanoseconds else ""


def offset_text(seconds: int) -> str:
    minutes, rest = divmod(abs(seconds), 60)
    text = f"{'-' if seconds < 0 else '+'}{minutes // 60:02}:{minutes % 60:02}"
    return f"{text}:{rest:02}" if rest else text


def zone_text(zone: str) -> str:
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
            return float_text(float(value))
        case np.datetime64() | np.timedelta64():
            return _numpy_time_text(value)
        case Integral():
            return format(Decimal(int(value)), "f")  # str() refuses thousands of digits
        case Decimal():
            return _decimal_text(value)
        case Real():
            return float_text(float(value))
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
    text = f"{clock}{fraction_text(value.microsecond * 1000 + getattr(value, 'nanosecond', 0))}"
    offset = value.utcoffset()
    if offset is None:
        return text
    return text + offset_text(int(offset.total_seconds())) + _name_of(value.tzinfo)


def _name_of(zone: dt.tzinfo | None) -> str:
    if isinstance(zone, dt.timezone):
        return ""
    try:
        return zone_text(pa.lib.tzinfo_to_string(zone))
    except Exception:  # a home-made zone has no name
        return ""


def _duration_text(value: dt.timedelta) -> str:
    """As a clock shows it, with hours running past 24."""
    length = abs(value)
    minutes, seconds = divmod(length.days * 86_400 + length.seconds, 60)
    text = f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return "-" * (value.days < 0) + text + fraction_text(length.microseconds * 1000)


def _numpy_time_text(value: Any) -> str | None:
    if np.isnat(value):
        return None
    if isinstance(value, np.datetime64) and value.dtype == "datetime64[D]":
        return str(value)
    import pandas as pd

    return _spell(pd.Timestamp(value) if isinstance(value, np.datetime64) else pd.Timedelta(value))
