"""The regulators' three risks: singling out, linkability and inference (WP29 Opinion 05/2014).

An attack that works as well on held-back people has found a fact about the population, not a leak.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from audits.arrays import Bools, Ints, at_most, fingerprints
from audits.columns import Column, Labels
from audits.evidence import Contrast, corrected
from audits.neighbours import Search, Space
from audits.tables import Tables

MOST_PEOPLE_A_SIDE = 2000
_DESCRIPTION_SIZES = (2, 3, 3, 4, 4, 5, 6, 8)
_DESCRIPTION_RANGES = 50
_LINK_CANDIDATES = 2
_NEAR_ENOUGH = 0.05  # of a standard deviation


@dataclass(frozen=True)
class Risks:
    singling_out: Contrast
    """A description that fits one synthetic row fits this person's row, and no other real one."""
    linkability: Contrast | None
    """Two halves of the person's row lead to the same synthetic row. It takes two columns."""
    inference: dict[str, Contrast]
    """By column: the synthetic row that is nearest on the other half has the person's value."""

    @classmethod
    def of(
        cls,
        tables: Tables,
        synthetic: Ints,
        random: np.random.Generator,
        search: Search | None = None,
    ) -> "Risks":
        singled_out = Contrast.of(_singled_out(tables, random), tables.is_member)
        if len(tables.columns) < 2:
            return cls(singled_out, None, {})
        people = np.concatenate(
            [
                at_most(MOST_PEOPLE_A_SIDE, np.flatnonzero(side), random)
                for side in (tables.is_member, ~tables.is_member)
            ]
        )
        rows, is_member = tables.one_row_each(random)[people], tables.is_member[people]
        shuffled = [tables.columns[at] for at in random.permutation(len(tables.columns))]
        halves = shuffled[::2], shuffled[1::2]
        first, second = (
            Space(h, search).nearest(rows, synthetic, _LINK_CANDIDATES).rows for h in halves
        )
        linked = (first[:, :, None] == second[:, None, :]).any(axis=(1, 2))
        inference = {
            column.name: Contrast.of(
                _agree(column, rows, (second if column in halves[0] else first)[:, 0]), is_member
            )
            for column in tables.columns
        }
        return cls(singled_out, Contrast.of(linked, is_member), inference)

    @property
    def p_values(self) -> dict[str, float]:
        found = {"singling out": self.singling_out.p_value}
        if self.linkability:
            found["linkability"] = self.linkability.p_value
            found["inference"] = corrected([c.p_value for c in self.inference.values()])
        return found


def _singled_out(tables: Tables, random: np.random.Generator) -> Bools:
    columns = tables.columns
    alone = np.zeros(len(tables.owners), dtype=bool)
    fine: dict[int, Ints] = {}
    for size in _DESCRIPTION_SIZES:
        chosen = random.permutation(len(columns))[:size].tolist()
        fine |= {at: _described(columns[at]) for at in chosen if at not in fine}
        keys, distinct = pd.factorize(fingerprints(fine[at] for at in chosen))
        real, fake = np.split(keys, [len(alone)])
        once = [np.bincount(part, minlength=len(distinct)) == 1 for part in (real, fake)]
        alone |= (once[0] & once[1])[real]
    return tables.anyone(np.flatnonzero(alone))


def _described(column: Column) -> Ints:
    return column.values if isinstance(column, Labels) else column.cut(_DESCRIPTION_RANGES)


def _agree(column: Column, rows: Ints, guesses: Ints) -> Bools:
    truth, guessed = column.values[rows], column.values[guesses]
    if isinstance(column, Labels):
        return np.asarray(truth == guessed)
    near = np.abs(truth - guessed) <= _NEAR_ENOUGH * column.spread
    return np.asarray(near | (np.isnan(truth) & np.isnan(guessed)))
