"""Holds sampled rows to the caller's conditions, and to the schema's rules and keys."""

import logging
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import cast

import numpy as np
import pyarrow as pa

from dpsynth.arrays import Bools, Floats, Ints, choose
from dpsynth.encoding.binning import Codebook
from dpsynth.encoding.calendar import part_name
from dpsynth.encoding.histograms import LabelHistogram, without_words
from dpsynth.errors import NO_RANGES, InputError
from dpsynth.io.writing import as_text
from dpsynth.sampling.decoder import Decoder, FloatColumns
from dpsynth.schema.fields import label_of, require_column
from dpsynth.schema.notation import are_comparable
from dpsynth.schema.rules import Combinations, EmptyUnless, NotAfter, Rule, UniqueKey, in_order

Where = Mapping[str, object]
"""For each column a value, or a list of which any will do. `None`, NaN or `""` asks for missing."""
_LEAST_DRAW = 20_000
_MOST_DRAWS_FOR_A_KEY = 100
"""A key has run out of values when fewer than one of this many is new. Both are set by hand."""


class Conditions:
    """A caller's `where`, such as `sex=F`, checked and turned into the likelihood of each bin."""

    def __init__(self, where: Where, decoder: Decoder) -> None:
        self.decoder = decoder
        self._values: dict[str, Floats] = {}
        self._probabilities: dict[str, Floats] = {}
        """For each bin of a column, the probability of each wanted value."""
        self._parts: dict[str, dict[str, Floats]] = {}
        """For each bin of a column's calendar parts, how much likelier it makes each value."""
        for name, wanted in where.items():
            # What is left of --where 'age>=65' once it is split at the equals sign.
            if name not in decoder.columns and str(name).endswith(("<", ">", "!")):
                raise InputError(f"'{name}=' is a comparison. {NO_RANGES}")
            require_column(name, list(decoder.columns), "The condition names")
            column = decoder.columns[name]
            if not isinstance(column, Codebook):
                raise InputError(f"{name!r} holds artificial values. Choose another column.")
            several = isinstance(wanted, list | tuple | set | frozenset | range)
            listed = list(cast(Iterable[object], wanted)) if several else [wanted]
            if not listed:
                raise InputError(f"The condition lists no value for {name!r}. Give at least one.")
            values = self._values[name] = np.unique([_read(name, column, v) for v in listed])
            if not column.since:  # a column learnt as a difference can only be filtered
                cells = np.column_stack([column.histogram.likelihoods(value) for value in values])
                self._probabilities[name] = column.weights @ cells
            if calendar := decoder.calendars.get(name):
                self._probabilities[name] *= calendar.factors_at(values)
                self._parts[name] = {
                    part_name(name, part): calendar.likelihoods(part, values)
                    for part in calendar.codebooks
                }

    @property
    def likelihoods(self) -> dict[int, Floats]:
        """By the place of each modelled column with a condition, how likely each bin meets it."""
        found = {name: chances.sum(axis=1) for name, chances in self._probabilities.items()}
        for parts in self._parts.values():
            found |= {name: ratios.mean(axis=1) for name, ratios in parts.items()}
        return {at: found[name] for at, name in enumerate(self.decoder.modelled) if name in found}

    @property
    def unmodelled_probability(self) -> float:
        """The probability of meeting the conditions that `likelihoods` cannot speak for."""
        modelled = self.decoder.modelled
        return math.prod(
            float(probabilities.any() if name in modelled else probabilities.sum())
            for name, probabilities in self._probabilities.items()
        )

    def values_for(self, codes: Ints, random: np.random.Generator) -> FloatColumns:
        """A wanted value for each row, in the bins that the model gave it."""
        bins = dict(zip(self.decoder.modelled, codes.T, strict=True))
        values = {}
        for name, probabilities in self._probabilities.items():
            chances, rows = probabilities, bins.get(name, np.zeros(len(codes), np.intp))
            for part, ratios in self._parts.get(name, {}).items():
                pairs = rows.astype(np.intp) * len(ratios) + bins[part]
                pairs, rows = np.unique(pairs, return_inverse=True)
                chances = chances[pairs // len(ratios)] * (ratios[pairs % len(ratios)] + 1e-9)
            chosen = choose(chances + 1e-300, rows, random.random(len(codes)))
            values[name] = self._values[name][chosen]
        return values

    def met(self, floats: FloatColumns, rows: Bools) -> Bools:
        """Those of `rows` that meet every condition. A rule's repair may have undone one."""
        for name, values in self._values.items():
            missing = np.isnan(floats[name]) & np.isnan(values).any()
            rows = rows & (np.isin(floats[name], values) | missing)
        return rows


def _read(name: str, column: Codebook, wanted: object) -> float:
    text = "" if isinstance(wanted, float) and math.isnan(wanted) else label_of(wanted)
    value = column.histogram.read(text) if text else math.nan
    if value is None:
        kind = column.histogram.notation.type
        if kind != "string" or isinstance(wanted, Mapping):
            raise InputError(f"{name!r} takes one {kind}, which {text!r} is not. {NO_RANGES}")
        raise InputError(
            f"The model knows no value {text!r} for {name!r}: it is misspelt, or too rare to have "
            "been learnt. Sample without the condition to see the values that it knows."
        )
    return value


class Constraints:
    """The schema's rules on single rows. A row that breaks one is repaired, or else rejected."""

    def __init__(self, rules: Sequence[Rule], decoder: Decoder) -> None:
        self._decoder = decoder
        self._orders = [rule.columns for rule in in_order(rules) if comparable(rule, decoder)]
        self._empties = [rule for rule in rules if isinstance(rule, EmptyUnless)]
        self._allowed = {
            rule: np.column_stack(
                list(map(self._read, rule.columns, zip(*rule.allowed, strict=True)))
            )
            for rule in rules
            if isinstance(rule, Combinations)
        }

    def enforce(self, floats: FloatColumns, random: np.random.Generator) -> Bools:
        """Repair the rows in place, and say which of them now obey every rule."""
        settled: set[str] = set()
        for combinations in self._allowed:
            self._recombine(combinations, settled, floats, random)
            settled.update(combinations.columns)
        self._empty(floats)
        # Rejection distorts less, but not when the model has failed to learn the order.
        if self._disordered(floats).mean() > 0.5:
            self._reorder(floats)
            self._empty(floats)
        broken = self._disordered(floats)
        for combinations in self._allowed:
            broken |= self._forbidden(combinations, floats)
        return ~broken

    def _read(self, name: str, texts: Sequence[str]) -> Floats:
        return np.array(list(map(self._decoder.values_of(name).read, texts)), dtype=np.float64)

    def _empty(self, floats: FloatColumns) -> None:
        for rule in self._empties * len(self._empties):  # one emptied cell may empty another
            emptied, decider = rule.columns
            floats[emptied][~np.isin(floats[decider], self._read(decider, rule.values))] = np.nan

    def _disordered(self, floats: FloatColumns) -> Bools:
        late = np.zeros(len(next(iter(floats.values()))), dtype=bool)
        for first, second in self._orders:
            late |= _is_after(floats[first], floats[second])
        return late

    def _reorder(self, floats: FloatColumns) -> None:
        """Raise each second column to its first. Where it cannot go so high, lower the first."""
        for first, second in self._orders:
            late = _is_after(floats[first], floats[second])
            floats[second][late] = self._nearest(second, floats[first][late], direction=1)
        for first, second in reversed(self._orders):
            late = _is_after(floats[first], floats[second])
            floats[first][late] = self._nearest(first, floats[second][late], direction=-1)

    def _nearest(self, name: str, values: Floats, direction: int) -> Floats:
        """The column's next possible values upward (1) or downward (-1), or else its last."""
        column = self._decoder.columns[name]
        assert isinstance(column, Codebook)
        if finest := self._decoder.finest(column):
            ticks = direction * np.ceil(direction * values / finest.step - 1e-6)
            return finest.clamp(finest.value_at(ticks), *column.limits)
        assert isinstance(column.histogram, LabelHistogram)
        listed = np.sort(direction * np.array(column.histogram.labels))
        nearest = np.searchsorted(listed, direction * values).clip(max=len(listed) - 1)
        return np.asarray(direction * listed[nearest])

    def _forbidden(self, rule: Combinations, floats: FloatColumns) -> Bools:
        allowed = self._allowed[rule]
        rows = np.column_stack([floats[name] for name in rule.columns])
        identity = _identities(np.vstack([allowed, rows]))
        listed = np.isin(identity[len(allowed) :], identity[: len(allowed)])
        return np.asarray(~listed & ~np.isnan(rows).any(axis=1))

    def _recombine(
        self,
        rule: Combinations,
        settled: set[str],
        floats: FloatColumns,
        random: np.random.Generator,
    ) -> None:
        """Keep one column, and draw the others afresh to suit it.

        That is one which an earlier rule has `settled`, or else the broadest, such as the state.
        """
        breadth = [len(np.unique(values)) for values in self._allowed[rule].T]
        anchor = int(np.lexsort((breadth, [name not in settled for name in rule.columns]))[0])
        allowed = self._allowed[rule][np.argsort(self._allowed[rule][:, anchor])]
        masses = list(map(self._mass, rule.columns, allowed.T))
        weights = np.prod(np.delete(masses, anchor, axis=0), axis=0)
        _, group = np.unique(allowed[:, anchor], return_inverse=True)
        ends = np.append(0, np.cumsum(weights / np.bincount(group, weights)[group]))
        broken = np.flatnonzero(self._forbidden(rule, floats))
        kept = floats[rule.columns[anchor]][broken]
        low, high = (np.searchsorted(allowed[:, anchor], kept, side) for side in ("left", "right"))
        spot = ends[low] + random.random(len(broken)) * (ends[high] - ends[low])
        chosen = (np.searchsorted(ends, spot, side="right") - 1).clip(max=len(allowed) - 1)
        for name, values in zip(rule.columns, allowed[chosen].T, strict=True):
            floats[name][broken] = values

    def _mass(self, name: str, values: Floats) -> Floats:
        histogram = self._decoder.values_of(name)
        if not isinstance(histogram, LabelHistogram):
            return np.ones(len(values))
        mass = dict(zip(histogram.value_of_cell.tolist(), histogram.mass.tolist(), strict=True))
        return np.array([1 + mass.get(value, 0) for value in values.tolist()])


def _is_after(first: Floats, second: Floats) -> Bools:
    return without_words(first) > second


def comparable(rule: NotAfter, decoder: Decoder) -> bool:
    """Whether both columns turned out to hold numbers, dates, times of day or durations."""
    columns = [decoder.columns[name] for name in rule.columns]
    types = {c.histogram.notation.type if isinstance(c, Codebook) else None for c in columns}
    return are_comparable(types)


def _identities(rows: Floats) -> Ints:
    """One integer for each distinct row."""
    identity = np.zeros(len(rows), dtype=np.int64)
    for column in rows.T:
        values, codes = np.unique(column, return_inverse=True)
        _, identity = np.unique(identity * len(values) + codes, return_inverse=True)
    return identity


def keys_at_risk(rules: Sequence[Rule], distinct: Collection[set[str]]) -> list[UniqueKey]:
    """The keys that may repeat, given the sets of columns in which no two drawn rows agree."""
    keys = [rule for rule in rules if isinstance(rule, UniqueKey)]
    return [key for key in keys if not any(names <= set(key.columns) for names in distinct)]


def without_repeats(
    draw: Callable[[range], pa.Table], keys: Sequence[UniqueKey], rows: int, part_rows: int
) -> Iterator[pa.Table]:
    """Parts that hold `rows` rows with distinct keys, or fewer if the keys' values run out."""
    seen = [_Seen(key) for key in keys]
    drawn = done = 0
    while done < rows:
        count = min(max(rows - done, _LEAST_DRAW), part_rows)
        part = draw(range(drawn, drawn + count))
        for each in seen:
            part = part.filter(each.new_in(part))
        yield part.slice(0, rows - done)
        drawn, done = drawn + count, done + len(part)
        if done < rows and len(part) * _MOST_DRAWS_FOR_A_KEY < count:
            logging.getLogger("dpsynth").warning(
                "The key %s ran out of distinct values, so there are %s rows and not %s.",
                " or ".join(str(list(key.columns)) for key in keys),
                f"{done:,}",
                f"{rows:,}",
            )
            return


class _Seen:
    """The hashes of one key's values so far. A collision costs only another draw."""

    def __init__(self, key: UniqueKey) -> None:
        self._columns = key.columns
        self._hashes = np.zeros(1, np.uint64)

    def new_in(self, part: pa.Table) -> Bools:
        """Which rows bring a new value, as it is written. As in SQL, one with a null does."""
        from pandas.util import hash_pandas_object

        texts = {name: as_text(part[name], part.field(name)) for name in self._columns}
        frame = pa.table(texts).to_pandas()
        hashes, firsts = np.unique(hash_pandas_object(frame, index=False), return_index=True)
        fresh = self._hashes[np.searchsorted(self._hashes, hashes, "right") - 1] != hashes
        self._hashes = np.sort(np.append(self._hashes, hashes[fresh]), kind="stable")
        new: Bools = frame.isna().any(axis=1).to_numpy(copy=True)
        new[firsts[fresh]] = True
        return new
