"""One column of the three tables, end to end, as numbers or as codes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api import types

from audits.arrays import Bools, Floats, Ints
from audits.binning import MARGINAL_RANGES, Scale, equal_mass_cuts, ranges_of

MISSING, OTHERS = "(missing)", "(all others)"
_LARGEST = 1e100  # beyond this a number counts as missing, since its square may overflow
_SCALE_ROWS, _MOST_LABEL_CELLS = 100_000, 100  # limits on time and memory


@dataclass(frozen=True, eq=False)
class Labels:
    """A column of categories."""

    name: str
    values: Ints
    """Places among `labels`, of which the first is for a missing value."""
    labels: Sequence[str]
    people_rows: int
    """How many of the rows are real, held back or not. Scales come from those alone."""

    @property
    def gaps(self) -> Bools:
        """Which rows are missing."""
        return np.asarray(self.values == 0)

    @cached_property
    def cells(self) -> Ints:
        """The commonest labels in order, and one cell for all the rest."""
        return self._ranks.clip(max=_MOST_LABEL_CELLS).astype(np.int8)[self.values]

    @property
    def cell_names(self) -> list[str]:
        """What to call each of `cells`."""
        names = [self.labels[at] for at in np.argsort(self._ranks)[:_MOST_LABEL_CELLS]]
        return names + [OTHERS] * (len(self.labels) > _MOST_LABEL_CELLS)

    @cached_property
    def _ranks(self) -> Ints:
        counts = np.bincount(self.values[: self.people_rows], minlength=len(self.labels))
        return np.argsort(np.argsort(-counts, kind="stable"))


@dataclass(frozen=True, eq=False)
class Numbers:
    """A column of numbers, durations or times."""

    name: str
    values: Floats
    """NaN is missing. Durations are seconds, and times are seconds since 1970."""
    is_time: bool
    people_rows: int
    typical: Floats
    """Sorted real values, without gaps; of a long table, evenly spaced ones."""

    @property
    def gaps(self) -> Bools:
        """Which rows are missing."""
        return np.isnan(self.values)

    @cached_property
    def scale(self) -> Scale:
        """Of the real values."""
        return Scale.of(self.typical)

    @cached_property
    def cells(self) -> Ints:
        """Missing, and then ranges of about equal mass."""
        cuts = equal_mass_cuts(self.typical, MARGINAL_RANGES)
        return ranges_of(self.values, cuts).astype(np.int8)


Column = Labels | Numbers


def join(name: str, parts: Sequence["pd.Series"]) -> Column:
    """Join the real, held-back and synthetic `parts`, of which the first decides the type."""
    people_rows, kind = len(parts[0]) + len(parts[1]), parts[0].dtype
    is_time = kind.kind == "M"
    if kind.kind in "Mm" or (types.is_numeric_dtype(kind) and not types.is_bool_dtype(kind)):
        values = np.concatenate([_seconds(part) if is_time else _floats(part) for part in parts])
        # One pattern of bits for each value, so that equal rows hash alike.
        values = np.where(np.abs(values) < _LARGEST, values + 0.0, np.nan)
        return Numbers(name, values, is_time, people_rows, _typical(values[:people_rows]))
    factorized = [pd.factorize(part) for part in parts]
    texts = [pd.Index(found).astype(str) for _, found in factorized]
    labels = texts[0].append(texts[1:]).unique()
    codes = [
        np.append(labels.get_indexer(own) + 1, 0).astype(np.int32)[places]
        for (places, _), own in zip(factorized, texts, strict=True)
    ]
    return Labels(name, np.concatenate(codes), [MISSING, *labels], people_rows)


def _typical(values: Floats) -> Floats:
    filled = np.sort(values[~np.isnan(values)])
    return filled[:: 1 + len(filled) // _SCALE_ROWS].copy() if len(filled) else np.zeros(1)


def _floats(part: "pd.Series") -> Floats:
    part = part.dt.total_seconds() if part.dtype.kind == "m" else part
    return pd.to_numeric(part, errors="coerce").to_numpy(np.float64, na_value=np.nan)


def _seconds(part: "pd.Series") -> Floats:
    moments = pd.to_datetime(part, errors="coerce", utc=True).dt.tz_localize(None)
    return (moments.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
