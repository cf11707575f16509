"""Reads each cell as a number, however it is spelled."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.private.cells import Cells, as_bools
from dpsynth.tables.notation import LARGEST_NUMBER

# The patterns match shapes, in which every digit is a 9.
_EXPONENT = r"(?:[eE][+-]?9{1,3})?"
_PLAIN = rf"[+-]?(?:9+\.?9*|\.9+){_EXPONENT}"
WHOLE = r"9+|9{1,3}(?:[ '’]999)+"
WITH_POINT = rf"(?:{WHOLE})(?:\.9*)?{_EXPONENT}|\.9+{_EXPONENT}|9{{1,3}}(?:,99)*(?:,999)+(?:\.9*)?"
WITH_COMMA = rf"(?:{WHOLE})(?:,9+)?{_EXPONENT}|9{{1,3}}(?:\.999)+(?:,9+)?"
_CURRENCY = r"[$€£¥₹]"


def dressed(digits: str) -> str:
    """Allow a sign, accountants' brackets, a currency symbol or a per cent sign around `digits`."""
    amount = rf"(?:{_CURRENCY} ?)?(?:{digits})(?: ?(?:{_CURRENCY}|%))?"
    return rf"[+-]?{amount}|{amount}-|\({amount}\)|{_CURRENCY} ?-(?:{digits})"


def fitting_marks(cells: Cells) -> tuple[Bools, Bools]:
    """Which texts are numbers if the decimal mark is a point, and which if it is a comma."""
    point, comma = cells.shaped(dressed(WITH_POINT)), cells.shaped(dressed(WITH_COMMA))
    # No one groups thousands after a zero, so 0.125 and 0,125 speak for themselves.
    both = np.flatnonzero(point & comma & ~cells.shaped(dressed(WHOLE)))
    unsure = cells.figures.take(both)
    comma[both[as_bools(pc.match_substring_regex(unsure, r"^\D*0\."))]] = False
    point[both[as_bools(pc.match_substring_regex(unsure, r"^\D*0,"))]] = False
    return point & ~cells.missing, comma & ~cells.missing


def read_numbers(cells: Cells, decimal_mark: str) -> Floats:
    """Each text's number, or NaN. `decimal_mark` decides only where both marks fit."""
    point, comma = fitting_marks(cells)
    comma &= ~point | (decimal_mark == "," and ~cells.shaped(dressed(WHOLE)))
    point &= ~comma
    plain = point & cells.shaped(_PLAIN)
    values = np.full(len(cells.texts), np.nan)
    values[plain] = _cast(cells.figures.filter(plain))
    for chosen, mark in ((point & ~plain, "."), (comma, ",")):
        values[chosen] = _undress(cells.figures.filter(chosen), mark)
    values += 0.0  # turns -0.0 into 0.0
    return values.clip(-LARGEST_NUMBER, LARGEST_NUMBER, out=values)


def _undress(texts: pa.StringArray, mark: str) -> Floats:
    negative = as_bools(pc.match_substring_regex(texts, r"^\D*[-(]|-$"))
    digits = pc.replace_substring_regex(texts, rf"^[^\d{mark}]+|-$|[^\d{mark}eE+-]", "")
    sizes = _cast(pc.replace_substring(digits, mark, "."))
    return np.where(negative, -sizes, sizes)


def _cast(texts: pa.StringArray) -> Floats:
    return np.asarray(pc.utf8_ltrim(texts, "+").cast(pa.float64()))


def last_digits(values: Floats) -> tuple[Ints, Bools]:
    """For non-zero values: the power of ten of the last digit that counts, and whether it is 5.

    Fractions count to nine significant digits, which hides the dust of float arithmetic.
    """
    size = np.abs(values)
    leading = np.floor(np.log10(size)).astype(np.int64)
    power = np.maximum(np.minimum(leading - 8, -2), leading - 14)
    digits = np.rint(size / 10.0**power).astype(np.int64)
    for zeros in (8, 4, 2, 1):
        shorter = digits // 10**zeros
        exact = shorter * 10**zeros == digits
        digits = np.where(exact, shorter, digits)
        power += zeros * exact
    return power, digits % 5 == 0
