"""Reads each cell as a date, a time or a duration, however it is spelled."""

import datetime as dt
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.arrays import Floats, Ints
from dpsynth.private.cells import Cells, as_bools
from dpsynth.schema.notation import (
    HOURS_AHEAD,
    SECONDS_PER_DAY,
    ZONE_NAME,
    Notation,
    TimeFormat,
    time_format,
)

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for length in (3, 4, None)
}
_MONTH = f"(?P<B>(?i:{'|'.join(_MONTHS)}))"
# The patterns match shapes, in which every digit is a 9. `first` and `second` are the day and
# the month, in an order that the shape does not tell.
_DATES = (
    r"(?P<Y>9999)[-/.](?P<m>99?)[-/.](?P<d>99?)",
    r"(?P<first>99?)[-/.](?P<second>99?)[-/.](?P<Y>9999|99)",
    rf"(?P<d>99?)\.?[- ]?{_MONTH}[.,]?[- ]?(?P<Y>9999|99)",
    rf"{_MONTH}\.? (?P<d>99?),? (?P<Y>9999)",
)
_CLOCK = (
    r"(?P<H>99?):(?P<M>99)(?::(?P<S>99)(?:[.,](?P<f>9{1,9}))?)?(?: ?(?P<p>[AaPp][Mm]))?"
    r"(?: ?(?:(?P<utc>Z|UTC)|(?P<z>(?P<zH>[+-]99)(?::?(?P<zM>99))?)))?"
    r"(?P<zone>\[[A-Za-z9/_+-]{1,60}\])?"
)
# A duration, or a time of day with nothing to mark it as one.
_BARE = (
    r"(?P<bare>(?:(?P<days>-?9{1,6}) days?,? (?P<plus>\+)?|(?P<sign>-))?"
    r"(?P<H>9{1,9}):(?P<M>99)(?::(?P<S>99))?(?:[.,](?P<f>9{1,9}))?)"
)
_GRAMMARS = [
    *(rf"{date}(?:(?:T|,? ){_CLOCK})?" for date in _DATES),
    *(r"(?P<Y>9999)[-/](?P<m>99)", r"(?P<m>99?)[-/](?P<Y>9999)", rf"{_MONTH}\.?[- ](?P<Y>9999)"),
    r"(?P<Y>9999)(?P<m>99)(?P<d>99)T(?P<H>99)(?P<M>99)(?P<S>99)(?P<utc>Z)?",
    *(_BARE, _CLOCK),
]
_LAST_YEAR_AFTER_2000 = 68  # as POSIX reads two-digit years


@dataclass(frozen=True)
class Stamps:
    """Texts of one shape, which therefore hold each field at the same place."""

    positions: Ints
    texts: pa.StringArray
    fields: re.Match[str]

    def has(self, field: str) -> bool:
        return self.fields.groupdict().get(field) is not None

    @property
    def is_month(self) -> bool:
        return self.has("Y") and not (self.has("d") or self.has("first"))

    def text(self, field: str) -> pa.StringArray:
        return pc.binary_slice(self.texts.view(pa.binary()), *self.fields.span(field)).view(
            pa.string()
        )

    def number(self, field: str) -> Ints:
        if not self.has(field):
            return np.zeros(len(self.positions), dtype=np.int64)
        return np.asarray(pc.ascii_ltrim(self.text(field), "+-").cast(pa.int64()))


def stamps(cells: Cells) -> Iterator[Stamps]:
    shapes, shape_of_text = cells.shapes
    taken = np.zeros(len(shapes), dtype=bool)
    for grammar in _GRAMMARS:
        fitting = as_bools(pc.match_substring_regex(shapes, f"^{grammar}$")) & ~taken
        taken |= fitting
        positions = np.flatnonzero(fitting[shape_of_text] & ~cells.missing)
        positions = positions[np.argsort(shape_of_text[positions], kind="stable")]
        starts = np.flatnonzero(np.diff(shape_of_text[positions], prepend=-1))
        for group in np.split(positions, starts)[1:]:
            shape = shapes[shape_of_text[group[0]]].as_py()
            if shape.isascii() and (fields := re.fullmatch(grammar, shape)):
                yield Stamps(group, cells.figures.take(group), fields)


def read_times(cells: Cells, notation: Notation) -> Floats:
    """Each text's seconds, or NaN: by the pattern if the text fits it, and else by its shape."""
    seconds, unread = np.full(len(cells.texts), np.nan), ~cells.missing
    if notation.type == "duration":
        for group in stamps(cells):
            seconds[group.positions] = duration(group)
        return seconds
    form = time_format(notation.pattern or "")
    first, second = ("%d", "%m") if notation.day_first else ("%m", "%d")
    for group in stamps(cells):
        seconds[group.positions] = days(group, notation.day_first) * SECONDS_PER_DAY + clock(group)
        # A shape that spells the pattern has just been read by it, and far more quickly.
        layout = re.sub("%-?1(?!f)", first, re.sub("%-?2(?!f)", second, pattern_of(group)))
        unread[group.positions] = re.sub("%[-:1-9]", "%", layout) != form.plain
    if notation.pattern:
        texts, is_date = cells.figures.filter(unread).tolist(), notation.type == "date"
        exact = np.fromiter((_by_pattern(text, form, is_date) for text in texts), float)
        seconds[unread] = np.where(np.isnan(exact), seconds[unread], exact)
    return seconds


