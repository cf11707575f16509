"""How a column's values are typed and spelled, and the strptime patterns that a schema may declare.

Patterns are Python's, with the directives of C's that it lacks, and with zone names that do not
depend on the machine. Only public text is read here: `dpsynth.private` reads the real cells.
"""

import datetime as dt
import json
import math
import re
from collections.abc import Mapping, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from dpsynth.arrays import Floats
from dpsynth.schema.numerals import Affixes, read_number

ValueType = Literal[
    "string", "boolean", "integer", "number", "date", "datetime", "time", "duration", "yearmonth"
]
NUMBER_TYPES = ("integer", "number")
TIME_TYPES = ("date", "datetime", "time", "duration", "yearmonth")
SECONDS_PER_DAY = 86_400
LARGEST_INTEGER = 2**61
LARGEST_NUMBER = 1e30
_LONGEST_DURATION = 9e9  # seconds: what 64 bits of nanoseconds hold
USUAL_TRUTHS = (
    *(("false", "true"), ("False", "True"), ("FALSE", "TRUE"), ("0", "1"), ("F", "T"), ("f", "t")),
    *(("no", "yes"), ("No", "Yes"), ("NO", "YES"), ("N", "Y"), ("n", "y")),
)
YEAR_1, YEAR_10_000 = -62_135_596_800, 253_402_300_800
CENTURY, YEAR_2069 = 36_525 * SECONDS_PER_DAY, 3_124_224_000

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
HOURS_AHEAD = {
    **{"UTC": 0, "UT": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2},
    **{"EET": 2, "EEST": 3, "MSK": 3, "SAST": 2, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9},
    **{"AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"AKST": -9, "AKDT": -8, "HST": -10},
}
ZONE_NAME = re.compile(rf"(?<![A-Z])(?:{'|'.join(HOURS_AHEAD)})(?![A-Z])")
_CLOCK_UNITS = {"%S": 1, "%s": 1, "%M": 60, "%H": 3600, "%I": 3600}


@dataclass(frozen=True)
class Notation:
    """What is needed to read a column's cells, and to write new ones that look the same.

    Dates and times are read as seconds since 1970, in UTC when they carry an offset. Durations
    are read as seconds, and one of two parts (`12:34`) as minutes and seconds. A year and
    month is read as months since 1970, so that its values are evenly spaced.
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
    affixes: tuple[Affixes, ...] = ()
    """What stands around a number's digits in text, such as a currency. The commonest is first."""
    group_mark: str = ""
    """What stands between a number's thousands in text."""
    latest: float | None = None
    """The last time that a two-digit year can spell, if that is before POSIX's end of 2068."""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Notation":
        """The notation whose fields a model file holds."""
        affixes = tuple(Affixes(*each) for each in stored.get("affixes", ()))
        return cls(**{**stored, "truth": tuple(stored["truth"]), "affixes": affixes})

    @property
    def day_first(self) -> bool:
        """Whether the pattern puts the day before the month."""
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
            "yearmonth": (12 * (1 - 1970), 12 * (10_000 - 1970) - 1),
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
        is_spelled = self.affixes or self.group_mark or self.decimal_mark != "."
        return read_number(text, self.decimal_mark) if is_spelled else None

    def next_value(self, value: float, direction: int) -> float:
        """The next float up (1) or down (-1), or the next time that is written differently."""
        if self.type not in TIME_TYPES:
            return math.nextafter(value, direction * math.inf)
        if self.type == "yearmonth":
            return value + direction
        pattern = _plain(self.pattern or "%S")
        unit = next((unit for key, unit in _CLOCK_UNITS.items() if key in pattern), SECONDS_PER_DAY)
        return direction * (math.floor(direction * value / unit) + 1) * unit

    def _seconds(self, text: str) -> float:
        if self.type == "duration":
            return _duration(text)
        if not (moment := self.pattern and _declared_moment(text, self.pattern)):
            text += "-01" * (self.type == "yearmonth" and len(text) == len("2024-01"))
            moment = dt.datetime.fromisoformat("1970-01-01T" * (self.type == "time") + text)
        elif self.type == "date":  # an offset must not move a date to the day before
            moment = moment.replace(tzinfo=dt.UTC)
        if self.type == "yearmonth":
            return 12.0 * (moment.year - 1970) + moment.month - 1
        seconds = moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp()
        seconds -= CENTURY * (self.too_late[0] < seconds < self.too_late[1])
        return seconds % SECONDS_PER_DAY if self.type == "time" else seconds

    @property
    def too_late(self) -> tuple[float, float]:
        """Between these, a two-digit year as POSIX reads it is a century too late."""
        return self.latest or math.inf, YEAR_2069

    def arrow_field(self, name: str) -> pa.Field:
        """The column's Arrow type, with its spelling as the metadata that the writers read."""
        arrow_type = {
            "string": pa.string(),
            "boolean": pa.bool_(),
            "integer": pa.int64(),
            "number": pa.float64(),
            "date": pa.date32(),
            "yearmonth": pa.date32(),
            "datetime": pa.timestamp("us", self.zone),
            "time": pa.time64("us"),
            "duration": pa.duration("us"),
        }[self.type]
        spelling: dict[str, object] = {"places": self.places, "format": self.pattern}
        if self.type == "yearmonth":
            spelling["format"] = self.pattern or "%Y-%m"
        if self.type == "boolean":
            spelling["false"], spelling["true"] = self.truth
        if self.type in NUMBER_TYPES:
            spelling["decimal"] = (
                "," if self.type == "number" and self.decimal_mark == "," else None
            )
            spelling["group"] = self.group_mark or None
            spelling["affixes"] = json.dumps(self.affixes) if self.affixes else None
        metadata = {key: str(value) for key, value in spelling.items() if value is not None}
        return pa.field(name, arrow_type, metadata=metadata)

    def array(self, values: Floats) -> pa.Array:
        """Numbers, NaN for missing, as an Arrow array of this type."""
        missing = np.isnan(values)
        arrow_type = self.arrow_field("").type
        if self.type == "number":
            return pa.array(values, mask=missing)
        if self.type == "yearmonth":
            months = np.where(missing, 0, values).astype(np.int64).astype("datetime64[M]")
            return pa.array(months.astype("datetime64[D]"), arrow_type, mask=missing)
        scale = {**dict.fromkeys(TIME_TYPES, 1e6), "date": 1 / SECONDS_PER_DAY}.get(self.type, 1)
        whole = np.rint(np.where(missing, 0, values) * scale).clip(-(2.0**62), 2.0**62)
        integers = whole.astype(np.int32 if self.type == "date" else np.int64)
        return pa.array(integers, mask=missing).cast(arrow_type)


def are_comparable(types: Set[str | None]) -> bool:
    """Whether values of all these types can be put in one order."""
    families = (NUMBER_TYPES, ("date", "datetime"), ("time",), ("duration",), ("yearmonth",))
    return any(types <= set(family) for family in families)


class TimeFormat(NamedTuple):
    """A declared pattern, as the public values that Python's `strptime` needs to read by it."""

    plain: str
    """The pattern without modifiers of padding and width, which matter only in writing."""
    pattern: str
    """The same, with the directives that it lacked to settle a day."""
    suffix: str
    """The text to append for those directives."""
    excess: re.Pattern[str]
    """Matches the digits to drop from a text, since Python stops at microseconds."""


def time_format(declared: str) -> TimeFormat:
    """Prepare a strptime pattern for reading.

    Python would ignore a week that has no weekday, and refuse 29 February with no year.
    """
    pattern, suffix = _plain(declared).strip(), ""
    letters = {directive[-1] for directive in _DIRECTIVE.findall(pattern)}
    if letters & set("UWV") and not letters & set("aAuwdj"):
        pattern, suffix = f"{pattern}|%w", "|0" if "U" in letters else "|1"
    if not letters & set("YyG"):
        pattern, suffix = f"{pattern}|%Y", f"{suffix}|1972"
    excess = re.compile(r"(?<=\.\d{6})\d+" if ".%f" in pattern else "(?!)")
    return TimeFormat(_plain(declared), pattern, suffix, excess)


def checked_pattern(pattern: str) -> str | None:
    """`pattern` with its shorthands (`%c`, `%T`) expanded, or None if it cannot be read by."""
    pattern = _DIRECTIVE.sub(lambda found: _SHORTHANDS.get(found[0], found[0]), pattern)
    directives = _DIRECTIVE.findall(pattern)
    if pattern == "%s":
        return pattern
    if not (directives and all(map(_KNOWN.fullmatch, directives)) and pattern.isprintable()):
        return None
    example = dt.datetime(2024, 11, 25, 13, tzinfo=dt.UTC).strftime(_plain(pattern))
    return pattern if _declared_moment(example, pattern) else None


def _plain(pattern: str) -> str:
    return _DIRECTIVE.sub(lambda found: SPACE_PADDED.get(found[0], f"%{found[0][-1]}"), pattern)


def _declared_moment(text: str, declared: str) -> dt.datetime | None:
    """The moment that a public text spells, or None. `private.times` reads cells the same way."""
    form, hours = time_format(declared), 0.0
    if "%Z" in declared:
        if not (name := ZONE_NAME.search(text)):
            return None
        text, hours = ZONE_NAME.sub("UTC", text, count=1), HOURS_AHEAD[name[0]]
    with suppress(ValueError, OverflowError, re.error):
        if form.plain == "%s":
            return dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + dt.timedelta(seconds=float(text))
        moment = dt.datetime.strptime(form.excess.sub("", text) + form.suffix, form.pattern)
        return moment.replace(tzinfo=moment.tzinfo or dt.timezone(dt.timedelta(hours=hours)))
    return None


def _duration(text: str) -> float:
    parts = re.fullmatch(r"(?:(-?\d+) days?,? \+?)?(-?)(?:(\d+):)?(\d+):([\d.]+)", text)
    if not parts:
        return math.nan
    days, hours, minutes, seconds = (float(part or 0) for part in parts.group(1, 3, 4, 5))
    clock = hours * 3600 + minutes * 60 + seconds
    return days * SECONDS_PER_DAY + (-clock if parts[2] else clock)
