"""Pays to learn how a column spells its numbers or times, as far as the schema leaves it open.

`table` is the tally of all columns together: a file has one decimal mark, and one order of dates.
"""

import math
import re
import zoneinfo
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dpsynth.encoding.column_budget import ColumnBudget
from dpsynth.encoding.evidence import believed, believed_spellings
from dpsynth.encoding.kinds import Tally
from dpsynth.private.spellings import MAX_FIXED_PLACES, Kind, Kinds, Places, TimeLayouts
from dpsynth.schema.fields import Field
from dpsynth.schema.notation import Notation, ValueType


def number_notation(
    field: Field, column: Tally, table: Tally, allowance: ColumnBudget, notes: list[str]
) -> Notation:
    mark = _decimal_mark(field, column, table, notes)
    if field.type == "integer":
        return Notation("integer", mark)
    noisy = allowance.count(Places(field.name, mark), allowance.price(1 / 100, most=0.05))
    written = np.flatnonzero(believed_spellings(noisy)[:-1]).tolist()
    if not written and column.numbers == column.digits > 0:
        written = [0]
    # Places are fixed only if every number is padded to them, as money is.
    places = written[0] if len(written) == 1 and written[0] <= MAX_FIXED_PLACES else None
    # An exclusive bound is held as the next float, which needs no more places.
    if places is not None and any(abs(round(b, places) - b) > math.ulp(b) for b in field.bounds):
        places = None
    if places == 0 and field.type is None and not _has_fractions(column, noisy.sigma):
        return Notation("integer", mark)
    return Notation("number", mark, places=places or None)


def time_notation(
    field: Field, column: Tally, table: Tally, allowance: ColumnBudget, notes: list[str]
) -> Notation:
    if field.pattern and field.type:
        zoned = field.type == "datetime" and re.search("%:?z|%Z|Z$", field.pattern)
        return Notation(field.type, pattern=field.pattern, zone="UTC" if zoned else None)
    layouts = allowance.keys(TimeLayouts(field.name), allowance.price(1 / 100, most=0.3)).counts
    order = column.date_order or table.date_order
    if not layouts:
        if field.type == "duration" or (column.of(Kind.DURATION) and not field.type):
            return _duration("%H:%M:%S")
        pattern = "%d/%m/%Y" if column.date_order == "dm" and field.type in (None, "date") else None
        return Notation(field.type or "date", pattern=pattern)
    pattern, zone = _usual_layout({str(key): count for key, count in layouts.items()}).split("|")
    if _is_duration(field, pattern, column, allowance):
        return _duration(pattern)
    if order is None and re.search("%-?1(?!f)", pattern):
        order = "dm" if re.search(r"%-?1\.", pattern) else "md"
        notes.append(
            "No date shows whether the day or the month comes first; the "
            f'{"day" if order == "dm" else "month"} was taken. Declare a "format" to choose.'
        )
    for place, letter in enumerate(order or "", start=1):
        pattern = re.sub(f"(%-?){place}(?!f)", rf"\g<1>{letter}", pattern)
    found = Notation(_time_type(pattern), pattern=pattern, zone=_zone(zone))
    if field.type in (None, found.type):
        return found
    # The pattern still settles the order of day and month, and must not hide the time of day.
    if (field.type, found.type) == ("datetime", "date"):
        return replace(found, type="datetime", pattern=f"{pattern} %H:%M:%S")
    if (field.type, found.type) == ("date", "datetime"):
        return Notation("date", pattern=re.split("[T, ]+%-?[HI]", pattern)[0])
    return field.notation


def _is_duration(field: Field, pattern: str, column: Tally, allowance: ColumnBudget) -> bool:
    """Whether cells like `12:34` are durations: they are if some show what no clock does."""
    if field.type or not re.fullmatch(r"(%-d days?,? )?%-?H:%M(:%S)?([.,]%\d?f)?", pattern):
        return field.type == "duration"
    if column.of(Kind.DURATION):
        return True
    # The long ones may be a thin tail, which the first count of kinds was too rough to show.
    noisy = allowance.count(Kinds(field.name), allowance.price(1 / 1000, most=0.15))
    return bool(believed(noisy, 1e-6)[Kind.DURATION])


def _duration(pattern: str) -> Notation:
    if "%S" not in pattern:
        pattern = pattern.replace("H:%M", "M:%S")
    # Only its spelling is known: `43:20` may as well be hours and minutes.
    return Notation("duration", pattern=pattern, held_as_text=True)


def _decimal_mark(field: Field, column: Tally, table: Tally, notes: list[str]) -> str:
    points, commas = column.of(Kind.UNSURE_POINT), column.of(Kind.UNSURE_COMMA)
    if field.type == "integer" and (points or commas):  # the mark that it shows groups thousands
        return field.decimal_mark or ("," if points > commas else ".")
    mark = field.decimal_mark or column.decimal_mark or table.decimal_mark
    if (points or commas) and not mark:
        notes.append(
            "Numbers like 1,234 or 1.234 were read with a decimal point. If the mark is a comma, "
            'declare "decimalChar": "," in the schema.'
        )
    return mark or "."


def _has_fractions(column: Tally, sigma: float) -> bool:
    """Whether the kinds show decimals, so few that the count of places may have missed them."""
    return 0 < column.of(Kind.POINT, Kind.COMMA) < 6 * sigma


def _usual_layout(counts: Mapping[str, int]) -> str:
    """The commonest layout. In an unpadded column, 11/12/2024 only looks padded beside 1/2/2024."""
    commonest = max(counts, key=counts.__getitem__)
    alike = [
        layout
        for layout, count in counts.items()
        if layout.replace("%-", "%") == commonest.replace("%-", "%")
        and count > 0.1 * counts[commonest]
    ]
    return max(alike, key=lambda layout: layout.count("%-"))


def _time_type(pattern: str) -> ValueType:
    if re.search("day|%M[.,]", pattern):
        return "duration"
    if "%M" not in pattern:
        return "date"
    return "datetime" if "%y" in pattern.lower() else "time"


def _zone(written: str) -> str | None:
    if offset := re.fullmatch(r"([+-](?:[01]\d|2[0-3])):?([0-5]\d)?", written):
        zone = f"{offset[1]}:{offset[2] or '00'}"
        return "UTC" if zone[1:] == "00:00" else zone
    if written in ("", "UTC"):
        return written or None
    return written if written in zoneinfo.available_timezones() else "UTC"
