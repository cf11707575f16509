"""Decides what one column is, from its declaration, its name and noisy counts of its cells."""

import dataclasses
import datetime as dt
from dataclasses import dataclass, replace

import numpy as np

from dpsynth.encoding import labels, notations
from dpsynth.encoding.histograms import Measurement, Placeholder
from dpsynth.encoding.losses import percent
from dpsynth.encoding.noisy_counts import ColumnBudget, significant
from dpsynth.encoding.notations import KindCounts
from dpsynth.encoding.quantizer import MOST_UNIT_CELLS
from dpsynth.encoding.ranges import measure_ranges, outer_deciles
from dpsynth.encoding.words import FEW_NUMBERS, measure_with_words
from dpsynth.private.expressions import FIRST_LABEL, MISSING, Labels, Quantity, Ranges
from dpsynth.private.spellings import Kind
from dpsynth.schema.fields import Field
from dpsynth.schema.names import names_a_code, names_a_date, names_a_name, names_an_identifier
from dpsynth.schema.notation import CENTURY, NUMBER_TYPES, TIME_TYPES, Notation
from dpsynth.schema.numerals import is_number

_LEAST_COVERAGE = 0.15
"""Text is a set of labels only if those released cover this share of it."""
_RARE = 0.1
"""Labels account for some cells if they leave less than this share of them over."""
_IDENTIFIER = "It was taken for an identifier or a name, and is filled with artificial values."
_NO_COMMON_VALUES = (
    "Its values are too rare to release at this ε, so it is filled with artificial ones. Unless "
    "it holds identifiers or free text, declare its labels, or its type and bounds, in a schema."
)
_DAY_1927, _DAY_2064 = 10_000, 60_000  # as a spreadsheet counts days
_SERIAL_DATES = (
    "It may hold a spreadsheet's serial dates, like 45180, but was learnt and written as numbers. "
    "If so, format the column as dates, or format the output's."
)


