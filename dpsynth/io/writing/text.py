"""How text formats spell a typed column.

A field's metadata says how: `places` for decimal places, `format` for a strftime pattern, and
`true` and `false` for booleans. A number may also have `decimal` and `group` marks, and `affixes`.
"""

import json
import re
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpsynth.io.reading import spelling
from dpsynth.io.reading.spelling import Clock, offset_text, spell_each
from dpsynth.schema.notation import SPACE_PADDED
from dpsynth.schema.numerals import Affixes

_DIRECTIVE = re.compile(r"(%(?:[1-9]f|:z|-?[A-Za-z]|%))")
_ISO_SPANS = {
    "%Y": (0, 4),
    "%y": (2, 4),
    "%m": (5, 7),
    "%d": (8, 10),
    "%H": (11, 13),
    "%M": (14, 16),
    "%S": (17, 19),
}
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_SECONDS = {"d": 86_400, "H": 3600, "M": 60, "S": 1}
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)


def as_text(column: pa.Array | pa.ChunkedArray, field: pa.Field) -> pa.Array:
    """Each value as a CSV file spells it, before quoting and the formula guard. Nulls stay null."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    kind = column.type
    if pa.types.is_dictionary(kind):
        return as_text(column.dictionary, field).take(column.indices)
    if pa.types.is_boolean(kind):
        return pc.if_else(column, *_boolean_spellings(field))
    if is_number(kind):
        texts = _number_texts(column, places_of(field))
        return _as_read(texts, field) if _is_spelled(field) else texts
    if spelling.is_moment(kind):
        return _moment_texts(column, _setting(field, b"format"))
    if spelling.is_text(kind):
        return column.cast(pa.string())
    return spelling.from_arrow(column).dictionary_decode()


def is_number(kind: pa.DataType) -> bool:
    """Whether an Arrow type is an integer, a float or a decimal."""
    types = pa.types
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def is_plain_number(field: pa.Field) -> bool:
    """Whether a field holds numbers that are written with only digits, a sign and a point."""
    return is_number(field.type) and not _is_spelled(field)


def _is_spelled(field: pa.Field) -> bool:
    return any(_setting(field, key) for key in (b"decimal", b"group", b"affixes"))


def is_plain_boolean(field: pa.Field) -> bool:
    """Whether a format with booleans of its own should use them, rather than Yes and No, say."""
    spellings = [spelling.lower() for spelling in _boolean_spellings(field)]
    return pa.types.is_boolean(field.type) and spellings == ["true", "false"]


def _boolean_spellings(field: pa.Field) -> tuple[str, str]:
    return _setting(field, b"true") or "true", _setting(field, b"false") or "false"


def places_of(field: pa.Field) -> int | None:
    """The decimal places that a field asks for, if any."""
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
        return spelling.float_texts(numbers)
    return _fixed_point(numbers.cast(pa.float64()), places)


def _as_read(texts: pa.Array, field: pa.Field) -> pa.Array:
    """Plain numbers' texts, with the field's marks and affixes."""
    negative = pc.starts_with(texts, "-").fill_null(False).to_numpy(zero_copy_only=False)
    texts = pc.replace_substring(pc.ascii_ltrim(texts, "-"), ".", "d")
    if group := _setting(field, b"group"):
        while pc.any(pc.match_substring_regex(texts, r"^\d{4}")).as_py():
            texts = pc.replace_substring_regex(texts, r"^(\d+)(\d{3})", r"\1g\2")
        texts = pc.replace_substring(texts, "g", group)
    texts = pc.replace_substring(texts, "d", _setting(field, b"decimal") or ".")
    known = [Affixes(*each) for each in json.loads(_setting(field, b"affixes") or '[["", ""]]')]
    usual = [each for each in known if not each.is_negative] or [Affixes("", "")]
    # Steps of the golden ratio give each its share of any run of rows.
    spots = np.arange(len(texts)) * _GOLDEN_RATIO % 1 * sum(each.rows for each in usual)
    chosen = np.searchsorted(np.cumsum([each.rows for each in usual[:-1]]), spots, "right")
    negated = [each.negated(known) for each in usual] if usual[0] in known else known[:1]
    prefixes, suffixes, _ = (
        pa.array(side).take(chosen + len(usual) * negative)
        for side in zip(*usual, *negated, strict=True)
    )
    return pc.binary_join_element_wise(prefixes, texts, suffixes, "")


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


def _moment_texts(moments: pa.Array, pattern: str | None) -> pa.Array:
    """strftime for a column. Arrow's own is slow, and lacks fractions and unpadded numbers."""
    distinct = moments.dictionary_encode()
    clock = Clock.of(distinct.dictionary)
    iso = clock.local.cast(pa.string())
    pieces = _DIRECTIVE.split(pattern or _iso_pattern(moments.type, clock))
    pieces[1::2] = [_expand(directive, clock, iso) for directive in pieces[1::2]]
    blank_or_null = pc.binary_repeat(iso, 0)
    return pc.binary_join_element_wise(blank_or_null, *pieces, "").take(distinct.indices)


