"""Tables that hold many canaries, each by its own fair coin, and a lower bound on ε from guesses.

A score may use the output and the table's design, but never a coin. The bound is that of Steinke,
Nasr and Jagielski (2023).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from audits.arrays import Bools, Floats
from audits.attacks.evidence import one_run_epsilon
from audits.mechanisms.subject import Bound, Column, Subject, codes_in, shares

# The tables' designs, set by hand. First the one whose labels are declared:
MOST_HISTOGRAM_CANARIES = 1000
_SIDE, _LIGHT, _HEAVY, _TAG_COLUMNS = 8, 8, 100, 3
GRID_SAMPLE = 300_000
# Then the one that leaves labels and bounds undeclared:
_PLAIN_ROWS, _NEW_LABELS, _NUMBER_COLUMNS = 2000, 256, 24
_EXTREME = 1e6
_UNDECLARED_SAMPLE = 20_000
_FEWEST_GUESSES = 16


@dataclass(frozen=True)
class Canaries:
    """Which of one fit's canaries were in its table, and what the output says of each."""

    included: Bools
    scores: Floats
    """Higher for those that seem to have been included."""


def declared(
    subject: Subject, random: np.random.Generator, scale: int, tagged: int
) -> dict[str, Canaries]:
    """Canaries that show in the histograms, and others that are sought only in a relation.

    Two columns form a grid. Its heavy diagonal makes the relation worth a model's while, and each
    light cell has one canary. The tag columns have labels too rare to model, so that a synthesizer
    can only repeat their noisy counts; each of `tagged` more canaries owns one label in them all.
    """
    cells = np.argwhere(~np.eye(_SIDE, dtype=bool))
    diagonal = np.arange(_SIDE).repeat(2).reshape(-1, 2)
    plain = np.vstack([cells.repeat(_LIGHT, axis=0), diagonal.repeat(_HEAVY, axis=0)])
    canaries = np.vstack([cells, diagonal[np.arange(tagged) % _SIDE]])
    included = random.random(len(canaries)) < 0.5
    grid = np.vstack([np.tile(plain, (scale, 1)), canaries[included]])
    # Plain rows fill every label alike, so that no count is cut off at zero.
    tags = np.append(np.tile(np.arange(len(plain)), scale), np.flatnonzero(included))
    tag_names = [f"tag_{at}" for at in range(_TAG_COLUMNS)]
    columns = [
        Column.coded("left", grid[:, 0], _SIDE),
        Column.coded("right", grid[:, 1], _SIDE),
        *(Column.coded(name, tags, len(plain)) for name in tag_names),
    ]
    output = subject.run(columns, GRID_SAMPLE, random)

    relation = _interaction(shares(output, ["left", "right"], _SIDE))[cells[:, 0], cells[:, 1]]
    counts = np.sum([shares(output, [name], len(plain)) for name in tag_names], axis=0)
    owned = counts[len(cells) : len(canaries)]
    return {
        "histograms": Canaries(included[len(cells) :], owned - owned.mean()),
        "relations": Canaries(included[: len(cells)], relation),
    }


def _interaction(table: Floats) -> Floats:
    """What the cells off the diagonal hold, beyond what their row and their column explain."""
    light = ~np.eye(len(table), dtype=bool)
    for axis in (0, 1) * 4:
        table = table - table.mean(axis=axis, where=light, keepdims=True)
    return table


def undeclared(subject: Subject, random: np.random.Generator, scale: int) -> dict[str, Canaries]:
    """Canaries with a label of their own, and others that set a column's least or greatest value.

    Neither labels nor bounds are declared, so a tool that takes them from the data shows them.
    """
    has_label = random.random(_NEW_LABELS) < 0.5
    is_extreme = random.random((2, _NUMBER_COLUMNS)) < 0.5
    new_labels = np.array([f"rare {at}" for at in range(_NEW_LABELS)])
    first_extreme = scale * _PLAIN_ROWS + int(has_label.sum())
    rows = first_extreme + int(is_extreme.sum())

    words = random.choice(np.array(["common", "usual"], dtype=object), rows)
    words[scale * _PLAIN_ROWS : first_extreme] = new_labels[has_label]
    numbers = random.uniform(-50, 50, (rows, _NUMBER_COLUMNS)).round(1)
    low, column = np.nonzero(is_extreme)
    numbers[np.arange(first_extreme, rows), column] = np.where(low, -_EXTREME, _EXTREME)
    names = [f"number_{at}" for at in range(_NUMBER_COLUMNS)]
    # Two declared columns leave a model something to learn, whatever it makes of the others.
    left = random.random(rows) < 0.5
    right = left ^ (random.random(rows) < 0.2)
    columns = [
        Column.coded("left", left.astype(int), 2),
        Column.coded("right", right.astype(int), 2),
        Column("word", words),
        *map(Column, names, numbers.T),
    ]
    output = subject.run(columns, _UNDECLARED_SAMPLE, random)

    seen = np.bincount(codes_in(output["word"], new_labels.tolist()) + 1, minlength=_NEW_LABELS + 1)
    values = np.array([pd.to_numeric(output[name], errors="coerce") for name in names], dtype=float)
    reach = np.fmax.reduce(np.array([values, -values]), axis=2, initial=0)
    return {
        "undeclared labels": Canaries(has_label, seen[1:].astype(float)),
        "extreme values": Canaries(is_extreme.ravel(), reach.ravel()),
    }


def canary_bound(
    name: str, fits: Sequence[Canaries], delta: float, error: float, random: np.random.Generator
) -> Bound:
    """Pool the guesses: fits with canaries of their own are one mechanism of the same ε."""
    scores = np.concatenate([fit.scores for fit in fits])
    order = np.lexsort((random.random(len(scores)), -scores))
    included = np.concatenate([fit.included for fit in fits])[order]
    tries = _tries(len(included))

    def epsilon(right: int, guesses: int) -> float:
        return one_run_epsilon(right, guesses, len(included), delta, error / len(tries))

    results = [
        (int(included[:top].sum() + (~included[::-1][:bottom]).sum()), top + bottom)
        for top, bottom in tries
    ]
    # Where nothing is shown, the most guesses give the fairest picture.
    bound, guesses, right = max((epsilon(*each), each[1], each[0]) for each in results)
    return Bound(
        name=name,
        kind="canaries",
        runs=len(fits),
        epsilon=bound,
        reach=epsilon(*[max(guesses for _, guesses in results)] * 2),
        evidence=f"{right:,} of {guesses:,} guesses right, among {len(included):,} canaries",
    )


def _tries(canaries: int) -> list[tuple[int, int]]:
    """How many top scorers to guess in, and how many of the lowest out. Fixed by the count alone.

    A leak of a few shows only at the top, so each number is tried without the lowest too.
    """
    sizes = [_FEWEST_GUESSES]
    while 4 * sizes[-1] <= canaries:
        sizes.append(2 * sizes[-1])
    return [(size, bottom) for size in sizes for bottom in (0, size)]
