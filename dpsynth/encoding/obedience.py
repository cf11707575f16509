"""Makes drafted rows obey the schema's rules."""

from collections.abc import Sequence

import numpy as np

from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.encoding.codebook import Codebook
from dpsynth.encoding.decoder import Decoder, Draft, round_up
from dpsynth.encoding.histograms import LabelHistogram
from dpsynth.tables.notation import NUMBER_TYPES, TIME_TYPES
from dpsynth.tables.rules import Combinations, EmptyUnless, NotAfter, Rule, in_order


class Enforcer:
    """Repairs what has one natural repair. Rows that still break a rule are for dropping."""

    def __init__(self, rules: Sequence[Rule], decoder: Decoder) -> None:
        self._decoder = decoder
        self._orders = [rule for rule in in_order(rules) if comparable(rule, decoder)]
        self._gaps = [rule for rule in rules if isinstance(rule, EmptyUnless)]
        self._allowed = {
            rule: np.column_stack(
                list(map(self._read, rule.columns, zip(*rule.allowed, strict=True)))
            )
            for rule in rules
            if isinstance(rule, Combinations)
        }

    def enforce(self, draft: Draft, random: np.random.Generator) -> Bools:
        """Repair the draft in place, and say which of its rows now obey every rule."""
        for combinations in self._allowed:
            self._recombine(combinations, draft, random)
        for order in self._orders:
            first, second = order.columns
            # Dropping is the gentler cure, but not when the model has failed to learn the order.
            if (late := draft[first] > draft[second]).mean() > 0.5:
                draft[second][late] = self._earliest(second, draft[first][late])
        for gap in self._gaps * len(self._gaps):  # one rule's gaps may call for another's
            draft[gap.columns[0]][self._unwarranted(gap, draft)] = np.nan
        broken = [self._forbidden(rule, draft) for rule in self._allowed]
        broken += [draft[rule.columns[0]] > draft[rule.columns[1]] for rule in self._orders]
        rows = len(next(iter(draft.values())))
        return ~np.any([np.zeros(rows, dtype=bool), *broken], axis=0)

    def _read(self, name: str, texts: Sequence[str]) -> Floats:
        return np.array(list(map(self._decoder.values_of(name).read, texts)), dtype=np.float64)

    def _earliest(self, name: str, floor: Floats) -> Floats:
        """Values no smaller than `floor`. Where the column has none, a value that is too small."""
        histogram = self._decoder.values_of(name)
        if isinstance(histogram, LabelHistogram):
            values = np.unique(histogram.value_of_cell[~np.isnan(histogram.value_of_cell)])
            return values[np.searchsorted(values, floor).clip(max=len(values) - 1)]
        column = self._decoder.columns[name]
        high = column.bounds[1] if isinstance(column, Codebook) else None
        return round_up(floor, histogram).clip(max=np.inf if high is None else high)

    def _unwarranted(self, rule: EmptyUnless, draft: Draft) -> Bools:
        return ~np.isin(draft[rule.columns[1]], self._read(rule.columns[1], rule.values))

    def _forbidden(self, rule: Combinations, draft: Draft) -> Bools:
        allowed = self._allowed[rule]
        rows = np.column_stack([draft[name] for name in rule.columns])
        identity = _identities(np.vstack([allowed, rows]))
        listed = np.isin(identity[len(allowed) :], identity[: len(allowed)])
        return np.asarray(~listed & ~np.isnan(rows).any(axis=1))

    def _recombine(self, rule: Combinations, draft: Draft, random: np.random.Generator) -> None:
        """Keep the broadest column, such as the state, and draw the others afresh to suit it."""
        anchor = np.argmin([len(np.unique(values)) for values in self._allowed[rule].T])
        allowed = self._allowed[rule][np.argsort(self._allowed[rule][:, anchor])]
        masses = list(map(self._mass, rule.columns, allowed.T))
        weights = np.prod(np.delete(masses, anchor, axis=0), axis=0)
        _, group = np.unique(allowed[:, anchor], return_inverse=True)
        ends = np.append(0, np.cumsum(weights / np.bincount(group, weights)[group]))
        broken = np.flatnonzero(self._forbidden(rule, draft))
        kept = draft[rule.columns[anchor]][broken]
        low, high = (np.searchsorted(allowed[:, anchor], kept, side) for side in ("left", "right"))
        spot = ends[low] + random.random(len(broken)) * (ends[high] - ends[low])
        chosen = (np.searchsorted(ends, spot, side="right") - 1).clip(max=len(allowed) - 1)
        for name, values in zip(rule.columns, allowed[chosen].T, strict=True):
            draft[name][broken] = values

    def _mass(self, name: str, values: Floats) -> Floats:
        histogram = self._decoder.values_of(name)
        if not isinstance(histogram, LabelHistogram):
            return np.ones(len(values))
        mass = dict(zip(histogram.value_of_cell.tolist(), histogram.mass.tolist(), strict=True))
        return np.array([1 + mass.get(value, 0) for value in values.tolist()])


def comparable(rule: NotAfter, decoder: Decoder) -> bool:
    """Whether both columns turned out to hold numbers, or both times."""
    columns = [decoder.columns[name] for name in rule.columns]
    types = {c.histogram.notation.type if isinstance(c, Codebook) else None for c in columns}
    return types <= set(NUMBER_TYPES) or types <= set(TIME_TYPES)


def _identities(rows: Floats) -> Ints:
    """One integer for each distinct row."""
    identity = np.zeros(len(rows), dtype=np.int64)
    for column in rows.T:
        values, codes = np.unique(column, return_inverse=True)
        _, identity = np.unique(identity * len(values) + codes, return_inverse=True)
    return identity