def duration_texts(durations: pa.Array, pattern: str) -> pa.Array:
    """Microseconds by a pattern of `%-d`, `%H`, `%M`, `%S` and `%f`, whose first has no limit."""
    micros = durations.cast(pa.int64()).fill_null(0).to_numpy()
    # With days, as Python and pandas write them, only the days are negative.
    has_days = "%-d" in pattern
    signs = pa.array(np.where((micros < 0) & (not has_days), "-", ""))
    rest = micros if has_days else np.abs(micros)
    pieces = _DIRECTIVE.split(pattern)
    for at, directive in list(enumerate(pieces))[1::2]:
        if directive.endswith("f"):
            width = int(directive[1:-1] or 6)
            unit = 10 ** (6 - width)
        else:
            width, unit = 1 if "-" in directive else 2, _SECONDS[directive[-1]] * 10**6
        count, rest = np.divmod(rest, unit)
        digits = pa.array(count, mask=np.asarray(durations.is_null())).cast(pa.string())
        pieces[at] = pc.ascii_lpad(digits, width, "0")
    texts = pc.binary_join_element_wise(signs, *pieces, "")
    return pc.replace_substring_regex(texts, r"^(-\d+ days) ", r"\1 +")


def _iso_pattern(kind: pa.DataType, clock: Clock) -> str:
    if pa.types.is_date(kind):
        return "%Y-%m-%d"
    time = "%H:%M:%S"
    if clock.nanoseconds.any():
        time += ".%9f" if (clock.nanoseconds % 1000).any() else ".%f"
    if pa.types.is_time(kind):
        return time
    return f"%Y-%m-%d {time}%:z" if kind.tz else f"%Y-%m-%d {time}"


def _expand(directive: str, clock: Clock, iso: pa.Array) -> pa.Array:
    if directive in _ISO_SPANS:
        return pc.utf8_slice_codeunits(iso, *_ISO_SPANS[directive])
    if directive in SPACE_PADDED:
        return pc.replace_substring_regex(_expand(SPACE_PADDED[directive], clock, iso), "^0", " ")
    match tuple(directive[1:]):
        case ("-", letter):
            return _expand(f"%{letter}", clock, iso).cast(pa.int32()).cast(pa.string())
        case (*digit, "f"):
            width = int(digit[0]) if digit else 6
            fractions = pa.array(clock.nanoseconds // 10 ** (9 - width))
            return pc.ascii_lpad(fractions.cast(pa.string()), width, "0")
        case (":", "z"):
            return spell_each(clock.offsets, offset_text)
        case ("z",):
            return spell_each(clock.offsets, lambda seconds: offset_text(seconds).replace(":", ""))
        case ("Z",):  # a declared pattern's times are all in UTC
            return pa.scalar("UTC")
        case ("s",):
            return clock.local.cast(pa.int64()).cast(pa.string())
        case ("I",):
            return spell_each(_hours(clock), lambda hour: f"{hour % 12 or 12:02}")
        case ("p",):
            return spell_each(_hours(clock), lambda hour: "AM" if hour < 12 else "PM")
        case ("b" | "B" as letter,):
            names = pa.array([name if letter == "B" else name[:3] for name in _MONTHS])
            return names.take(pc.subtract(pc.month(clock.local), 1))
        case _:
            return pc.strftime(clock.local, directive, locale="C")


def _hours(clock: Clock) -> NDArray[np.int64]:
    return np.asarray(pc.hour(clock.local).fill_null(0))
