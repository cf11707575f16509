"""Whom the attacks try, and the real rows that an attacker is given to compare them with."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from audits.arrays import Bools, Floats, Ints
from audits.tables import Tables

_MOST_ROWS_A_SIDE = 6000
_MOST_REFERENCE_ROWS = 3000


@dataclass(frozen=True, eq=False)
class Targets:
    rows: Ints
    people: Ints
    """Whose each row is, numbered from zero among the targets."""
    is_member: Bools
    reference: Ints
    """Rows of other people, from whichever side has more to spare."""

    @classmethod
    def choose(cls, tables: Tables, random: np.random.Generator) -> "Targets":
        sides = [
            random.permutation(np.flatnonzero(side))
            for side in (tables.is_member, ~tables.is_member)
        ]
        smaller, larger = sorted(sides, key=len)
        # Counted in people, so that having many rows makes no one likelier to be chosen.
        rows_each = len(tables.owners) / len(tables.is_member)
        spared = max(1, min(len(larger) // 3, int(_MOST_REFERENCE_ROWS / rows_each)))
        most = max(1, int(_MOST_ROWS_A_SIDE / rows_each))
        chosen = np.union1d(smaller[:most], larger[min(spared, len(larger) - 1) :][:most])
        rows = np.flatnonzero(np.isin(tables.owners, chosen))
        reference = np.flatnonzero(np.isin(tables.owners, larger[:spared]))
        people = np.searchsorted(chosen, tables.owners[rows])
        return cls(rows, people, tables.is_member[chosen], reference)

    def highest(self, by_row: Floats) -> Floats:
        highest = np.full(len(self.is_member), -np.inf)
        np.maximum.at(highest, self.people, by_row)
        return highest

    def mean(self, by_row: Floats) -> Floats:
        return np.bincount(self.people, by_row) / self._sizes

    @cached_property
    def _sizes(self) -> Ints:
        return np.bincount(self.people)
