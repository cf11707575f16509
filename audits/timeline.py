"""The three tables' rows as histories: whose each row is, and which comes before it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from audits.arrays import Ints, rank_within
from audits.columns import Column, Numbers
from audits.errors import AuditError


@dataclass(frozen=True, eq=False)
class Timeline:
    """Rows without a time come last in their history, and ties keep the table's order."""

    time: Numbers
    owners: Ints
    """Of every row. Synthetic people are numbered after real ones, whatever they are called."""
    positions: Ints
    previous: Ints
    """It means nothing for a row at position 0."""

    @classmethod
    def of(cls, person: Column, time: Column, real_owners: Ints) -> "Timeline":
        if not isinstance(time, Numbers):
            raise AuditError(
                f"The time {time.name!r} does not hold numbers, dates or times in the real table. "
                "Declare its type, or choose another column."
            )
        if person.gaps[len(real_owners) :].any():
            raise AuditError(
                f"Some synthetic rows have no {person.name!r}, so they are part of no history. "
                "Fill it in, or leave out the time."
            )
        names = person.values[len(real_owners) :]
        owners = np.concatenate([real_owners, real_owners.max() + 1 + pd.factorize(names)[0]])
        order, positions = rank_within(owners, time.values)
        return cls(time, owners, positions, order[np.argsort(order) - 1])

    def lengths(self, rows: Ints) -> Ints:
        """How many of these rows each of their owners has."""
        counts = np.bincount(self.owners[rows])
        return counts[counts > 0]

    def later(self, rows: Ints) -> Ints:
        """Those that follow another."""
        return rows[self.positions[rows] > 0]
