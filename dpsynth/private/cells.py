"""A column's real cells, as text. Whatever is worked out for a cell depends on that cell alone."""

from collections.abc import Collection
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.arrays import Bools, Ints

# `None` and `-` are left out: both are common as real labels.
USUAL_MISSING = (
    *("NA", "N/A", "n/a", "N/a", "n.a.", "<NA>", "NaN", "nan", "NAN", "NaT", "NULL", "Null"),
    *("null", "\\N", "?", ".", "#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"),
)
_DIGITS_AS_NINES = bytes.maketrans(b"012345678", b"999999999")


class Cells:
    """The texts that occur in a column, and which of them each row holds.

    Work is done once for each text, and spread to the rows through `index`.
    """

    def __init__(
        self, column: pa.DictionaryArray, missing: Collection[str] | None, typed: Bools | None
    ) -> None:
        texts = pc.utf8_trim_whitespace(column.dictionary.fill_null(""))
        self.texts: pa.StringArray = pa.concat_arrays([texts, pa.array([""])])
        self.index: Ints = column.indices.fill_null(len(texts)).to_numpy()
        self.typed = np.zeros(len(column), dtype=bool) if typed is None else typed
        spellings = ["", *(USUAL_MISSING if missing is None else missing)]
        self.missing = as_bools(pc.is_in(self.texts, pa.array(spellings)))

    @cached_property
    def figures(self) -> pa.StringArray:
        """The texts with full-width digits, hard spaces and the like in their plain forms."""
        plain = pc.string_is_ascii(self.texts)
        if pc.all(plain).as_py():
            return self.texts
        return pc.replace_substring(pc.utf8_normalize(self.texts, "NFKC"), "−", "-")

    @cached_property
    def shapes(self) -> tuple[pa.StringArray, Ints]:
        """The distinct texts once every digit is a 9, and each text's place among them.

        A million numbers or dates have a handful of shapes, so patterns are matched on these.
        """
        _, offsets, data = self.figures.buffers()
        nines = pa.py_buffer(data.to_pybytes().translate(_DIGITS_AS_NINES))
        shapes = pa.StringArray.from_buffers(len(self.figures), offsets, nines).dictionary_encode()
        return shapes.dictionary, shapes.indices.to_numpy()

    def shaped(self, pattern: str) -> Bools:
        """Which texts have a shape that matches `pattern` in full."""
        shapes, shape_of_text = self.shapes
        return as_bools(pc.match_substring_regex(shapes, f"^(?:{pattern})$"))[shape_of_text]


def as_bools(array: pa.BooleanArray) -> Bools:
    return np.asarray(array.to_numpy(zero_copy_only=False), dtype=bool)
