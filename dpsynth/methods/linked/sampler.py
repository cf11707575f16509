"""Draws rows from a fitted model of people's histories."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dpsynth.arrays import Bools, Floats, Ints
from dpsynth.methods.linked.timeautodiff import TimeAutoDiff
from dpsynth.sampling.constraints import Conditions, Constraints
from dpsynth.sampling.decoder import Decoder, FloatColumns
from dpsynth.sampling.samplers import Sampler

_MOST_CELLS = 20_000_000  # of a batch's people × steps × bins


@dataclass(frozen=True)
class HistorySampler(Sampler):
    """A condition keeps the rows that meet it, which for a fixed column are whole histories."""

    network: TimeAutoDiff
    person: str
    fixed: tuple[str, ...]
    """The columns that never change within a person."""
    time: str = ""

    def tensors(self) -> dict[str, Floats]:
        return self.network.tensors()

    def details(self) -> dict[str, Any]:
        return {"histories": {"time": self.time, "fixed": self.fixed}}

    def draw(
        self,
        count: int,
        conditions: Conditions,
        constraints: Constraints,
        random: np.random.Generator,
    ) -> tuple[FloatColumns, float]:
        network, decoder = self.network, conditions.decoder
        people = math.ceil(1.02 * count / network.timeline.mean_length) + 1
        most = max(_MOST_CELLS // (network.steps * network.layout.bins), 1)
        batches = [
            network.draw(min(most, people - done), random) for done in range(0, people, most)
        ]
        codes = np.concatenate([codes for codes, _, _ in batches])
        times = np.concatenate([times for _, _, times in batches])
        is_first = np.concatenate([np.diff(owners, prepend=-1) > 0 for _, owners, _ in batches])
        firsts = _firsts(is_first)

        given = conditions.values_for(codes, random) | {self.time: times}
        columns = decoder.decode(codes, {name: v.copy() for name, v in given.items()}, random)
        columns |= {name: columns[name][firsts] for name in self.fixed}
        columns[self.person] = firsts.astype(np.float64)
        settled = {name: columns[name].copy() for name in (self.time, *self.fixed)}
        kept = conditions.met(columns, constraints.enforce(columns, random))
        kept &= self._accepted(codes, firsts, conditions, random)
        for name, values in settled.items():  # a rule's repair may not move these
            kept &= (columns[name] == values) | (np.isnan(columns[name]) & np.isnan(values))
        names = list(decoder.modelled)
        given_bins = conditions.likelihoods.items()
        peaks = math.prod(
            float(likelihood.max()) for at, likelihood in given_bins if names[at] != self.time
        )
        return {name: values[kept] for name, values in columns.items()}, peaks

    def distinct(self, numbered: Collection[str]) -> list[set[str]]:
        of_people = {self.person, *self.fixed}
        return [{name, self.time} if name in of_people else {name} for name in numbered]

    def _accepted(
        self, codes: Ints, firsts: Ints, conditions: Conditions, random: np.random.Generator
    ) -> Bools:
        """Each row as often as its bins would have given the wanted values."""
        accepted, names = np.ones(len(codes), dtype=bool), list(conditions.decoder.modelled)
        for at, likelihood in conditions.likelihoods.items():
            if names[at] != self.time:
                spots = random.random(len(codes)) * likelihood.max()
                spots = spots[firsts] if names[at] in self.fixed else spots
                accepted &= spots < likelihood[codes[:, at]]
        return accepted

    def finish(
        self, decoder: Decoder, columns: FloatColumns, rows_before: int, people_before: int
    ) -> tuple[pa.Table, int]:
        table = decoder.finish(columns, rows_before)
        is_first = np.diff(columns[self.person], prepend=-1) > 0
        # Numbered by row, a person's artificial values would soon run past declared bounds.
        for name in {self.person, *self.fixed} - decoder.codebooks.keys():
            of_people = decoder.finish({name: columns[name][is_first]}, people_before)[name]
            at = table.schema.get_field_index(name)
            table = table.set_column(at, table.field(at), of_people.take(np.cumsum(is_first) - 1))
        # Times that are closer than the column's type can tell apart have just become equal.
        times, kept = table[self.time].to_numpy(), is_first.copy()
        kept[1:] |= times[1:] != times[:-1]
        return table if kept.all() else table.filter(kept), int(is_first.sum())


def _firsts(is_first: Bools) -> Ints:
    """For each row, the first of its history."""
    return np.flatnonzero(is_first).take(np.cumsum(is_first) - 1)
