"""Who each row belongs to, and which of a person's rows count."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.private.cells import Cells


@dataclass(frozen=True)
class Roster:
    """The rows that count, in order of person: at most `max_rows` for each."""

    rows: Ints | slice
    starts: Ints
    """Where each person's rows begin among `rows`, and where the last person's end."""

    @property
    def nbytes(self) -> int:
        return self.starts.nbytes + getattr(self.rows, "nbytes", 0)


class People:
    """The table's people, numbered from zero.

    A row without an identifier is a person of its own.
    """

    def __init__(self, rows: int, identifiers: Cells | None) -> None:
        self.unidentified = 0
        if identifiers is None:
            self.person_of_row: Ints = np.arange(rows)
        else:
            texts = pc.if_else(identifiers.missing, None, identifiers.texts)
            person_of_text = texts.dictionary_encode().indices.fill_null(-1).to_numpy()
            self.person_of_row = person_of_text[identifiers.index]
            alone = self.person_of_row < 0
            self.unidentified = int(alone.sum())
            self.person_of_row[alone] = person_of_text.max() + 1 + np.arange(self.unidentified)
        self.sizes = np.bincount(self.person_of_row)
        self.nbytes = self.person_of_row.nbytes + self.sizes.nbytes

    def rows_of(self, chosen: Bools) -> Bools:
        return chosen[self.person_of_row]

    def roster(self, max_rows: int, coins: Floats) -> Roster:
        """Keep a random `max_rows` of each person's rows, chosen by those rows' own coins."""
        persons = self.person_of_row
        order = np.lexsort((coins, persons))
        rank = np.arange(len(order)) - (np.cumsum(self.sizes) - self.sizes)[persons[order]]
        kept = np.minimum(self.sizes[self.sizes > 0], max_rows)
        return Roster(order[rank < max_rows], np.concatenate([[0], np.cumsum(kept)]))
