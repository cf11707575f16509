"""How like the real histories the synthetic ones are: in length, and from one row to the next."""

from dataclasses import dataclass

import numpy as np

from audits.arrays import Floats, Ints, at_most
from audits.binning import (
    TRANSITION_RANGES,
    equal_mass_cuts,
    lag_correlation,
    length_cuts,
    ranges_of,
    total_variation,
)
from audits.columns import MISSING, OTHERS, Column, Labels, Numbers
from audits.fidelity.distributions import MOST_ROWS, Error
from audits.tables import Tables, Timeline

_MOST_STATES = 8  # as many as a table on the page has room for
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
    """Errors in the lengths of histories, their lag-1 correlations and their transitions."""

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
        """Measure them on up to `MOST_ROWS` random pairs of consecutive rows of each table."""
        lengths = [timeline.lengths(rows) for rows in tables.compared]
        later = [at_most(MOST_ROWS, timeline.later(rows), random) for rows in tables.compared]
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
    starts = np.union1d([1], length_cuts(lengths[0]))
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
    return lag_correlation(np.unique(values, return_inverse=True)[1].reshape(values.shape))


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
    error = Error(*(total_variation(joint[0], j, size**2) for j in joint[1:]))
    return Transitions(column.name, [names[at] for at in used], real, synthetic, holdout, error)


def _states(column: Column) -> tuple[Ints, list[str]]:
    """Each row's state and their names: the commonest labels, or gaps and ranges of equal mass."""
    if isinstance(column, Labels):
        names = column.cell_names
        if len(names) > _MOST_STATES:
            names = [*names[: _MOST_STATES - 1], OTHERS]
        return column.cells.clip(max=_MOST_STATES - 1), names
    cuts = equal_mass_cuts(column.typical, TRANSITION_RANGES)
    return ranges_of(column.values, cuts), [MISSING, *_range_names(cuts, column.is_time)]


def _range_names(cuts: Floats, is_time: bool) -> list[str]:
    """A cut one float above another closes the range of a single value."""
    names, spelled = [], [_spelled(cut, is_time) for cut in cuts]
    closes = np.append(False, cuts[1:] == np.nextafter(cuts[:-1], np.inf))
    for at, cut in enumerate(spelled):
        names.append(f"= {spelled[at - 1]}" if closes[at] else f"< {cut}")
    return [*names, f"> {spelled[-2]}" if closes[-1] else f"≥ {spelled[-1]}"]


def _spelled(value: float, is_time: bool) -> str:
    if is_time:
        return str(np.datetime64(int(value), "s")).removesuffix("T00:00:00")
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
