"""How a column's values are typed and spelled."""

import datetime
import datetime as dt
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
import pyarrow as pa

from dpsynth.arrays import Floats

ValueType = Literal[
    "string", "boolean", "integer", "number", "date", "datetime", "time", "duration"
]
NUMBER_TYPES = ("integer", "number")
TIME_TYPES = ("date", "datetime", "time", "duration")
SECONDS_PER_DAY = 86_400
LARGEST_INTEGER = 2**61
LARGEST_NUMBER = 1e30
_LONGEST_DURATION = 9e9  # seconds: what 64 bits of nanoseconds hold
USUAL_TRUTHS = (
    *(("false", "true"), ("False", "True"), ("FALSE", "TRUE"), ("0", "1"), ("F", "T"), ("f", "t")),
    *(("no", "yes"), ("No", "Yes"), ("NO", "YES"), ("N", "Y"), ("n", "y")),
)
YEAR_1, YEAR_10_000 = -62_135_596_800, 253_402_300_800


@dataclass(frozen=True)
class Notation:
    """What is needed to read a column's cells, and to write new ones that look the same.

    Dates and times are read as seconds since 1970, in UTC when they carry an offset. Durations
    are read as seconds, and one of two parts (`12:34`) as minutes and seconds.
    """

    type: ValueType = "string"
    decimal_mark: str = "."
    """Settles `1,234` and `1.234`. Every other number speaks for itself."""
    places: int | None = None
    grid: float | None = None
    """What all values but the spikes are multiples of, where a spike such as -1 is not."""
    serials: tuple[int, int] = (1, LARGEST_INTEGER)
    """The first and last number that an artificial identifier may take."""
    pattern: str | None = None
    """A strftime pattern. Its order of day and month settles `01/02/2024`."""
    zone: str | None = None
    truth: tuple[str, str] = ("false", "true")
    held_as_text: bool = False
    """The source could have typed these values, and kept them as text."""
    stored: str | None = None
    """The name of the Arrow type in which a Parquet file stored them."""

    @property
    def day_first(self) -> bool:
        return (self.pattern or "").startswith(("%d", "%-d"))

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest value that the type can hold."""
        margin = SECONDS_PER_DAY if self.zone else 0  # local time must stay in the calendar too
        return {
            "integer": (-LARGEST_INTEGER, LARGEST_INTEGER),
            "date": (YEAR_1, YEAR_10_000 - SECONDS_PER_DAY),
            "datetime": (YEAR_1 + margin, YEAR_10_000 - margin - 1),
            "time": (0, SECONDS_PER_DAY - 1e-6),
            "duration": (-_LONGEST_DURATION, _LONGEST_DURATION),
        }.get(self.type, (-LARGEST_NUMBER, LARGEST_NUMBER))

    def within(self, low: float | None, high: float | None) -> tuple[float, float]:
        """These bounds, with the type's own limits for any that is left open."""
        least, most = self.limits
        return least if low is None else low, most if high is None else high

    def read(self, text: str) -> float | None:
        """The number for a value that the user wrote in a schema or a condition, if it has one."""
        if self.type == "boolean":
            pairs = (*USUAL_TRUTHS, self.truth)
            truths = {word.lower(): float(at) for pair in pairs for at, word in enumerate(pair)}
            return truths.get(text.lower())
        with suppress(ValueError, OverflowError):
            number = self._seconds(text) if self.type in TIME_TYPES else float(text)
            return number if math.isfinite(number) else None
        return None

    def by_pattern(self, text: str) -> float:
        """The seconds since 1970 of a text that fits the pattern, and otherwise NaN."""
        if not (self.pattern and (moment := strptime(text, self.pattern))):
            return math.nan
        # An offset must not move a date to the day before.
        return (moment.replace(tzinfo=datetime.UTC) if self.type == "date" else moment).timestamp()

    def _seconds(self, text: str) -> float:
        if self.type == "duration":
            return _duration(text)
        if math.isnan(seconds := self.by_pattern(text)):
            moment = datetime.datetime.fromisoformat("1970-01-01T" * (self.type == "time") + text)
            seconds = moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()
        return seconds % SECONDS_PER_DAY if self.type == "time" else seconds

    def arrow_field(self, name: str) -> pa.Field:
        """The column's Arrow type, with its spelling as the metadata that the writers read."""
        arrow_type = {
            "string": pa.string(),
            "boolean": pa.bool_(),
            "integer": pa.int64(),
            "number": pa.float64(),
            "date": pa.date32(),
            "datetime": pa.timestamp("us", self.zone),
            "time": pa.time64("us"),
            "duration": pa.duration("us"),
        }[self.type]
        spelling: dict[str, object] = {"places": self.places, "format": self.pattern}
        if self.type == "boolean":
            spelling["false"], spelling["true"] = self.truth
        metadata = {key: str(value) for key, value in spelling.items() if value is not None}
        return pa.field(name, arrow_type, metadata=metadata)

    def array(self, values: Floats) -> pa.Array:
        """Numbers, NaN for missing, as an Arrow array of this type."""
        missing = np.isnan(values)
        arrow_type = self.arrow_field("").type
        if self.type == "number":
            return pa.array(values, mask=missing)
        scale = {**dict.fromkeys(TIME_TYPES, 1e6), "date": 1 / SECONDS_PER_DAY}.get(self.type, 1)
        whole = np.rint(np.where(missing, 0, values) * scale).clip(-(2.0**62), 2.0**62)
        integers = whole.astype(np.int32 if self.type == "date" else np.int64)
        return pa.array(integers, mask=missing).cast(arrow_type)


