"""Record and replay: fit two neighbouring tables, giving the second the first's noisy answers.

If the door is the only way to the rows, the second fit can then differ in nothing but the true
answers, and those by no more than the sensitivity that each query declared.
"""

import copy
import hashlib
import inspect
import itertools
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch

from dpsynth import Synthesizer
from dpsynth.private import noise
from dpsynth.private.gradients import NoisyGradients
from dpsynth.private.mechanisms import Mechanisms
from dpsynth.private.shard_teachers import ShardTeachers
from dpsynth.private.table import PrivateTable
from tests.guarantee.sensitivities import MOVEMENT

_DOORS = (PrivateTable, ShardTeachers, NoisyGradients)


class LeakError(AssertionError):
    pass


@dataclass(frozen=True)
class Release:
    mechanism: str
    arguments: dict
    answer: object


@dataclass
class Trace:
    """One fit. `seen` is all that could be seen from outside the door, in order."""

    original: "Trace | None" = None
    seen: list = field(default_factory=list)
    releases: list = field(default_factory=list)
    receipt: object = None

    def see(self, what, value):
        entry, place = (what, fingerprint(value)), len(self.seen)
        self.seen.append(entry)
        if self.original and self.original.seen[place : place + 1] != [entry]:
            raise LeakError(f"{what} differs, at step {place}")

    def release(self, mechanism, arguments, answer):
        public = {name: _shape(mechanism, value) for name, value in arguments.items()}
        self.see(f"the call to Mechanisms.{mechanism}", public)
        if self.original:
            answer = self.original.releases[len(self.releases)].answer
        self.releases.append(Release(mechanism, arguments, answer))
        return copy.deepcopy(answer)

    def of(self, mechanism):
        return [release for release in self.releases if release.mechanism == mechanism]

    def movements(self, mechanism=None):
        """For each release, how far its true answer moved, as a share of its sensitivity."""
        return [
            MOVEMENT[ours.mechanism](ours.arguments, theirs.arguments)
            for ours, theirs in zip(self.releases, self.original.releases, strict=True)
            if mechanism in (None, ours.mechanism)
        ]


def record(table, **options):
    return _fit(Trace(), table, **options)


def replay(original, table, **options):
    """Raises `LeakError` if anything visible depends on more than the noisy answers."""
    return _fit(Trace(original), table, **options)


def check_neighbour(original, neighbour, **options):
    """Replay, and also hold each true answer to its declared sensitivity."""
    trace = replay(original, neighbour, **options)
    for place, moved in enumerate(trace.movements()):
        if not moved <= 1 + 1e-9:
            mechanism = trace.releases[place].mechanism
            raise LeakError(f"release {place} ({mechanism}) moved {moved:g} times its sensitivity")
    return trace


def _fit(trace, table, *, method, source="frame", epsilon=8.0, **options):
    synthesizer = Synthesizer(epsilon=epsilon, **method)
    with tempfile.TemporaryDirectory() as name, _watched(trace, table):
        folder = Path(name)
        data = table.write(folder / "real.csv") if source == "file" else table.frame()
        if callable(source):
            data = source(data)
        # A ledger of its own makes even the receipt's totals comparable.
        synthesizer.fit(
            data,
            ledger=folder / "ledger.sqlite",
            progress=lambda *report: trace.see("progress", report),
            **options,
        )
        trace.receipt = synthesizer.receipt
        trace.see("the receipt", synthesizer.receipt.to_dict())
        synthesizer.save(folder / "model")
        trace.see("the model file", (folder / "model").read_bytes())
        synthesizer.write(folder / "synthetic.csv", seed=1)
        trace.see("the output file", (folder / "synthetic.csv").read_bytes())
        trace.see("the output's types", str(getattr(synthesizer.sample(9, seed=1), "dtypes", "")))
    return trace


@contextmanager
def _watched(trace, table):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(noise, "coins", _coins(table))
        patch.setattr(noise, "poisson_sample", _poisson_sample(trace, table))
        patch.setattr(noise, "draws", _draws(trace))
        for name, member in _public(Mechanisms):
            if inspect.isfunction(member) and name != "debit":
                patch.setattr(Mechanisms, name, _releasing(trace, name, member))
        for door in _DOORS:
            for name, member in _public(door):
                if isinstance(member, property):
                    patch.setattr(door, name, property(_asking(trace, member.fget)))
                else:
                    patch.setattr(door, name, _asking(trace, member))
        yield


def _public(kind):
    return [(name, member) for name, member in vars(kind).items() if not name.startswith("_")]


def _asking(trace, query):
    def ask(door, *arguments, **keywords):
        trace.see(f"the call to {query.__qualname__}", (arguments, keywords))
        answer = query(door, *arguments, **keywords)
        trace.see(f"the answer of {query.__qualname__}", answer)
        return answer

    return ask


def _releasing(trace, name, mechanism):
    def release(*arguments, **keywords):
        assert name in MOVEMENT, f"Say in sensitivities.py what Mechanisms.{name} assumes."
        named = inspect.signature(mechanism).bind(*arguments, **keywords).arguments
        true = copy.deepcopy({key: value for key, value in named.items() if key != "self"})
        return trace.release(name, true, mechanism(*arguments, **keywords))

    return release


def _coins(table):
    """Everyone else keeps their coins from fit to fit. The added person's are zero, which wins."""
    draws = itertools.count()
    people_before = len({record.get("patient_id") for record in table.records[: table.at]})

    def coins(count):
        for_rows = count == len(table.records) + len(table.added)
        at, added = (table.at, len(table.added)) if for_rows else (people_before, bool(table.added))
        others = np.random.default_rng(next(draws)).random(count - added)
        return np.insert(others, at, np.zeros(int(added)))

    return coins


def _poisson_sample(trace, table):
    coins = _coins(table)

    def poisson_sample(count, rate):
        trace.see("the sampling rate", rate)
        return np.flatnonzero(coins(count) < rate)

    return poisson_sample


def _draws(trace):
    """All rows of a step get the same draws, so that the added person shifts no one else's."""

    def draws(rows, each):
        step = np.random.default_rng(len(trace.releases))
        return np.tile(step.standard_normal(each, dtype=np.float32), (rows, 1))

    return draws


def _shape(mechanism, value):
    """A mechanism's arrays are the true answers. Only unknown keys may vary in number."""
    if not isinstance(value, np.ndarray | pa.Array):
        return value
    return None if mechanism == "threshold" else np.shape(value)


def fingerprint(value):
    """A snapshot that compares by content, to the last bit."""
    if isinstance(value, _DOORS):
        return type(value).__name__
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, dict):
        return [(key, fingerprint(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [fingerprint(item) for item in value]
    if hasattr(value, "__array__"):
        array = np.asarray(value.detach() if isinstance(value, torch.Tensor) else value)
        return array.shape, str(array.dtype), fingerprint(array.tobytes())
    if hasattr(value, "__dict__"):
        return type(value).__name__, fingerprint(vars(value))
    return repr(value)
