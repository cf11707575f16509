"""Measures how a column is spelled, as far as the schema leaves that open.

First its cells are counted by kind: number, time or text. Then come decimal places or date
layouts. `table` is the counts of all columns together: a file has one decimal mark, and one order
of day and month.
"""

import datetime as dt
import math
import re
import zoneinfo
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from dpsynth.arrays import Floats
from dpsynth.encoding.noisy_counts import (
    Z_CLEAR,
    ColumnBudget,
    outlier_tolerance,
    significant,
    significant_spellings,
)
from dpsynth.private.expressions import Quantity, Ranges
from dpsynth.private.spellings import (
    MAX_FIXED_PLACES,
    MAY_HAVE_AFFIXES,
    Kind,
    Kinds,
    NumberLayouts,
    Places,
    TimeLayouts,
)
from dpsynth.schema.fields import Field
from dpsynth.schema.names import names_a_birth
from dpsynth.schema.notation import CENTURY, YEAR_2069, Notation, ValueType
from dpsynth.schema.numerals import Affixes

_COMPACT_PATTERNS = {
    Kind.COMPACT_MONTH: "%Y%m",
    Kind.COMPACT_DAY: "%Y%m%d",
    Kind.COMPACT_MINUTE: "%Y%m%d%H%M",
    Kind.COMPACT_SECOND: "%Y%m%d%H%M%S",
}
_COMPACT_SHARE = 0.75
"""By chance, at most 12 in 100 numbers in a row spell a month, and 4 in 100 a day."""


@dataclass(frozen=True, eq=False)
class KindCounts:
    """How many cells are of each `Kind`, with zero for a count that noise could have made."""

    counts: Floats
    sigma: float = 0.0
    affixed: float = 0.0
    """The numbers that have a currency, a per cent sign, brackets or grouped digits."""
    faint_texts: float = 0.0
    """The cells that seem to be text, even if they are too few to change the column's type."""

    @classmethod
    def from_cells(cls, cells: Floats, sigma: float = 0.0) -> "KindCounts":
        """From a count for each cell of `Kinds`."""
        counts, affixed = np.split(cells.astype(np.float64), [len(Kind)])
        counts[MAY_HAVE_AFFIXES] += affixed
        return cls(counts, sigma, float(affixed.sum()))

    @classmethod
    def pooled(cls, columns: Iterable["KindCounts"]) -> "KindCounts":
        """The sum of several columns' counts."""
        return cls(np.sum([column.counts for column in columns], axis=0))

    def of(self, *kinds: Kind) -> float:
        """The cells that are of any of these kinds."""
        return float(self.counts[list(kinds)].sum())

    @property
    def digits(self) -> float:
        """The cells that are digits alone."""
        return self.of(Kind.CODE, Kind.LONG, Kind.WHOLE, *_COMPACT_PATTERNS)

    @property
    def numbers(self) -> float:
        """The cells that are numbers of any spelling."""
        return self.digits + self.of(Kind.POINT, Kind.COMMA, Kind.UNSURE_POINT, Kind.UNSURE_COMMA)

    @property
    def other_numbers(self) -> float:
        """The numbers that cannot be read as dates."""
        return self.numbers - self.of(*_COMPACT_PATTERNS)

    @property
    def fractions(self) -> float:
        """The numbers that are written with a decimal mark, or what may be one."""
        return self.numbers - self.digits

    @property
    def times(self) -> float:
        """The cells that are dates, times or durations."""
        return self.of(Kind.TIME, Kind.DAY_FIRST, Kind.MONTH_FIRST, Kind.DURATION)

    @property
    def texts(self) -> float:
        """The cells that are neither numbers nor times."""
        return self.of(Kind.TEXT)

    @property
    def spells_codes(self) -> bool:
        """Whether its digits are written as no amount would be: `007`, or a card's sixteen."""
        return self.of(Kind.CODE) > 0.02 * self.numbers or self.of(Kind.LONG) > 0.9 * self.numbers

    @property
    def compact_dates(self) -> Notation | None:
        """The notation of digits such as `20240131`, if too many are dates for it to be chance."""
        kind = max(_COMPACT_PATTERNS, key=self.of)
        if (
            self.of(kind) <= _COMPACT_SHARE * (self.numbers + self.times)
            or self.of(kind) < self.texts
        ):
            return None
        return Notation(_time_type(_COMPACT_PATTERNS[kind]), pattern=_COMPACT_PATTERNS[kind])

    @property
    def decimal_mark(self) -> str | None:
        """The mark that unambiguous cells show, if any do."""
        return self._likelier({Kind.POINT: ".", Kind.COMMA: ","})

    @property
    def date_order(self) -> str | None:
        """`dm` or `md`, if any date shows whether its day or its month comes first."""
        return self._likelier({Kind.DAY_FIRST: "dm", Kind.MONTH_FIRST: "md"})

    def _likelier(self, answers: dict[Kind, str]) -> str | None:
        return answers[max(answers, key=self.of)] if self.of(*answers) else None