def _duration(text: str) -> float:
    parts = re.fullmatch(r"(?:(-?\d+) days?,? \+?)?(-?)(?:(\d+):)?(\d+):([\d.]+)", text)
    if not parts:
        return math.nan
    days, hours, minutes, seconds = (float(part or 0) for part in parts.group(1, 3, 4, 5))
    clock = hours * 3600 + minutes * 60 + seconds
    return days * SECONDS_PER_DAY + (-clock if parts[2] else clock)


_DIRECTIVE = re.compile(r"%(?:[1-9]f|:z|-?.|$)")
_KNOWN = re.compile(r"%(?:[YyGbBaAuwpzZekl%]|-?[mdjUWVHIMS]|[1-9]?f|:z)")
_SHORTHANDS = {
    "%c": "%a %b %e %H:%M:%S %Y",
    "%x": "%m/%d/%y",
    "%X": "%H:%M:%S",
    "%D": "%m/%d/%y",
    "%F": "%Y-%m-%d",
    "%T": "%H:%M:%S",
    "%R": "%H:%M",
    "%r": "%I:%M:%S %p",
    "%h": "%b",
}
SPACE_PADDED = {"%e": "%d", "%k": "%H", "%l": "%I"}
# RFC 5322's names, and the common ones that stand for a single offset. BST is British.
_HOURS_AHEAD = {
    **{"UTC": 0, "UT": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2},
    **{"EET": 2, "EEST": 3, "MSK": 3, "SAST": 2, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9},
    **{"AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"AKST": -9, "AKDT": -8, "HST": -10},
}
_ZONE_NAME = re.compile(rf"(?<![A-Z])(?:{'|'.join(_HOURS_AHEAD)})(?![A-Z])")
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


def spelled_out(pattern: str) -> str | None:
    """`pattern` with its shorthands (`%c`, `%T`) expanded, or None if it cannot be read by."""
    pattern = _DIRECTIVE.sub(lambda found: _SHORTHANDS.get(found[0], found[0]), pattern)
    directives = _DIRECTIVE.findall(pattern)
    if pattern == "%s":
        return pattern
    if not (directives and all(map(_KNOWN.fullmatch, directives)) and pattern.isprintable()):
        return None
    example = dt.datetime(2024, 11, 25, 13, tzinfo=dt.UTC).strftime(plain(pattern))
    return pattern if strptime(example, pattern) else None


def plain(pattern: str) -> str:
    """`pattern` without the modifiers of padding and width, which matter only in writing."""
    return _DIRECTIVE.sub(lambda found: SPACE_PADDED.get(found[0], f"%{found[0][-1]}"), pattern)


def strptime(text: str, pattern: str) -> dt.datetime | None:
    """The moment that `text` spells, or None if it does not fit. With no offset it is in UTC."""
    hours = 0.0
    if "%Z" in pattern:
        if not (name := _ZONE_NAME.search(text)):
            return None
        text, hours = text[: name.start()] + "UTC" + text[name.end() :], _HOURS_AHEAD[name[0]]
    pattern, defaults = _completed(pattern)
    if ".%f" in pattern:
        text = re.sub(r"(?<=\.\d{6})\d+", "", text)  # Python stops at microseconds
    try:
        if pattern.startswith("%s"):
            return _EPOCH + dt.timedelta(seconds=float(text))
        moment = dt.datetime.strptime(text + defaults, pattern)
    except (ValueError, OverflowError, re.error):
        return None
    return moment.replace(tzinfo=moment.tzinfo or dt.timezone(dt.timedelta(hours=hours)))


@lru_cache
def _completed(pattern: str) -> tuple[str, str]:
    """A pattern that settles a day, and the text to append for the directives that it gained.

    Python would ignore a week that has no weekday, and refuse 29 February with no year.
    """
    pattern, defaults = plain(pattern).strip(), ""
    letters = {directive[-1] for directive in _DIRECTIVE.findall(pattern)}
    if letters & set("UWV") and not letters & set("aAuwdj"):
        pattern, defaults = f"{pattern}|%w", "|0" if "U" in letters else "|1"
    if not letters & set("YyG"):
        pattern, defaults = f"{pattern}|%Y", f"{defaults}|1972"
    return pattern, defaults
