"""The strptime patterns that a schema may declare, and how one text is read by one.

Python's `strptime` does the reading. This adds the directives of C's that it lacks, and makes its
result independent of the machine's time zone.
"""

import datetime as dt
import re
from functools import lru_cache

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