@dataclass
class Discovery:
    """The measuring of one column, which collects `notes` for the receipt as it goes."""

    field: Field
    budget: ColumnBudget
    kinds: KindCounts
    table_kinds: KindCounts
    today: dt.date
    notes: list[str] = dataclasses.field(default_factory=list)

    def measure(self, since: Quantity | None) -> Measurement | Placeholder:
        """The column's histogram, or a placeholder if it holds identifiers or free text.

        `since` is the quantity that a rule says this column does not come before.
        """
        field, kinds = self.field, self.kinds
        if field.type == "boolean":
            return labels.measure_boolean(field, self.budget)
        if field.labels:
            return labels.measure_listed(field, self.budget)
        if field.type in TIME_TYPES:
            return self._as_quantity(is_time=True, since=since)
        if field.unique or (field.type in (None, "string") and names_a_name(field.name)):
            return self._placeholder()
        if field.type == "number" or field.bounds:
            return self._as_quantity(is_time=False, since=since)
        is_code = names_a_code(field.name) and not names_a_date(field.name)
        if kinds.compact_dates and field.type != "string" and not is_code:
            return self._as_quantity(is_time=True, since=since)
        if field.type == "integer":
            found = self._as_identifier() if names_an_identifier(field.name) else None
            return found or self._as_quantity(is_time=False, since=since)
        if field.type is None and self._may_hold_words():
            return self._as_numbers_with_words(since)
        if field.type == "string" or kinds.texts >= kinds.numbers + kinds.times:
            return self._as_text()
        return self._as_codes() or self._as_quantity(kinds.times > kinds.numbers, since)

    def _as_text(self) -> Measurement | Placeholder:
        found = self._find_labels(self.budget.left)
        # A few common names or stock phrases do not make a column of them a set of categories.
        least = 0.5 if names_an_identifier(self.field.name) else _LEAST_COVERAGE
        if labels.coverage(found) < least:
            return self._placeholder(found.histogram.mass[MISSING])
        return found if self.field.type else labels.typed(found)

    def _may_hold_words(self) -> bool:
        field, kinds = self.field, self.kinds
        is_code = kinds.spells_codes or names_a_code(field.name)
        is_bare = field.bare_number and not field.group_mark
        return bool(kinds.faint_texts and kinds.numbers > kinds.times and is_bare and not is_code)

    def _as_numbers_with_words(self, since: Quantity | None) -> Measurement | Placeholder:
        """Numbers and text: labels if the numbers are few, or if the rare cells are mostly text."""
        field, kinds, budget = self.field, self.kinds, self.budget
        is_text = kinds.texts >= kinds.numbers + kinds.times
        precision = min(kinds.faint_texts, kinds.numbers) / budget.rows / 60
        cost = budget.price(precision, most=0.1 if is_text else 0.4)
        released = labels.release_labels(field.name, budget, cost)
        numbers = [rows for text, rows in released.items() if is_number(text)]
        words = {text: rows for text, rows in released.items() if not is_number(text)}
        rare_numbers = kinds.numbers - sum(numbers)
        rare_texts = kinds.faint_texts - sum(words.values())
        are_few = len(numbers) <= FEW_NUMBERS and rare_numbers < _RARE * kinds.numbers
        is_labelled = rare_texts + rare_numbers < _RARE * budget.rows
        if not (words or is_text):
            return self._as_quantity(is_time=False, since=since)
        pools_text = rare_texts > max(rare_numbers, _RARE * kinds.texts)
        if not words or (are_few and is_labelled) or (pools_text and (is_text or is_labelled)):
            return self._as_text()
        notation = notations.number_notation(field, kinds, self.table_kinds, budget, self.notes)
        found, unread = measure_with_words(Quantity(field.name, notation), tuple(words), budget)
        self._note_unread(unread, "numbers or common words")
        return found

    def _note_unread(self, cells: float, wanted: str) -> None:
        if cells:
            self.notes.append(
                f"About {percent(cells / self.budget.rows)} of its cells are not "
                f"{wanted}, and were taken as missing."
            )

    def _as_codes(self) -> Measurement | Placeholder | None:
        """Mostly digits may still be labels: postcodes, record numbers, `3+` among counts."""
        kinds, name = self.kinds, self.field.name
        if kinds.numbers > kinds.times and (
            kinds.spells_codes
            or (names_a_code(name) and (kinds.texts or not self._is_small_code()))
        ):
            doubtful = not (kinds.spells_codes or names_an_identifier(name))
            if doubtful and kinds.fractions > kinds.numbers / 4:
                return self._as_dotted_codes()
            return self._as_text()
        if kinds.texts:
            found = self._find_labels(self.budget.left / 2)
            if labels.coverage(found) > 0.9 and self._keeps_texts(found):
                return found
        return None

    def _as_dotted_codes(self) -> Measurement | Placeholder | None:
        """Fractions under a name like `dx`: codes such as 401.9 if they recur, and lie far apart.

        Measurements recur only where they crowd, with several values to each whole number.
        """
        found = self._find_labels(self.budget.left / 2)
        assert isinstance(found.partition, Labels)
        texts = [label.replace(",", ".") for label in found.partition.labels]
        values = [value for value in map(Notation("number").read, texts) if value is not None]
        dotted = found.histogram.mass[FIRST_LABEL:][["." in text for text in texts]]
        # The commonest is left out, since a measurement may have one such as 999.9.
        recur = dotted.sum() - dotted.max(initial=0) > _LEAST_COVERAGE * self.kinds.fractions
        return found if recur and values and np.ptp(values) > len(values) else None

    def _as_identifier(self) -> Measurement | Placeholder | None:
        """Declared integers with a name like `store_id`: labels if they repeat enough."""
        if self._is_small_code():
            return None
        found = labels.typed(self._find_labels(self.budget.left), keep_pool=False)
        released = found.histogram.mass.sum() / self.budget.rows
        if found.histogram.notation.type == "integer" and released > 0.5:
            return found
        return self._placeholder(found.histogram.mass[MISSING])

    def _as_quantity(self, is_time: bool, since: Quantity | None) -> Measurement:
        field, budget = self.field, self.budget
        unread = self.kinds.texts + (self.kinds.other_numbers if is_time else self.kinds.times)
        self._note_unread(unread, "dates or times" if is_time else "numbers")
        known = field, self.kinds, self.table_kinds, budget, self.notes
        if is_time:
            notation = notations.time_notation(*known, self.today)
        else:
            notation = notations.number_notation(*known)
        quantity = Quantity(field.name, notation)
        least, most = field.minimum, field.maximum
        if latest := notation.latest:  # two digits can spell no other years
            least = latest - CENTURY + 1 if least is None else least
            most = latest if most is None else most
        if since is None or _precision(since.notation) != _precision(notation):
            found = measure_ranges(quantity, least, most, budget)
            low, high = outer_deciles(found)
            if names_a_date(field.name) and not is_time and _DAY_1927 <= low <= high < _DAY_2064:
                self.notes.append(_SERIAL_DATES)
            return found
        # Keep the narrower: a stay's length for a discharge, but not an age for a visit's date.
        direct = measure_ranges(quantity, least, most, budget.part(0.4))
        difference = measure_ranges(replace(quantity, since=since), 0, None, budget.part(1))
        is_narrower = 2 * np.ptp(outer_deciles(difference)) < np.ptp(outer_deciles(direct))
        return difference if is_narrower else direct

    def _placeholder(self, missing: float | None = None) -> Placeholder:
        field, kinds = self.field, self.kinds
        identifies = missing is None or names_an_identifier(field.name)
        self.notes.append(_IDENTIFIER if identifies else _NO_COMMON_VALUES)
        if missing is None:
            noisy = self.budget.count(Labels(field.name, ()), self.budget.left)
            missing = significant(noisy, 1e-6)[MISSING]
        notation = Notation()
        looks_numbered = (
            field.type is None
            and kinds.digits > kinds.of(Kind.CODE, Kind.LONG)
            and not kinds.spells_codes
        )
        regex = None if field.type in NUMBER_TYPES else field.regex  # as Parquet may store them
        if (
            field.type in NUMBER_TYPES
            or field.bounds
            or (looks_numbered and not (kinds.texts or regex))
        ):
            notation = Notation("integer", serials=field.serials)
        share = 0.0 if field.required else min(float(missing) / self.budget.rows, 1.0)
        return Placeholder(notation, share, regex)

    def _find_labels(self, cost: float) -> Measurement:
        return labels.find_labels(self.field, self.kinds, self.budget, cost)

    def _keeps_texts(self, found: Measurement) -> bool:
        """Whether labels give back any of the words that numbers would lose."""
        return labels.typed(found, keep_pool=False) is found

    def _is_small_code(self) -> bool:
        """Small whole numbers can be counted one by one, so that no threshold need pool any.

        With too few rows they might yet be serial numbers.
        """
        if self.kinds.numbers > self.kinds.digits or self.budget.rows < 4 * MOST_UNIT_CELLS:
            return False
        quantity = Quantity(self.field.name, Notation("integer"))
        sizes = Ranges(quantity, np.array([MOST_UNIT_CELLS]), 1)
        _, small, large = significant(self.budget.count(sizes, self.budget.price(1 / 50, 0.1)))
        return bool(small > 4 * large)


def _precision(notation: Notation) -> tuple[object, ...]:
    """Columns that agree in this can spell the sum of one's value and the other's difference."""
    clock = [directive in (notation.pattern or "%S") for directive in ("%S", "f")]
    return notation.type, notation.places, notation.type == "date" or clock
