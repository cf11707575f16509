"""Expressions that sort cells by how they are written, for what a schema leaves out."""

from dataclasses import dataclass
from enum import IntEnum, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.arrays import Floats, Ints
from dpsynth.private import times
from dpsynth.private.cells import as_bools, fitting_marks, last_digits
from dpsynth.private.expressions import Column, Expression, Partition, Quantity
from dpsynth.private.rows import Rows
from dpsynth.schema.notation import LARGEST_NUMBER, SECONDS_PER_DAY, Notation
from dpsynth.schema.numerals import PLAIN_WITH_EITHER_MARK, WHOLE, dressed

MAX_FIXED_PLACES = 6
# Each step divides the next. Number steps run 1, 5, 10, 50 and so on.
_LEAST_POWER, _GREATEST_POWER = -24, 12
NUMBER_STEPS = tuple(
    float(f"{digit}e{power}")
    for power in range(_LEAST_POWER, _GREATEST_POWER + 1)
    for digit in (1, 5)
)
TIME_STEPS = (1e-6, 1e-3, 1.0, 60.0, 900.0, 3600.0, float(SECONDS_PER_DAY))


class Kind(IntEnum):
    """What a cell looks like."""

    MISSING = 0
    TEXT = auto()
    CODE = auto()  # 007
    LONG = auto()  # 16 to 19 digits, as on a card
    WHOLE = auto()
    POINT = auto()  # 12.5 or 1,234,567
    COMMA = auto()  # 12,5 or 1.234.567
    UNSURE_POINT = auto()  # 1.234
    UNSURE_COMMA = auto()  # 1,234
    TIME = auto()
    DAY_FIRST = auto()  # 31/01/2024
    MONTH_FIRST = auto()  # 01/31/2024
    DURATION = auto()  # 43:20 or -0:05:00, which no clock shows
    COMPACT_MONTH = auto()  # 202401
    COMPACT_DAY = auto()  # 20240131
    COMPACT_MINUTE = auto()  # 202401311300
    COMPACT_SECOND = auto()  # 20240131130000


MAY_HAVE_AFFIXES = range(Kind.WHOLE, Kind.UNSURE_COMMA + 1)
_COMPACT_DIGITS = dict(zip((6, 8, 12, 14), range(Kind.COMPACT_MONTH, len(Kind)), strict=True))
_COMPACT = r"^(19\d\d|20\d\d|9999)(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])([0-2]\d([0-5]\d)+)?)?$"


@dataclass(frozen=True)
class Kinds(Partition):
    """One cell for each `Kind`, then one for each kind of number that has affixes or grouping."""

    column: str
    size = len(Kind) + len(MAY_HAVE_AFFIXES)

    def evaluate(self, rows: Rows) -> Column:
        cells = rows[self.column]
        point, comma = fitting_marks(cells)
        zero_led = cells.shaped("99+") & as_bools(pc.starts_with(cells.figures, "0"))
        tests = {
            Kind.MISSING: cells.missing,
            Kind.CODE: zero_led,
            Kind.LONG: cells.shaped("9{16,19}"),
            Kind.WHOLE: cells.shaped(dressed(WHOLE)),
            Kind.UNSURE_POINT: point & comma & cells.shaped(r".*\..*"),
            Kind.UNSURE_COMMA: point & comma,
            Kind.POINT: point,
            Kind.COMMA: comma,
        }
        kinds = np.select(list(tests.values()), list(tests), Kind.TEXT)
        affixed = np.isin(kinds, MAY_HAVE_AFFIXES) & ~cells.shaped(PLAIN_WITH_EITHER_MARK)
        kinds[affixed] += len(Kind) - Kind.WHOLE
        for digits, kind in _COMPACT_DIGITS.items():
            at = np.flatnonzero(cells.shaped("9" * digits) & ~cells.missing)
            kinds[at[as_bools(pc.match_substring_regex(cells.figures.take(at), _COMPACT))]] = kind
        for group in times.stamps(cells):
            no_clock = np.isnan(times.days(group, True) if group.is_month else times.clock(group))
            tests = {
                Kind.DAY_FIRST: group.number("first") > 12,
                Kind.MONTH_FIRST: group.number("second") > 12,
                Kind.DURATION: no_clock & ~np.isnan(times.duration(group)),
                Kind.TEXT: no_clock,
            }
            kinds[group.positions] = np.select(list(tests.values()), list(tests), Kind.TIME)
        return Column(kinds, cells.index)


