"""Worst-case neighbouring tables, and what one fit on either of them gives away."""

from dataclasses import dataclass

import numpy as np

from audits.arrays import Floats
from audits.mechanisms.subject import Column, Subject, shares

_SAMPLE = 30_000


@dataclass(frozen=True)
class Neighbours:
    """Rows of binary columns, with or without one more row, the target."""

    rows: dict[tuple[int, ...], int]
    target: tuple[int, ...]
    grows: bool
    """Whether more noise calls for more rows."""

    def fit(
        self, subject: Subject, random: np.random.Generator, scale: int, with_target: bool
    ) -> Floats:
        """The output's share of each combination of values, and then its number of rows."""
        repeats = np.array(list(self.rows.values())) * (scale if self.grows else 1)
        table = np.repeat([*self.rows, self.target], [*repeats, with_target], axis=0)
        columns = [Column.coded(f"bit_{at}", codes, 2) for at, codes in enumerate(table.T)]
        output = subject.run(columns, _SAMPLE, random)
        return np.append(shares(output, [column.name for column in columns], 2), len(output))

    def scores(self, seen: Floats, with_target: Floats, without: Floats) -> dict[str, Floats]:
        """Ways to weigh what fits gave. The learnt one is taught by the other two sets of fits."""
        cells = np.array(list(np.ndindex(*(2,) * len(self.target))))
        matches = (cells == self.target).mean(axis=1)
        weights = {
            "the target's row": matches == 1,
            "the target's values": matches,
            "a learnt score": _discriminant(with_target[:, :-1], without[:, :-1]),
        }
        scores = {name: (seen[:, :-1] * weight).sum(axis=1) for name, weight in weights.items()}
        return scores | {"the number of rows": seen[:, -1]}


def _discriminant(first: Floats, second: Floats) -> Floats:
    """Fisher's, with a ridge, since shares sum to one and may not vary at all."""
    spread = np.cov(first.T) + np.cov(second.T)
    ridge = 1e-3 * np.trace(spread) / len(spread) + 1e-18
    gap = first.mean(axis=0) - second.mean(axis=0)
    return np.asarray(np.linalg.solve(spread + ridge * np.eye(len(spread)), gap))


NEIGHBOURS = {
    # Ganev, Annamalai and De Cristofaro's (2024), on which six PATE-GANs leaked.
    "lone outlier": Neighbours({(0, 0, 0): 4}, (1, 1, 1), grows=False),
    # Four rows may be too few for a synthesizer to train on. These are enough.
    "broken pattern": Neighbours(
        {(0, 0): 100, (1, 1): 100, (0, 1): 10, (1, 0): 10}, (0, 1), grows=True
    ),
}
