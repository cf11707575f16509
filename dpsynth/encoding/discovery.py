"""Decides what one column is, from its declaration, its name and noisy counts of its cells."""

import re
from dataclasses import dataclass, replace

import numpy as np

from dpsynth.arrays import Floats
from dpsynth.encoding import labels, notations
from dpsynth.encoding.allowance import Allowance
from dpsynth.encoding.findings import Measured
from dpsynth.encoding.histograms import LabelHistogram, Placeholder
from dpsynth.encoding.notations import NUMBER_KINDS, TEXT_KINDS, TIME_KINDS
from dpsynth.encoding.ranges import measure_ranges, spread_of
from dpsynth.private.columns import Quantity
from dpsynth.private.partitions import FIRST_LABEL, MISSING, OTHER
from dpsynth.private.spellings import Kind
from dpsynth.tables.fields import Field
from dpsynth.tables.names import names_a_code, names_an_identifier
from dpsynth.tables.notation import NUMBER_TYPES, TIME_TYPES, Notation


@dataclass
class Discovery:
    field: Field
    allowance: Allowance
    kinds: Floats
    table_kinds: Floats
    """The kinds of all columns together: a file has one decimal mark, and one order of dates."""
    notes: list[str]

    def measure(self, since: Quantity | None) -> Measured | Placeholder:
        field = self.field
        if field.unique:
            return self.placeholder()
        if field.type == "boolean":
            return labels.measure_boolean(field, self.allowance)
        if field.labels:
            return labels.measure_listed(field, self.allowance)
        numbers, times, texts = (
            self.kinds[k].sum() for k in (NUMBER_KINDS, TIME_KINDS, TEXT_KINDS)
        )
        if field.type == "string" or not (field.type or self._bounded or numbers + times > texts):
            return self._as_text()
        if not (field.type or self._bounded) and (found := self._as_codes(texts > 0)):
            return found
        if field.type == "integer" and names_an_identifier(field.name) and not self._bounded:
            return self._as_codes(False) or self.placeholder()
        is_time = field.type in TIME_TYPES or (field.type is None and times > numbers)
        if unread := self.kinds[Kind.TEXT] + (numbers if is_time and not field.pattern else times):
            self.notes.append(
                f"About {unread / self.allowance.rows:.0%} of its cells are not "
                f"{'dates or times' if is_time else 'numbers'}, and were taken as missing."
            )
        find = notations.time_notation if is_time else notations.number_notation
        notation, notes = find(field, self.kinds, self.table_kinds, self.allowance)
        self.notes += notes
        quantity = Quantity(field.name, notation)
        if since is None or (since.notation.type in TIME_TYPES) != is_time:
            return measure_ranges(quantity, field.minimum, field.maximum, self.allowance)
        # A discharge is best told by the stay, but a visit is not best told by the age at it.
        direct = measure_ranges(quantity, field.minimum, field.maximum, self.allowance.part(0.4))
        gap = measure_ranges(replace(quantity, since=since), 0, None, self.allowance.part(1))
        return gap if 2 * spread_of(gap) < spread_of(direct) else direct

    def placeholder(self, missing: float = 0.0) -> Placeholder:
        whole = self.kinds[Kind.WHOLE] > self.kinds[TEXT_KINDS].sum() + self.kinds[TIME_KINDS].sum()
        numbered = self.field.type in NUMBER_TYPES or (self.field.type is None and bool(whole))
        share = max(missing, self.kinds[Kind.MISSING]) / self.allowance.rows
        return Placeholder(
            Notation("integer" if numbered else "string"),
            0.0 if self.field.required else min(float(share), 1.0),
        )

    @property
    def _bounded(self) -> bool:
        return self.field.minimum is not None or self.field.maximum is not None

    def _as_text(self) -> Measured | Placeholder:
        found = labels.find_labels(self.field.name, self.allowance, self.allowance.left)
        # A few common names or stock phrases do not make a column of them a set of categories.
        if _coverage(found) < (0.5 if names_an_identifier(self.field.name) else 0.15):
            return self.placeholder(found.histogram.mass[MISSING])
        return found if self.field.type else _typed(found)

    def _as_codes(self, mixed: bool) -> Measured | Placeholder | None:
        """Mostly digits may still be labels: `3+` among counts, postcodes, record numbers."""
        name = self.field.name
        coded = names_a_code(name)
        if self.kinds[Kind.CODE] or (coded and mixed):
            return self._as_text()
        if not (coded or mixed):
            return None
        found = labels.find_labels(name, self.allowance, self.allowance.left / 2)
        if _coverage(found) > (0.5 if coded else 0.9):
            return _typed(found, keep_pool=self.field.type is None)
        return self.placeholder() if names_an_identifier(name) else None


def _coverage(found: Measured) -> float:
    """The share of the filled cells that hold a released label."""
    mass = found.histogram.mass
    return float(1 - mass[OTHER] / mass[OTHER:].sum()) if mass[OTHER] else 1.0


def _typed(found: Measured, keep_pool: bool = True) -> Measured:
    """Labels that all spell booleans or integers come back as such."""
    texts = [str(label) for label in getattr(found.partition, "labels", ())]
    mass = found.histogram.mass.copy()
    if not texts or (mass[OTHER] and keep_pool):
        return found
    if all(text.lower() in ("false", "true") for text in texts):
        commonest = texts[np.argmax(mass[FIRST_LABEL:])]
        truth = next((pair for pair in labels.USUAL_TRUTHS if commonest in pair), Notation.truth)
        notation, values = Notation("boolean", truth=truth), [t.lower() == "true" for t in texts]
    elif all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", text) for text in texts):
        notation, values = Notation("integer"), texts
    else:
        return found
    mass[OTHER] = 0
    return replace(found, histogram=LabelHistogram(notation, mass, tuple(map(float, values))))