def count_kinds(field: Field, budget: ColumnBudget) -> KindCounts:
    """Count a column's cells by kind. All zeros, at no cost, if its declaration is enough."""
    ungrouped = len(field.bounds) == 2 and max(map(abs, field.bounds)) < 1000
    settled = field.labels or field.pattern or field.type in ("string", "boolean")
    if settled or (field.type == "integer" and ungrouped):
        return KindCounts(np.zeros(len(Kind)))
    kinds = Kinds(field.name)
    noisy = budget.count(kinds, budget.price(1 / 150, 0.03 if field.type else 0.2))
    counts = significant_spellings(noisy)
    counts[Kind.MISSING] = significant(noisy)[Kind.MISSING]
    if not (field.type or np.delete(counts, Kind.MISSING).any()):
        # A sparse column's few cells need a closer look. Any type is better than none.
        noisy = budget.count(kinds, 0.4 * budget.left)
        closer = significant(noisy, false_alarms=0.02)
        closer[Kind.MISSING] = counts[Kind.MISSING]
        counts = closer
    texts = float(noisy.values[Kind.TEXT])
    is_clear = texts > outlier_tolerance(budget.rows) + Z_CLEAR * noisy.sigma
    faint_texts = max(texts * is_clear, counts[Kind.TEXT])
    return replace(KindCounts.from_cells(counts, noisy.sigma), faint_texts=faint_texts)


def number_notation(
    field: Field, column: KindCounts, table: KindCounts, budget: ColumnBudget, notes: list[str]
) -> Notation:
    """A numeric column's type, marks, places and affixes. Assumptions are added to `notes`."""
    mark = _decimal_mark(field, column, table, notes)
    notation = _bare_notation(field, column, mark, budget)
    grouped = column.of(Kind.UNSURE_COMMA if mark == "." else Kind.UNSURE_POINT)
    if column.affixed or grouped or field.group_mark or not field.bare_number:
        return _with_affixes(notation, field, budget)
    return notation


def _with_affixes(notation: Notation, field: Field, budget: ColumnBudget) -> Notation:
    layouts = NumberLayouts(field.name, notation.decimal_mark)
    sides, groups = Counter[tuple[str, str]](), Counter[str]()
    for layout, rows in budget.keys(layouts, budget.price(1 / 300, most=0.25)).counts.items():
        if len(parts := str(layout).split("0", 2)) == 3:
            sides[parts[0], parts[2]] += rows
            groups[parts[1]] += rows
    affixes = tuple(Affixes(*pair, rows) for pair, rows in sides.most_common())
    is_mixed = len({each.unit for each in affixes} - {""}) > 1
    if sides.keys() <= {("", ""), ("-", "")} or (is_mixed and not field.bare_number):
        affixes = ()
    return replace(
        notation,
        affixes=affixes,
        group_mark=next((mark for mark, _ in groups.most_common() if mark), ""),
        # As typed numbers, amounts in several currencies would lose what they are amounts of.
        held_as_text=bool(affixes and is_mixed and not field.type),
    )


def _bare_notation(field: Field, column: KindCounts, mark: str, budget: ColumnBudget) -> Notation:
    if field.type == "integer":
        return Notation("integer", mark)
    noisy = budget.count(Places(field.name, mark), budget.price(1 / 100, most=0.05))
    written = np.flatnonzero(significant_spellings(noisy)[:-1]).tolist()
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
    field: Field,
    column: KindCounts,
    table: KindCounts,
    budget: ColumnBudget,
    notes: list[str],
    today: dt.date,
) -> Notation:
    """A column of times' type, pattern, zone and century. Assumptions are added to `notes`."""
    notation = _time_layout(field, column, table, budget, notes)
    if "%y" in (notation.pattern or "") and notation.type in ("date", "datetime"):
        return replace(notation, latest=_latest(field, notation, budget, today))
    if notation.type == "yearmonth" and not column.compact_dates:  # no format has such a type
        return replace(notation, held_as_text=True)
    return notation


