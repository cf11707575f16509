"""How like the real histories the synthetic ones are: in length, and from one row to the next."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from audits.arrays import Ints, at_most
from audits.columns import MISSING, Column, Labels, Numbers
from audits.fidelity import MOST_ROWS, Error
from audits.marginals import total_variation
from audits.tables import Tables
from audits.timeline import Timeline

_MOST_LENGTHS = 30
_RANGES, _MOST_STATES = 5, 8
Table = list[list[float]]


@dataclass(frozen=True)
class Lengths:
    """Shares of the people, by how many rows they have."""

    starts: list[int]
    """The least length of each range. The last has no end."""
    real: list[float]
    synthetic: list[float]
    holdout: list[float]
    error: Error
    """The total variation from the real shares."""


@dataclass(frozen=True)
class LagCorrelation:
    """Spearman's, between a row's value and the one before. None where nothing varies."""

    name: str
    real: float | None
    synthetic: float | None
    holdout: float | None


@dataclass(frozen=True)
class Transitions:
    """Shares of the consecutive pairs of rows, by the earlier state and then the later."""

    name: str
    states: list[str]
    real: Table
    synthetic: Table
    holdout: Table
    error: Error
    """The total variation from the real table; 1 where there is no pair."""


@dataclass(frozen=True)
class Histories:
    time: str
    synthetic_people: int
    lengths: Lengths
    lag_correlations: list[LagCorrelation]
    """Of the numbers, and of the columns with two labels, apart from the time."""
    correlation_error: Error | None
    """The mean absolute difference from the real correlations. One that is None counts as 0."""
    correlation_kept: Error | None
    """Their sum over the real sum, each signed as the real one is. None if that is slight."""
    transitions: list[Transitions]
    """Empty if no real person has two rows."""
    transition_error: Error | None
    """The mean over the columns."""

    @classmethod
    def of(cls, tables: Tables, timeline: Timeline, random: np.random.Generator) -> "Histories":
        parts = tables.real, tables.synthetic, tables.holdout
        lengths = [timeline.lengths(rows) for rows in parts]
        later = [at_most(MOST_ROWS, timeline.later(rows), random) for rows in parts]
        pairs = [np.stack([timeline.previous[rows], rows]) for rows in later]
        columns = [c for c in tables.columns if c is not timeline.time and len(later[0])]
        correlations = [
            LagCorrelation(column.name, *(_correlation(column, rows) for rows in pairs))
            for column in columns
            if isinstance(column, Numbers) or len(_real_labels(column)) == 2
        ]
        transitions = [_transitions(column, pairs) for column in columns]
        errors = [(one.error.synthetic, one.error.holdout) for one in transitions]
        return cls(
            timeline.time.name,
            len(lengths[1]),
            _lengths(lengths),
            correlations,
            *_summary(correlations),
            transitions,
            Error(*np.mean(errors, axis=0).tolist()) if errors else None,
        )


def _lengths(lengths: list[Ints]) -> Lengths:
    longest = max(int(part.max()) for part in lengths)
    starts: Ints = np.arange(1, longest + 1)
    if longest > _MOST_LENGTHS:
        starts = np.unique(np.geomspace(1, longest, _MOST_LENGTHS, endpoint=False).astype(int))
    cells = [np.searchsorted(starts, part, side="right") - 1 for part in lengths]
    real, synthetic, holdout = (
        (np.bincount(part, minlength=len(starts)) / len(part)).tolist() for part in cells
    )
    error = Error(*(total_variation(cells[0], other, len(starts)) for other in cells[1:]))
    return Lengths(starts.tolist(), real, synthetic, holdout, error)


def _real_labels(column: Labels) -> Ints:
    return np.flatnonzero(np.bincount(column.values[: column.people_rows])[1:]) + 1


def _correlation(column: Column, pairs: Ints) -> float | None:
    values = column.values[pairs]
    known = (
        np.isin(values, _real_labels(column)) if isinstance(column, Labels) else ~np.isnan(values)
    )
    values = values[:, known.all(axis=0)]
    if not values.size or not np.ptp(values, axis=1).all():
        return None
    return float(np.corrcoef(stats.rankdata(values, axis=1))[0, 1])


def _summary(correlations: list[LagCorrelation]) -> tuple[Error | None, Error | None]:
    known = [(c.real, c.synthetic or 0, c.holdout or 0) for c in correlations if c.real is not None]
    if not known:
        return None, None
    real, *others = np.transpose(known)
    error = Error(*(float(np.abs(other - real).mean()) for other in others))
    if np.abs(real).mean() < 0.1:
        return error, None
    return error, Error(*(float(other @ np.sign(real) / np.abs(real).sum()) for other in others))


def _transitions(column: Column, pairs: list[Ints]) -> Transitions:
    states, names = _states(column)
    size = len(names)
    joint = [states[earlier].astype(np.intp) * size + states[later] for earlier, later in pairs]
    shares = np.array([np.bincount(j, minlength=size**2) / max(len(j), 1) for j in joint])
    shares = shares.reshape(-1, size, size)
    used = np.flatnonzero(shares.any(axis=(0, 1)) | shares.any(axis=(0, 2)))
    real, synthetic, holdout = shares[:, used][:, :, used].tolist()
    error = Error(*(total_variation(joint[0], j, size**2) if len(j) else 1.0 for j in joint[1:]))
    return Transitions(column.name, [names[at] for at in used], real, synthetic, holdout, error)


def _states(column: Column) -> tuple[Ints, list[str]]:
    """The commonest labels, or ranges of about equal mass and then the gaps."""
    if isinstance(column, Labels):
        names = column.cell_names
        if len(names) > _MOST_STATES:
            names = [*names[: _MOST_STATES - 1], "(all others)"]
        return column.cells.clip(max=_MOST_STATES - 1), names
    tops = np.unique(column.typical)
    if len(tops) > _MOST_STATES - 1:
        levels = np.arange(1, _RANGES + 1) / _RANGES
        tops = np.unique(np.quantile(column.typical, levels, method="lower"))
    if len(tops) == 1:
        tops = np.append(column.typical[0] if column.typical[0] < tops[0] else [], tops)
    cuts = [_spelled(top, column.is_time) for top in tops[:-1]]
    names = [*(f"≤ {cut}" for cut in cuts), f"> {cuts[-1]}" if cuts else "any", MISSING]
    return np.where(column.gaps, len(tops), np.searchsorted(tops[:-1], column.values)), names


def _spelled(value: float, is_time: bool) -> str:
    if is_time:
        return str(np.datetime64(int(value), "s")).removesuffix("T00:00:00")
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
