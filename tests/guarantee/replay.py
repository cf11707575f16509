"""Record and replay: fit two neighbouring tables, giving the second the first's noisy answers.

If the door is the only way to the rows, the second fit can then differ in nothing but the true
answers, and those by no more than the sensitivity that each query declared.
"""

import copy
import hashlib
import inspect
import itertools
import re
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from sklearn.base import BaseEstimator

import dpsynth
from dpsynth import Synthesizer, job
from dpsynth.model import Model
from dpsynth.private import noise
from dpsynth.private.gradients import NoisyGradients
from dpsynth.private.mechanisms import Mechanisms
from dpsynth.private.shard_teachers import ShardTeachers
from dpsynth.private.table import PrivateTable
from dpsynth.releasing.manifest import MANIFEST
from tests.guarantee.sensitivities import MOVEMENT

_DOORS = (PrivateTable, ShardTeachers, NoisyGradients)
_PERSON = "patient_id"
_TIME = re.compile(r"\d{4}-\d\d-\d\d(T[\d:.+Z]+)?")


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
    outcome: object = None
    files: dict = field(default_factory=dict)
    """These two are of a whole release."""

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
    """With a `policy`, as text, this is of a whole release, and otherwise of a fit."""
    return _run(Trace(), table, **options)


def replay(original, table, **options):
    """Raises `LeakError` if anything visible depends on more than the noisy answers."""
    return _run(Trace(original), table, **options)


def check_neighbour(original, neighbour, **options):
    """Replay, and also hold each true answer to its declared sensitivity."""
    trace = replay(original, neighbour, **options)
    for place, moved in enumerate(trace.movements()):
        if not moved <= 1 + 1e-9:
            mechanism = trace.releases[place].mechanism
            raise LeakError(f"release {place} ({mechanism}) moved {moved:g} times its sensitivity")
    return trace


def _run(trace, table, **options):
    return (_release if "policy" in options else _fit)(trace, table, **options)


def _data(table, source, folder):
    data = table.write(folder / "real.csv") if source == "file" else table.frame()
    return source(data) if callable(source) else data


def _fit(trace, table, *, method, source="frame", epsilon=8.0, **options):
    synthesizer = Synthesizer(epsilon=epsilon, **method)
    with tempfile.TemporaryDirectory() as name, _watched(trace, table):
        folder = Path(name)
        # A ledger of its own makes even the receipt's totals comparable.
        synthesizer.fit(
            _data(table, source, folder),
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


def _release(trace, table, *, method, policy, held=False, source="frame", epsilon=8.0, **options):
    """`held` says whether the added person is held back, or a member."""
    with tempfile.TemporaryDirectory() as name, _watched(trace, table) as patch:
        folder, sample = Path(name), Model.sample
        patch.setattr(Model, "sample", lambda model, rows, where, _: sample(model, rows, where, 1))
        _toss_by_side(patch, table, held)
        (folder / "policy.toml").write_text(policy)
        trace.outcome = dpsynth.release(
            _data(table, source, folder),
            epsilon=epsilon,
            out=folder / "release",
            policy=folder / "policy.toml",
            model=folder / "model",
            ledger=folder / "ledger.sqlite",
            progress=lambda *report: trace.see("progress", report),
            **method,
            **options,
        )
        trace.see("the outcome", trace.outcome.to_dict() | {"folder": None})
        (account,) = dpsynth.Ledger(folder / "ledger.sqlite").accounts()
        trace.see("the ledger", [vars(e) | {"time": 0, "hash": 0} for e in account.entries])
        written = sorted([*folder.glob("model"), *folder.glob("release/*")])
        trace.see("the list of files", [path.name for path in written])
        for path in written:
            if path.stem == "card":
                trace.see(path.name, _TIME.sub("", path.read_text("utf-8")))
            elif path.name != MANIFEST:
                trace.see(path.name, path.read_bytes())
        trace.files = {path.name: path.read_bytes() for path in written}
    return trace


def _toss_by_side(patch, table, held):
    """Coins for the holdout and then for each side, on which the added person shifts no one's.

    The added person's are zero, which wins, but for the one that makes them a member.
    """
    tosses, hold_back = itertools.count(), job.hold_back
    added_rows = np.zeros(len(table.records) + len(table.added), bool)
    added_rows[table.at : table.at + len(table.added)] = True
    ids = [row[table.names.index(_PERSON)] for row in table.rows] if _PERSON in table.names else []
    person_of_row = (
        pd.factorize(np.array(ids), use_na_sentinel=False)[0] if ids else np.arange(len(added_rows))
    )
    added_people = np.isin(np.unique(person_of_row), person_of_row[added_rows])
    # For each number of coins that may be asked for, which of them are the added person's.
    theirs = {len(added_people): added_people}

    def toss(count, *key, own_coin=0.0):
        coins = np.full(count, own_coin)
        coins[~theirs[count]] = np.random.default_rng(next(tosses)).random(np.sum(~theirs[count]))
        return coins

    def split(raw, fields, person, share):
        coins = toss(len(added_people), own_coin=0.0 if held else 0.999)
        for side in (coins < share, coins >= share):
            for added in (added_people[side], added_rows[side[person_of_row]]):
                assert np.array_equal(theirs.setdefault(len(added), added), added)
        patch.setattr(noise, "coins", lambda count, *key: coins)
        sides = hold_back(raw, fields, person, share)
        patch.setattr(noise, "coins", toss)
        return sides

    patch.setattr(job, "hold_back", split)
    patch.setattr(noise, "poisson_sample", lambda count, rate: np.flatnonzero(toss(count) < rate))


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
        yield patch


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
        given = {key: value for key, value in named.items() if key != "self"}
        if name == "threshold":  # how its keys are sliced is private, and of no consequence
            named["tallies"] = list(given.pop("tallies"))
            keys, counts = zip(*named["tallies"], strict=True)
            given |= {"keys": pa.concat_arrays(keys), "counts": np.concatenate(counts)}
        return trace.release(name, copy.deepcopy(given), mechanism(**named))

    return release


def _coins(table):
    """Everyone else keeps their coins from fit to fit. The added person's are zero, which wins."""
    draws = itertools.count()
    people_before = len({record.get(_PERSON) for record in table.records[: table.at]})

    def coins(count, *key):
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
    if isinstance(value, BaseEstimator):  # its other state holds addresses
        return fingerprint([[tree.nodes.tolist() for tree in step] for step in value._predictors])
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, dict):
        return [(key, fingerprint(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [fingerprint(item) for item in value]
    if hasattr(value, "__array__"):
        array = np.asarray(value.detach() if isinstance(value, torch.Tensor) else value)
        return array.shape, str(array.dtype), fingerprint(array.tobytes())
    if isinstance(value, torch.nn.Module):  # torch keys hooks by a count of all that it has made
        hooks = {"_state_dict_hooks": list(value._state_dict_hooks.values())}
        return type(value).__name__, fingerprint(vars(value) | hooks)
    if hasattr(value, "__dict__"):
        return type(value).__name__, fingerprint(vars(value))
    return repr(value)