def _latest(field: Field, notation: Notation, budget: ColumnBudget, day: dt.date) -> float | None:
    """The end of the century that two-digit years lie in, unless 1969 to 2068 will do.

    It is today if years from far ahead occur, unless they continue the present and soon end, as
    the ends of loans do.
    """
    today = dt.datetime.combine(day, dt.time(23, 59, 59), dt.UTC).timestamp()
    if field.minimum is not None and field.minimum + CENTURY >= YEAR_2069:
        return None
    if field.maximum is not None or names_a_birth(field.name):
        return max(today, field.maximum or today)
    quantity = Quantity(field.name, replace(notation, latest=today - 0.05 * CENTURY))
    # A century back: the present and near future, the years further ahead, and those beyond.
    cuts = today + CENTURY * (np.array([0.15, 0.35, 0.45]) - 1)
    noisy = budget.count(Ranges(quantity, cuts), budget.price(1 / 300, most=0.08))
    _, near, ahead, beyond, _ = significant(noisy)
    return today if beyond or (ahead and not near) else None


def _time_layout(
    field: Field, column: KindCounts, table: KindCounts, budget: ColumnBudget, notes: list[str]
) -> Notation:
    if field.pattern and field.type:
        zoned = field.type == "datetime" and re.search("%:?z|%Z|Z$", field.pattern)
        return Notation(field.type, pattern=field.pattern, zone="UTC" if zoned else None)
    if (compact := column.compact_dates) and field.type in (None, "integer", compact.type):
        return replace(compact, stored="int64" if field.type == "integer" else None)
    layouts = budget.keys(TimeLayouts(field.name), budget.price(1 / 100, most=0.3)).counts
    order = column.date_order or table.date_order
    if not layouts:
        if field.type == "duration" or (column.of(Kind.DURATION) and not field.type):
            return _duration("%H:%M:%S")
        pattern = "%d/%m/%Y" if column.date_order == "dm" and field.type in (None, "date") else None
        return Notation(field.type or "date", pattern=pattern)
    pattern, zone = _usual_layout({str(key): count for key, count in layouts.items()}).split("|")
    if _is_duration(field, pattern, column, budget):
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


def _is_duration(field: Field, pattern: str, column: KindCounts, budget: ColumnBudget) -> bool:
    """Whether cells like `12:34` are durations: they are if some show what no clock does."""
    if field.type or not re.fullmatch(r"(%-d days?,? )?%-?H:%M(:%S)?([.,]%\d?f)?", pattern):
        return field.type == "duration"
    if column.of(Kind.DURATION):
        return True
    # The long ones may be a thin tail, which the first count of kinds was too rough to show.
    noisy = budget.count(Kinds(field.name), budget.price(1 / 1000, most=0.15))
    return bool(significant(noisy, 1e-6)[Kind.DURATION])


def _duration(pattern: str) -> Notation:
    if "%S" not in pattern:
        pattern = pattern.replace("H:%M", "M:%S")
    # Only its spelling is known: `43:20` may as well be hours and minutes.
    return Notation("duration", pattern=pattern, held_as_text=True)


def _decimal_mark(field: Field, column: KindCounts, table: KindCounts, notes: list[str]) -> str:
    points, commas = column.of(Kind.UNSURE_POINT), column.of(Kind.UNSURE_COMMA)
    if field.type == "integer" and (points or commas):  # the mark that it shows groups thousands
        return field.decimal_mark or ("," if points > commas else ".")
    mark = field.decimal_mark or column.decimal_mark
    if not mark and column.affixed and column.of(Kind.WHOLE) and bool(points) != bool(commas):
        return "," if points else "."  # beside $275, the mark in $1,200 groups thousands
    mark = mark or table.decimal_mark
    if (points or commas) and not mark:
        notes.append(
            "Numbers like 1,234 or 1.234 were read with a decimal point. If the mark is a comma, "
            'declare "decimalChar": "," in the schema.'
        )
    return mark or "."


def _has_fractions(column: KindCounts, sigma: float) -> bool:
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
        return "date" if re.search("%-?d", pattern) else "yearmonth"
    return "datetime" if "%y" in pattern.lower() else "time"


def _zone(written: str) -> str | None:
    if offset := re.fullmatch(r"([+-](?:[01]\d|2[0-3])):?([0-5]\d)?", written):
        zone = f"{offset[1]}:{offset[2] or '00'}"
        return "UTC" if zone[1:] == "00:00" else zone
    if written in ("", "UTC"):
        return written or None
    return written if written in zoneinfo.available_timezones() else "UTC"
