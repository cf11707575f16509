"""Each person's rows in order of time. A row is told of its owner's rows alone."""

import numpy as np

from dpsynth.arrays import Floats, Ints

NO_ROW = -1


class Order:
    """Rows without a time come last, and each row's own coin breaks ties.

    Their order in the table would not do: under an unstable sort, one more person changes it.
    """

    def __init__(self, person_of_row: Ints, times: Floats, coins: Floats) -> None:
        self._rows = np.lexsort((coins, times, person_of_row))
        self._place = np.argsort(self._rows)
        persons = person_of_row[self._rows]
        self._first = np.searchsorted(persons, person_of_row, side="left")
        self._end = np.searchsorted(persons, person_of_row, side="right")
        self.nbytes = 4 * self._rows.nbytes

    @property
    def previous(self) -> Ints:
        return np.where(self._place > self._first, self._rows[self._place - 1], NO_ROW)

    def nth(self, position: int) -> Ints:
        """For each row, its owner's row at that position."""
        places = self._first + position
        return np.where(places < self._end, self._rows.take(places, mode="clip"), NO_ROW)
