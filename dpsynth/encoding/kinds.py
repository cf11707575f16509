"""Pays to learn what a column's cells look like: numbers, times or text."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dpsynth.arrays import Floats
from dpsynth.encoding.column_budget import ColumnBudget
from dpsynth.encoding.evidence import believed, believed_spellings
from dpsynth.private.spellings import Kind, Kinds
from dpsynth.schema.fields import Field


@dataclass(frozen=True, eq=False)
class Tally:
    """How many cells are of each `Kind`, with zero for a count that noise could have made."""

    counts: Floats
    sigma: float = 0.0

    @classmethod
    def pooled(cls, tallies: Iterable["Tally"]) -> "Tally":
        return cls(np.sum([tally.counts for tally in tallies], axis=0))

    def of(self, *kinds: Kind) -> float:
        return float(self.counts[list(kinds)].sum())

    @property
    def digits(self) -> float:
        return self.of(Kind.CODE, Kind.LONG, Kind.WHOLE)

    @property
    def numbers(self) -> float:
        return self.digits + self.of(Kind.POINT, Kind.COMMA, Kind.UNSURE_POINT, Kind.UNSURE_COMMA)

    @property
    def fractions(self) -> float:
        """The numbers that are written with a decimal mark, or what may be one."""
        return self.numbers - self.digits

    @property
    def times(self) -> float:
        return self.of(Kind.TIME, Kind.DAY_FIRST, Kind.MONTH_FIRST, Kind.DURATION)

    @property
    def texts(self) -> float:
        return self.of(Kind.TEXT)

    @property
    def spells_codes(self) -> bool:
        """Whether its digits are written as no amount would be: `007`, or a card's sixteen."""
        return self.of(Kind.CODE) > 0.02 * self.numbers or self.of(Kind.LONG) > 0.9 * self.numbers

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


def count_kinds(field: Field, allowance: ColumnBudget) -> Tally:
    """All zeros, at no cost, if the declaration leaves nothing to ask."""
    ungrouped = len(field.bounds) == 2 and max(map(abs, field.bounds)) < 1000
    settled = field.labels or field.pattern or field.type in ("string", "boolean")
    if settled or (field.type == "integer" and ungrouped):
        return Tally(np.zeros(len(Kind)))
    kinds = Kinds(field.name)
    noisy = allowance.count(kinds, allowance.price(1 / 150, 0.03 if field.type else 0.2))
    counts = believed_spellings(noisy)
    counts[Kind.MISSING] = believed(noisy)[Kind.MISSING]
    if not (field.type or np.delete(counts, Kind.MISSING).any()):
        # A sparse column's few cells need a closer look. Any type is better than none.
        noisy = allowance.count(kinds, 0.4 * allowance.left)
        closer = believed(noisy, false_alarms=0.02)
        closer[Kind.MISSING] = counts[Kind.MISSING]
        counts = closer
    return Tally(counts, noisy.sigma)
