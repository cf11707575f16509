"""Conditions on the rows to sample, such as `sex=F`."""

import math
from collections.abc import Iterable, Mapping
from typing import cast

import numpy as np

from dpsynth.arrays import Bools, Floats, Ints, choose
from dpsynth.encoding.codebook import Codebook
from dpsynth.errors import NO_RANGES, InputError
from dpsynth.sampling.decoder import Decoder, Draft
from dpsynth.schema.declarations import label_of, require_column

Where = Mapping[str, object]
"""For each column a value, or a list of which any will do. `None`, NaN or `""` asks for a gap."""


class Conditions:
    def __init__(self, where: Where, decoder: Decoder) -> None:
        self.decoder = decoder
        self._values: dict[str, Floats] = {}
        self._chances: dict[str, Floats] = {}
        """For each bin of a column, the chance of each wanted value."""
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
            if not column.since:  # a column told by its gap from another can only be filtered
                cells = np.column_stack([column.histogram.chance_of(value) for value in values])
                self._chances[name] = column.weights @ cells

    @property
    def likelihoods(self) -> dict[int, Floats]:
        """For each of the model's columns that has a condition, each bin's chance of meeting it."""
        places = enumerate(self.decoder.modelled)
        return {at: self._chances[name].sum(axis=1) for at, name in places if name in self._chances}

    @property
    def unmodelled_chance(self) -> float:
        """The chance of meeting the conditions that `likelihoods` cannot speak for."""
        modelled = self.decoder.modelled
        return math.prod(
            float(chances.any() if name in modelled else chances.sum())
            for name, chances in self._chances.items()
        )

    def values_for(self, codes: Ints, random: np.random.Generator) -> Draft:
        """A wanted value for each row, in the bin that the model gave it."""
        bins = dict(zip(self.decoder.modelled, codes.T, strict=True))
        return {
            name: self._values[name][
                choose(
                    chances + 1e-300,
                    bins.get(name, np.zeros(len(codes), np.intp)),
                    random.random(len(codes)),
                )
            ]
            for name, chances in self._chances.items()
        }

    def met(self, draft: Draft, rows: Bools) -> Bools:
        """Those of `rows` that meet every condition. A rule's repair may have undone one."""
        for name, values in self._values.items():
            gaps = np.isnan(draft[name]) & np.isnan(values).any()
            rows = rows & (np.isin(draft[name], values) | gaps)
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