def _by_pattern(text: str, form: TimeFormat, is_date: bool) -> float:
    """The seconds since 1970 of a text that fits the pattern, and otherwise NaN."""
    hours = 0.0
    if "%Z" in form.plain:
        if not (name := ZONE_NAME.search(text)):
            return np.nan
        text, hours = ZONE_NAME.sub("UTC", text, count=1), HOURS_AHEAD[name[0]]
    try:
        if form.plain == "%s":
            moment = dt.datetime(1970, 1, 1) + dt.timedelta(seconds=float(text))
        else:
            moment = dt.datetime.strptime(form.excess.sub("", text) + form.suffix, form.pattern)
    except (ValueError, OverflowError, re.error):
        return np.nan
    zone = moment.tzinfo or dt.timezone(dt.timedelta(hours=hours))
    # An offset must not move a date to the day before.
    return moment.replace(tzinfo=dt.UTC if is_date else zone).timestamp()


def days(group: Stamps, day_first: bool) -> Floats:
    """Days since 1970, or NaN for what is no date."""
    if not group.has("Y"):
        return np.zeros(len(group.positions))
    year, month, day = group.number("Y"), group.number("m"), group.number("d")
    if group.is_month:  # codes such as 4711-05 have the same shape
        year, day = year * ((year >= 1800) & (year < 2200)), day + 1
    if len(group.fields["Y"]) == 2:
        year = year + np.where(year <= _LAST_YEAR_AFTER_2000, 2000, 1900)
    if group.has("B"):
        month = month + _MONTHS[group.fields["B"].lower()]
    if group.has("first"):
        first, second = group.number("first"), group.number("second")
        first_is_day = (first > 12) | (day_first & (second <= 12))
        day, month = np.where(first_is_day, [first, second], [second, first])
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    real = (year > 0) & (month >= 1) & (month <= 12) & (dates.astype("datetime64[M]") == months)
    return np.where(real, dates.astype(np.int64), np.nan)


def clock(group: Stamps) -> Floats:
    """Seconds past midnight in UTC, or NaN for what is no time of day."""
    hour, minute, second = group.number("H"), group.number("M"), group.number("S")
    real = (hour <= 24) & (minute < 60) & (second <= 60)
    if group.has("p"):
        hour = hour % 12 + 12 * (group.fields["p"].upper() == "PM")
    seconds = (hour * 3600 + minute * 60 + second).astype(np.float64)
    seconds += _fraction(group)
    if group.has("bare"):
        marked = group.has("days") or group.has("sign") or (group.has("f") and not group.has("S"))
        real &= (seconds <= SECONDS_PER_DAY) & (not marked)
    if group.has("z"):
        offset = group.number("zH") * 3600 + group.number("zM") * 60
        seconds += offset if group.fields["z"].startswith("-") else -offset
    return np.where(real, seconds, np.nan)


def duration(group: Stamps) -> Floats:
    """Seconds, or NaN for what is no duration. Two parts are minutes and seconds."""
    first, second, third = group.number("H"), group.number("M"), group.number("S")
    if not group.has("bare"):
        return np.full(len(first), np.nan)
    seconds = (first * 60 + second) * (60 if group.has("S") else 1) + third + _fraction(group)
    whole = group.number("days") * (-1 if group.fields["bare"].startswith("-") else 1)
    seconds = whole * SECONDS_PER_DAY + (-seconds if group.has("sign") else seconds)
    return np.where((second < 60) & (third < 60), seconds, np.nan)


def _fraction(group: Stamps) -> Floats:
    return group.number("f") / 10.0 ** len(group.fields.groupdict().get("f") or "")


def pattern_of(group: Stamps) -> str:
    """The strftime pattern of a shape, with `%1` and `%2` for a day and month in unknown order."""
    found = {name: text for name, text in group.fields.groupdict().items() if text}
    unpadded = any(len(found.get(name, "99")) == 1 for name in ("d", "m", "first", "second"))
    flag = "%-" if unpadded else "%"
    hour = ("%-" if found.get("H") == "9" else "%") + ("I" if "p" in found else "H")
    places = len(found.get("f", ""))
    directives = {
        "Y": "%y" if found.get("Y") == "99" else "%Y",
        "B": "%b" if len(found.get("B", "")) == 3 else "%B",
        **{"m": f"{flag}m", "d": f"{flag}d", "first": f"{flag}1", "second": f"{flag}2"},
        **{
            "H": hour,
            "M": "%M",
            "S": "%S",
            "p": "%p",
            "zone": "",
            "days": "%-d",
            "plus": "",
            "sign": "",
        },
        "f": "%f" if places > 3 else f"%{places if 'bare' in found else 3}f",
        "z": "%:z" if ":" in found.get("z", "") else "%z",
    }
    pattern = group.fields.string
    for name in sorted(found.keys() & directives, key=group.fields.start, reverse=True):
        start, end = group.fields.span(name)
        pattern = pattern[:start] + directives[name] + pattern[end:]
    return pattern