@dataclass(frozen=True)
class Places(Partition):
    """One cell for each count of written decimal places, up to the most.

    Then one for numbers with more, or with an exponent or too many digits for an integer. The
    last is for all that is not a number.
    """

    column: str
    decimal_mark: str
    size = MAX_FIXED_PLACES + 3

    def evaluate(self, rows: Rows) -> Column:
        cells, mark = rows[self.column], self.decimal_mark
        values = rows.numbers(self.column, Notation("number", mark))
        tests = {
            self.size - 1: np.isnan(values),
            self.size - 2: cells.shaped(".*(?:[9.,][eE][+-]?9|9{16}).*"),
            0: cells.shaped(f"[^{mark}]*"),
            **{n: cells.shaped(f".*[{mark}]9{{{n}}}[^9]*") for n in range(1, MAX_FIXED_PLACES + 1)},
        }
        places = np.select(list(tests.values()), list(tests), self.size - 2)
        return Column(places, cells.index)


@dataclass(frozen=True)
class Steps(Partition):
    """One cell for each step, holding the values that it is the largest to divide.

    The last cell holds what says nothing of the step: missing values, zeros and infinities.
    """

    quantity: Quantity
    steps: tuple[float, ...]

    @property
    def size(self) -> int:
        return len(self.steps) + 1

    def evaluate(self, rows: Rows) -> Column:
        values, index = self.quantity.evaluate(rows)
        return Column(self.cells_of(values), index)

    def cells_of(self, values: Floats) -> Ints:
        """The same for values that are public."""
        telling = (np.abs(values) >= self.steps[0]) & (np.abs(values) < LARGEST_NUMBER)
        cells = np.full(len(values), len(self.steps))
        if self.steps == NUMBER_STEPS:
            power, five = last_digits(values[telling])
            cells[telling] = (2 * (power - _LEAST_POWER) + five).clip(0, len(self.steps) - 1)
        else:
            # Far from 1970 a float has no room for microseconds, unless the seconds are set apart.
            fraction, whole = np.modf(values[telling])
            micros = whole.astype(np.int64) * 10**6 + np.rint(fraction * 1e6).astype(np.int64)
            cells[telling] = sum(micros % round(step * 1e6) == 0 for step in self.steps[1:])
        return cells


@dataclass(frozen=True)
class NumberLayouts(Expression):
    """A number's prefix, the mark that groups its digits and its suffix, with a 0 between each."""

    column: str
    decimal_mark: str
    is_text = True

    def evaluate(self, rows: Rows) -> Column:
        cells, mark = rows[self.column], self.decimal_mark
        digits = rf"[{mark}]?\d+(?:([^\d\pL{mark}])\d\d+)*(?:[\d.,]*\d|\.)?(?:[eE][+-]?\d+)?"
        layouts = pc.replace_substring_regex(cells.texts, rf"^(\D*?){digits}(.*)$", r"\10\20\3")
        unread = np.isnan(rows.numbers(self.column, Notation("number", mark)))
        return Column(pc.if_else(unread, None, layouts), cells.index)


@dataclass(frozen=True)
class TimeLayouts(Expression):
    """A date's or time's strftime pattern, a bar, and its zone or offset if it has one."""

    column: str
    is_text = True

    def evaluate(self, rows: Rows) -> Column:
        cells = rows[self.column]
        layouts: list[str | None] = [None]
        layout_of_text = np.zeros(len(cells.texts), dtype=np.int64)
        for group in times.stamps(cells):
            zones, zone_of_text = ["UTC" if group.has("utc") else ""], 0
            if field := next(filter(group.has, ("zone", "z")), None):
                written = group.text(field).dictionary_encode()
                zones, zone_of_text = written.dictionary.to_pylist(), written.indices.to_numpy()
            layout_of_text[group.positions] = len(layouts) + zone_of_text
            layouts += [f"{times.pattern_of(group)}|{zone.strip('[]')}" for zone in zones]
        return Column(pa.array(layouts, pa.string()), layout_of_text[cells.index])
