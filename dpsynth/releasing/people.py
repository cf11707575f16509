"""The criteria on people: rows that have no identifier, and rows that the cap left out."""

import math

from dpsynth.releasing.criteria import UNKNOWN, Criterion, Estimate, Z, is_lost_in_noise
from dpsynth.releasing.rules import People
from dpsynth.releasing.sides import Side

_ROOM = 2
"""How many of the interval's half-widths should lie between the expected share and the limit."""


def losses(limits: People, expected: float, members: Side) -> list[Criterion]:
    """Both as shares of all the rows. `expected` is the share that the fit thinks it dropped.

    One person counts for as many dropped rows as can be, with noise that still settles the verdict.
    """
    kept, cost = members.rows, members.cost("losses")
    rows = max(float(kept.values[0]), 1)
    half_width = abs(limits.max_dropped_rows - expected) / _ROOM
    most = max(1, round(half_width * rows * math.sqrt(cost) / Z))
    noisy = members.table.count_losses(most, cost)
    total = rows + max(noisy.values[1], 0)

    def share(count: float, sigma: float) -> Estimate:
        if is_lost_in_noise(rows, kept.sigma):
            return UNKNOWN
        error = math.hypot(sigma, count * math.hypot(kept.sigma, noisy.sigma) / total)
        return Estimate.about(count / total, error / total, 0, 1)

    criteria = [
        Criterion.measured(
            "unidentified rows",
            "The share of rows that have no identifier, each protected as a person of its own.",
            limits.max_unidentified_rows,
            share(noisy.values[0] / most, noisy.sigma / most),
            "Fill in the identifiers. If no one can have two such rows, raise the policy's limit.",
        ),
        Criterion.measured(
            "dropped rows",
            f"The share of rows left out by the cap of {members.table.max_rows:,} for each person, "
            f"counting up to {most:,} of one person's.",
            limits.max_dropped_rows,
            share(noisy.values[1], noisy.sigma),
            "People with many rows count for too little. Give a higher --max-rows-per-person and "
            "a larger ε, or summarise each person's rows in one.",
        ),
    ]
    return [criterion for criterion in criteria if criterion.threshold != 1]
