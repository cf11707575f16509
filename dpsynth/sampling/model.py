"""A fitted model. Sampling from it is post-processing, and costs nothing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dpsynth.encoding.histograms import Placeholder
from dpsynth.errors import ALREADY_CHARGED, InputError, explaining_memory
from dpsynth.fit.receipt import Receipt
from dpsynth.io.cluster import Client, connected
from dpsynth.io.limits import MAX_CELLS, MAX_STREAMED_CELLS, part_rows
from dpsynth.io.parts import Library, in_order
from dpsynth.io.writing import check_output, write_parts
from dpsynth.sampling.constraints import (
    Conditions,
    Constraints,
    Where,
    keys_at_risk,
    without_repeats,
)
from dpsynth.sampling.decoder import Decoder
from dpsynth.sampling.devices import torch_defaults
from dpsynth.sampling.samplers import Sampler
from dpsynth.schema.rules import Rule

# All are set by hand.
BATCH_CELLS = 2_000_000
"""The most cells that are drawn at once, which bounds the memory."""
_LEAST_BATCH = 1_000
_TRIAL_ROWS = 20_000
"""Drawn to estimate the share of rows that pass the conditions and the rules."""
_MOST_DRAWS_FOR_A_ROW = 2_000
_FEWEST_MATCHES = 5
"""A condition is refused if the model puts fewer of the table's rows there."""


@dataclass(frozen=True)
class Model:
    """All that a fit leaves behind: a sampler of codes, their decoder, rules and a receipt."""

    decoder: Decoder
    sampler: Sampler
    rules: Sequence[Rule]
    receipt: Receipt
    library: Library
    """The kind of frame that went in, and so comes out."""

    @property
    def default_rows(self) -> int:
        """The noisy count of the real rows, as far as that many can be written."""
        return min(self.receipt.estimated_rows, MAX_STREAMED_CELLS // len(self.decoder.columns))

    def sample(self, rows: int | None, where: Where | None, seed: int | None) -> pa.Table:
        """Draw `rows` rows that meet `where`, as one table in memory."""
        rows = self._checked_rows(rows, seed)
        if rows * len(self.decoder.columns) > MAX_CELLS:
            raise InputError(f"{rows:,} rows are too many for a frame. Write them to a file.")
        return pa.concat_tables(self._parts(rows, where, seed))

    @explaining_memory(ALREADY_CHARGED)
    def write(
        self,
        path: Path,
        rows: int | None,
        where: Where | None,
        seed: int | None,
        scheduler: str | Client = None,
        *,
        replace: bool,
    ) -> int:
        """Draw rows into a file, and return how many. Refuses an existing file unless `replace`."""
        rows = self._checked_rows(rows, seed)
        check_output(path, rows)
        if path.exists() and not replace:
            raise InputError(
                f"{path} exists, and could be the real table. Choose another name, or replace it "
                "with --force (in Python, force=True)."
            )
        sizes: list[int] = []  # a key may run out of values before there are `rows`

        def counted(part: pa.Table) -> pa.Table:
            sizes.append(len(part))
            return part

        with connected(scheduler) as client:
            write_parts(map(counted, self._parts(rows, where, seed, client)), path)
        return sum(sizes)

    def _checked_rows(self, rows: int | None, seed: int | None) -> int:
        rows = self.default_rows if rows is None else rows
        check_sampling(rows, len(self.decoder.columns), seed)
        return rows

    def _parts(
        self, rows: int, where: Where | None, seed: int | None, client: Client = None
    ) -> Iterator[pa.Table]:
        """The rows, a part at a time. A seed gives the same ones here as on a cluster."""
        if not isinstance(where, Mapping | None):
            raise InputError('where must map columns to exact values, as in {"age": [61, 62]}.')
        size = part_rows(len(self.decoder.columns))
        entropy = np.random.SeedSequence(seed).entropy
        spans = (range(first, min(first + size, rows)) for first in range(0, rows, size))
        draw = partial(self._part, where, entropy)
        if keys := keys_at_risk(self.rules, self.sampler.distinct(self._numbered(rows))):
            return without_repeats(draw, keys, rows, size)
        return map(draw, spans) if client is None else in_order(client, draw, spans)

    def _numbered(self, rows: int) -> list[str]:
        """The artificial columns that have a serial number for each of `rows` rows."""
        return [
            name
            for name, column in self.decoder.columns.items()
            if isinstance(column, Placeholder) and column.capacity >= rows
        ]

    @torch_defaults()
    def _part(self, where: Where | None, entropy: Any, span: range) -> pa.Table:
        names, rows = list(self.decoder.columns), len(span)
        random = np.random.default_rng([entropy, span.start])
        conditions = Conditions(where or {}, self.decoder)
        constraints = Constraints(self.rules, self.decoder)

        passing, least_batch = 1.0, 1
        if where or self.rules:
            self._refuse_if_rare(conditions.unmodelled_probability, where)
            trial, probability = self.sampler.draw(_TRIAL_ROWS, conditions, constraints, random)
            passing, least_batch = len(trial[names[0]]) / _TRIAL_ROWS, _LEAST_BATCH
            self._refuse_if_rare(conditions.unmodelled_probability * probability * passing, where)
            _refuse_if_endless(passing, where)
        most_batch = max(_LEAST_BATCH, BATCH_CELLS // len(names))
        batches: list[pa.Table] = []
        done = people = 0
        while done < rows:
            count = min(max(round((rows - done) / passing), least_batch), most_batch)
            floats, _ = self.sampler.draw(count, conditions, constraints, random)
            batch, newcomers = self.sampler.finish(
                self.decoder, floats, span.start + done, span.start + people
            )
            batches.append(batch)
            done, people = done + len(batch), people + newcomers
        return pa.concat_tables(batches).slice(0, rows)

    def _refuse_if_rare(self, share: float, where: Where | None) -> None:
        if where and share * self.receipt.estimated_rows < _FEWEST_MATCHES:
            raise InputError(
                f"The condition is too rare: the model puts fewer than {_FEWEST_MATCHES} of the "
                "table's rows there, so what it drew would be noise. Use a broader condition."
            )


def _refuse_if_endless(passing: float, where: Where | None) -> None:
    if passing * _MOST_DRAWS_FOR_A_ROW < 1:
        raise InputError(
            "The condition is too rare among the rows that obey the rules. Use a broader one."
            if where
            else "Hardly any row can obey all of the schema's rules at once. Loosen one."
        )


def check_sampling(rows: int | None, columns: int, seed: int | None = None) -> None:
    """Refuse a number of rows or a seed that is out of range."""
    most = MAX_STREAMED_CELLS // columns
    if rows is not None and not (isinstance(rows, Integral) and 1 <= rows <= most):
        raise InputError(f"The number of rows must be an integer from 1 to {most:,}, not {rows!r}.")
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
