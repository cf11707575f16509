"""Partitions that sort cells by how they are written, for what a schema leaves out."""

from dataclasses import dataclass
from enum import IntEnum, auto

import numpy as np
import pyarrow.compute as pc

from dpsynth.arrays import Ints
from dpsynth.private import numbers, times
from dpsynth.private.cells import as_bools
from dpsynth.private.columns import Columns, Quantity
from dpsynth.tables.notation import SECONDS_PER_DAY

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
    MISSING = 0
    TEXT = auto()
    CODE = auto()  # 007, or more digits than a float holds
    WHOLE = auto()
    POINT = auto()  # 12.5 or 1,234,567
    COMMA = auto()  # 12,5 or 1.234.567
    UNSURE_POINT = auto()  # 1.234
    UNSURE_COMMA = auto()  # 1,234
    TIME = auto()
    DAY_FIRST = auto()  # 31/01/2024
    MONTH_FIRST = auto()  # 01/31/2024


@dataclass(frozen=True)
class Kinds:
    column: str
    size = len(Kind)

    def assign(self, columns: Columns) -> Ints:
        cells = columns[self.column]
        point, comma = numbers.fitting_marks(cells)
        zero_led = cells.shaped("99+") & as_bools(pc.starts_with(cells.figures, "0"))
        tests = {
            Kind.MISSING: cells.missing,
            Kind.CODE: zero_led | cells.shaped("9{16,}"),
            Kind.WHOLE: cells.shaped(numbers.dressed(numbers.WHOLE)),
            Kind.UNSURE_POINT: point & comma & cells.shaped(r".*\..*"),
            Kind.UNSURE_COMMA: point & comma,
            Kind.POINT: point,
            Kind.COMMA: comma,
        }
        kinds = np.select(list(tests.values()), list(tests), Kind.TEXT)
        for group in times.stamps(cells):
            kinds[group.positions] = np.select(
                [group.number("first") > 12, group.number("second") > 12],
                [Kind.DAY_FIRST, Kind.MONTH_FIRST],
                Kind.TIME,
            )
        return kinds[cells.index]


@dataclass(frozen=True)
class Places:
    """One cell for each count of written decimal places up to the most, then one for the rest."""

    column: str
    decimal_mark: str
    size = MAX_FIXED_PLACES + 2

    def assign(self, columns: Columns) -> Ints:
        cells = columns[self.column]
        counts = range(1, MAX_FIXED_PLACES + 1)
        tests = [cells.shaped(f".*[{self.decimal_mark}]9{{{count}}}[^9eE]*") for count in counts]
        whole = cells.shaped(f"[^{self.decimal_mark}]*9[^{self.decimal_mark}]*")
        places = np.select([cells.missing, whole, *tests], [-1, 0, *counts], -1)
        return (places % self.size)[cells.index]


@dataclass(frozen=True)
class Steps:
    """One cell for each step, holding the values that it is the largest to divide.

    The last cell holds what says nothing of the step: missing values and zeros.
    """

    quantity: Quantity
    steps: tuple[float, ...]

    @property
    def size(self) -> int:
        return len(self.steps) + 1

    def assign(self, columns: Columns) -> Ints:
        values, index = columns.values(self.quantity)
        telling = np.abs(values) >= self.steps[0]
        cells = np.full(len(values), len(self.steps))
        if self.steps == NUMBER_STEPS:
            power, five = numbers.last_digits(values[telling])
            cells[telling] = (2 * (power - _LEAST_POWER) + five).clip(0, len(self.steps) - 1)
        else:
            ticks = np.rint(values[telling] / self.steps[0]).astype(np.int64)
            cells[telling] = sum(
                ticks % round(step / self.steps[0]) == 0 for step in self.steps[1:]
            )
        return cells[index]


@dataclass(frozen=True)
class HeldAsText:
    """Missing, held as a typed value, held as text. A frame's dtypes are private too."""

    column: str
    size = 3

    def assign(self, columns: Columns) -> Ints:
        cells = columns[self.column]
        return np.where(cells.missing[cells.index], 0, 2 - cells.typed)
