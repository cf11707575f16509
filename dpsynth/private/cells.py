"""A column's real cells, as text. Whatever is worked out for a cell depends on that cell alone."""

from collections.abc import Collection
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.io.reading.spelling import float_texts
from dpsynth.schema.fields import USUAL_MISSING
from dpsynth.schema.notation import LARGEST_NUMBER
from dpsynth.schema.numerals import PLAIN, WHOLE, WITH_COMMA, WITH_POINT, dressed

_DECIMAL = r"^(?:[+-]?(?:(?:0|[1-9]\d*)\.\d*|\.\d+)(?:[eE][+-]?\d{1,3})?|\+[1-9]\d{0,14})$"
# A sign, any text, a number, and any text again. Accountants' brackets are left alone.
_AFFIXED = (
    r"^(?:(-)[^\d(]*?|[^\d(]*?(-?))(\B[.,])?(\d(?:[\d.,'’ ]*\d)?(?:[eE][+-]?\d+)?)"
    r"(?:\D*| ?\pL\S*)$"
)
_DIGITS_AS_NINES = bytes.maketrans(b"012345678", b"999999999")


class Cells:
    """The texts that occur in a column, and which of them each row holds.

    Work is done once for each text, and spread to the rows through `index`.
    """

    def __init__(
        self,
        column: pa.DictionaryArray,
        missing: Collection[str] | None,
        by_value: bool = False,
        bare_number: bool = True,
        group_mark: str = "",
    ) -> None:
        self.by_value, self._bare_number, self._group_mark = by_value, bare_number, group_mark
        texts = pc.utf8_trim_whitespace(column.dictionary.fill_null(""))
        if not pc.all(pc.string_is_ascii(texts)).as_py():  # macOS stores accents apart from letters
            texts = pc.utf8_normalize(texts, "NFC")
        if by_value:
            texts = _as_values(texts)
        self.texts: pa.StringArray = pa.concat_arrays([texts, pa.array([""])])
        narrow = pa.from_numpy_dtype(np.min_scalar_type(-len(texts) - 3))
        self.index: Ints = column.indices.cast(narrow).fill_null(len(texts)).to_numpy()
        spellings = ["", *(USUAL_MISSING if missing is None else missing)]
        self.missing = as_bools(pc.is_in(self.texts, pa.array(spellings)))
        self.nbytes = self.index.nbytes + 3 * self.texts.nbytes  # with its figures and shapes

    @cached_property
    def figures(self) -> pa.StringArray:
        """The texts with full-width digits, hard spaces and the like in their plain forms.

        What the schema declares to be no part of a number is taken out.
        """
        texts = self.texts
        if self._group_mark:
            texts = pc.replace_substring(texts, self._group_mark, "")
        if not pc.all(pc.string_is_ascii(texts)).as_py():
            texts = pc.replace_substring(pc.utf8_normalize(texts, "NFKC"), "−", "-")
        if not self._bare_number:
            texts = pc.replace_substring_regex(texts, _AFFIXED, r"\1\2\3\4")
        return texts

    @cached_property
    def shapes(self) -> tuple[pa.StringArray, Ints]:
        """The distinct texts once every digit is a 9, and each text's place among them.

        A million numbers or dates have a handful of shapes, so patterns are matched on these.
        """
        _, offsets, data = self.figures.buffers()
        nines = pa.py_buffer(data.to_pybytes().translate(_DIGITS_AS_NINES))
        shapes = pa.StringArray.from_buffers(len(self.figures), offsets, nines).dictionary_encode()
        return shapes.dictionary, shapes.indices.to_numpy().astype(np.intp)

    def shaped(self, pattern: str) -> Bools:
        """Which texts have a shape that matches `pattern` in full."""
        shapes, shape_of_text = self.shapes
        return as_bools(pc.match_substring_regex(shapes, f"^(?:{pattern})$"))[shape_of_text]


def _as_values(texts: pa.StringArray) -> pa.StringArray:
    """Spell `12.50` and `TRUE` as a frame's numbers and booleans are spelled.

    One person's stray cell makes a loader keep a whole column as text. That must not show.
    """
    decimal = pc.match_substring_regex(texts, _DECIMAL)
    numbers = pc.utf8_ltrim(texts.filter(decimal), "+").cast(pa.float64())
    texts = pc.replace_with_mask(texts, decimal, float_texts(numbers))
    truth = pc.is_in(texts, pa.array(["True", "TRUE", "False", "FALSE"]))
    return pc.if_else(truth, pc.ascii_lower(texts), texts)


def as_bools(array: pa.BooleanArray) -> Bools:
    """An Arrow array without nulls, as a NumPy one."""
    return np.asarray(array.to_numpy(zero_copy_only=False), dtype=bool)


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
    plain = point & cells.shaped(PLAIN)
    values = np.full(len(cells.texts), np.nan)
    values[plain] = _cast(cells.figures.filter(plain))
    for chosen, mark in ((point & ~plain, "."), (comma, ",")):
        values[chosen] = _undress(cells.figures.filter(chosen), mark)
    values += 0.0  # turns -0.0 into 0.0
    return values.clip(-LARGEST_NUMBER, LARGEST_NUMBER, out=values)


def _undress(texts: pa.StringArray, mark: str) -> Floats:
    negative = as_bools(pc.match_substring_regex(texts, r"^\D*[-(]|-$"))
    digits = pc.replace_substring_regex(texts, rf"^[^\d{mark}]+|\D+$|[^\d{mark}eE+-]", "")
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
