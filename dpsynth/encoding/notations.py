"""Pays to learn a column's type and spelling, as far as the schema leaves them open."""

import re
import zoneinfo
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from dpsynth.arrays import Floats
from dpsynth.encoding.allowance import Allowance
from dpsynth.encoding.evidence import believed
from dpsynth.private.keys import TimeLayouts
from dpsynth.private.spellings import MAX_FIXED_PLACES, Kind, Kinds, Places
from dpsynth.tables.fields import Field
from dpsynth.tables.notation import TIME_TYPES, Notation, ValueType

NUMBER_KINDS = [Kind.WHOLE, Kind.POINT, Kind.COMMA, Kind.UNSURE_POINT, Kind.UNSURE_COMMA]
TIME_KINDS = [Kind.TIME, Kind.DAY_FIRST, Kind.MONTH_FIRST]
TEXT_KINDS = [Kind.TEXT, Kind.CODE]


def count_kinds(field: Field, allowance: Allowance) -> Floats:
    """How many cells look like each `Kind`: zeros if the declaration leaves nothing to ask."""
    small = (
        max(abs(np.inf if end is None else end) for end in (field.minimum, field.maximum)) < 1000
    )
    settled = field.labels or field.pattern or field.type in ("string", "boolean")
    if settled or (field.type == "integer" and small):
        return np.zeros(len(Kind))
    most = 0.05 if field.type else 0.2
    return believed(allowance.count(Kinds(field.name), allowance.price(1 / 100, most)))


def decimal_mark(kinds: Floats) -> str | None:
    """The mark that unambiguous cells show, if any do."""
    if kinds[Kind.POINT] == kinds[Kind.COMMA]:
        return None
    return "." if kinds[Kind.POINT] > kinds[Kind.COMMA] else ","


def day_first(kinds: Floats) -> bool | None:
    if kinds[Kind.DAY_FIRST] == kinds[Kind.MONTH_FIRST]:
        return None
    return bool(kinds[Kind.DAY_FIRST] > kinds[Kind.MONTH_FIRST])


def pooled(kinds: Iterable[Floats]) -> Floats:
    return np.asarray(np.sum(list(kinds), axis=0))


def number_notation(
    field: Field, kinds: Floats, table_kinds: Floats, allowance: Allowance
) -> tuple[Notation, list[str]]:
    mark = field.decimal_mark or decimal_mark(kinds) or decimal_mark(table_kinds)
    unsure = kinds[Kind.UNSURE_POINT] + kinds[Kind.UNSURE_COMMA]
    notes = []
    if field.type == "integer" and unsure:
        mark = "," if kinds[Kind.UNSURE_POINT] > kinds[Kind.UNSURE_COMMA] else "."
    elif unsure and not mark:
        notes.append(
            "Numbers like 1,234 or 1.234 were read with a decimal point. If the mark is a comma, "
            'declare "decimalChar": "," in the schema.'
        )
    mark = mark or "."
    if field.type == "integer":
        return Notation("integer", mark), notes
    counts = believed(allowance.count(Places(field.name, mark), allowance.price(1 / 60, 0.05)))
    written = counts[: MAX_FIXED_PLACES + 1]
    fractional = kinds[[Kind.POINT, Kind.COMMA]].any() and (counts[-1] > kinds[Kind.MISSING] * 1.2)
    unsure_fractional = kinds[Kind.UNSURE_POINT if mark == "." else Kind.UNSURE_COMMA] > 0
    if field.type is None and not (written[1:].any() or fractional or unsure_fractional):
        return Notation("integer", mark), notes
    # Places are fixed only if every number is padded to them, as money is.
    fixed = np.count_nonzero(written) == 1 and written[1:].sum() > 0.95 * kinds[NUMBER_KINDS].sum()
    return Notation("number", mark, places=int(written.argmax()) if fixed else None), notes


def time_notation(
    field: Field, kinds: Floats, table_kinds: Floats, allowance: Allowance
) -> tuple[Notation, list[str]]:
    if field.pattern and field.type:
        zoned = field.type == "datetime" and field.pattern.endswith(("%z", "Z"))
        return Notation(field.type, pattern=field.pattern, zone="UTC" if zoned else None), []
    found = allowance.keys(TimeLayouts(field.name), allowance.price(1 / 60, most=0.3)).counts
    if not found:
        return Notation(field.type or "date"), []
    # A column of short and long days, such as 1/2/2024 and 11/12/2024, is not padded.
    layout = str(max(found, key=lambda layout: ("%-" in str(layout), found[layout])))
    pattern, zone = layout.split("|")
    order = next((day for day in map(day_first, (kinds, table_kinds)) if day is not None), None)
    notes = []
    if order is None and re.search("%-?1", pattern):
        order = "." in pattern[:5]
        notes.append(
            f"No date shows whether the day or the month comes first; the "
            f'{"day" if order else "month"} was taken. Declare a "format" to choose.'
        )
    first, second = "dm" if order else "md"
    pattern = re.sub(r"(%-?)2", rf"\g<1>{second}", re.sub(r"(%-?)1", rf"\g<1>{first}", pattern))
    notation = Notation(_time_type(pattern), pattern=pattern, zone=_zone(zone))
    if field.type in TIME_TYPES and field.type != notation.type:
        dated = "time" not in (field.type, notation.type)
        notation = replace(notation, type=field.type, pattern=pattern if dated else None)
    return notation, notes


def _time_type(pattern: str) -> ValueType:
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
