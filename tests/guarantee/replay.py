"""Record and replay: fit two neighbouring tables, giving the second the first's noisy answers.

If the door is the only way to the rows, the second fit can then differ in nothing but the true
answers, and those by no more than the sensitivity that each query declared.
"""

import copy
import dataclasses
import hashlib
import re
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
from sklearn.base import BaseEstimator

import dpsynth
from dpsynth import Synthesizer
from dpsynth.io.parts import taken
from dpsynth.private import noise
from dpsynth.private.gradients import NoisyGradients
from dpsynth.private.mechanisms import Accountant, Thresholding
from dpsynth.private.rows import Rows
from dpsynth.private.table import PrivateTable
from dpsynth.private.teachers import ShardTeachers
from dpsynth.releasing.folder import MANIFEST
from dpsynth.releasing.reference import PUBLIC_KEY
from dpsynth.sampling.model import Model
from dpsynth.schema.unit import MOST_ROWS_PER_PERSON
from tests.guarantee.sensitivities import MOVEMENT

QUERIES = {
    PrivateTable: (
        *("capped", "ordered", "thinned", "limited"),
        *("count", "keys", "sum", "l1_error", "start_pate", "start_dpsgd"),
    ),
    ShardTeachers: ("vote",),
    NoisyGradients: ("step",),
}
"""Every way to ask about real rows. A test holds that there is no other."""
_TIME = re.compile(r"\d{4}-\d\d-\d\d(T[\d:.+Z]+)?")


class LeakError(AssertionError):
    pass


@dataclass(frozen=True)
class Release:
    query: str
    mechanism: object
    exact: object
    answer: object


@dataclass
class Trace:
    """One fit. `seen` is all that could be seen from outside the door, in order."""

    original: "Trace | None" = None
    seen: list = field(default_factory=list)
    releases: list = field(default_factory=list)
    query: str = ""
    """The one that is being answered."""
    receipt: object = None
    outcome: object = None
    files: dict = field(default_factory=dict)
    """These two are of a whole release."""

    def see(self, what, value):
        entry, place = (what, fingerprint(value)), len(self.seen)
        self.seen.append(entry)
        if self.original and self.original.seen[place : place + 1] != [entry]:
            raise LeakError(f"{what} differs, at step {place}")

    def release(self, mechanism, exact, answer):
        # Only unknown keys may vary in number.
        shape = None if isinstance(mechanism, Thresholding) else exact.shape
        self.see(f"the call to {type(mechanism).__name__}", (mechanism, shape))
        if self.original:
            answer = self.original.releases[len(self.releases)].answer
        self.releases.append(Release(self.query, mechanism, exact, answer))
        return copy.deepcopy(answer)

    def of(self, *queries):
        return [release for release in self.releases if release.query in queries]

    def movements(self, *queries):
        """For each release, how far its exact answer moved, as a share of its sensitivity."""
        return [
            MOVEMENT[type(ours.mechanism)](ours.mechanism, ours.exact, theirs.exact)
            for ours, theirs in zip(self.releases, self.original.releases, strict=True)
            if ours.query in queries or not queries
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
            query = trace.releases[place].query
            raise LeakError(f"release {place} ({query}) moved {moved:g} times its sensitivity")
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
    with (
        tempfile.TemporaryDirectory() as name,
        _watched(trace, table, 0.0 if held else 0.999) as patch,
    ):
        folder, sample = Path(name), Model.sample
        patch.setattr(Model, "sample", lambda model, rows, where, _: sample(model, rows, where, 1))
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


@contextmanager
def _watched(trace, table, holdout_coin=None):
    with pytest.MonkeyPatch.context() as patch:
        coins = _Coins(patch, table, holdout_coin)
        patch.setattr(noise, "coins", coins.toss)
        patch.setattr(noise, "poisson_sample", partial(coins.poisson_sample, trace))
        patch.setattr(noise, "draws", _draws(trace))
        watch(patch, trace)
        yield patch


def watch(patch, trace):
    """Have `trace` see every query and every release."""
    release = Accountant.release

    def releasing(accountant, mechanism, answer):
        if isinstance(mechanism, Thresholding):  # how its keys are sliced is private
            answer = list(answer)
            exact = [pair for k, n in answer for pair in zip(k.to_pylist(), n, strict=True)]
        else:
            exact = answer.copy()
        return trace.release(mechanism, exact, release(accountant, mechanism, answer))

    patch.setattr(Accountant, "release", releasing)
    for door, names in QUERIES.items():
        for name in names:
            patch.setattr(door, name, _asking(trace, door, name))


def _asking(trace, door, name):
    query = getattr(door, name)

    def ask(asked, *arguments, **keywords):
        trace.see(f"the call to {door.__name__}.{name}", (arguments, keywords))
        trace.query = name
        answer = query(asked, *arguments, **keywords)
        trace.see(f"the answer of {door.__name__}.{name}", answer)
        return answer

    return ask


class _Coins:
    """Everyone else keeps their coins from fit to fit. The added person's are zero, which wins.

    The first key of a release is the holdout's, for which they have `holdout_coin`.
    """

    def __init__(self, patch, table, holdout_coin):
        self._own_coins = [] if holdout_coin is None else [holdout_coin]
        self._streams, self._added = {}, {}
        total, real = len(table.records) + len(table.added), Rows.__init__
        self._rows = {total: np.isin(np.arange(total), table.at + np.arange(len(table.added)))}

        def opening(rows, part, view):
            real(rows, part, view)
            if view.tie_key == PUBLIC_KEY:
                return
            added = self._rows[len(rows)]  # each subset of the table is known by its length
            people = np.bincount(rows.owners, added) > 0
            self._added = {len(people): people, len(rows): added}
            self._current = added

        def taking(raw, chosen):
            self._rows[len(chosen)] = self._current[chosen]
            return taken(raw, chosen)

        patch.setattr(Rows, "__init__", opening)
        patch.setattr("dpsynth.private.rows.taken", taking)

    def toss(self, count, key=None, stream=0):
        if key and abs(key - PUBLIC_KEY) <= MOST_ROWS_PER_PERSON:
            return np.random.default_rng(0).random(count)
        added = self._added[count]
        toss = self._streams.setdefault(key or object(), len(self._streams))
        coins = np.full(count, self._own_coins[toss] if toss < len(self._own_coins) else 0.0)
        coins[~added] = np.random.default_rng(toss).random(np.sum(~added))
        return coins

    def poisson_sample(self, trace, count, rate):
        trace.see("the sampling rate", rate)
        return np.flatnonzero(self.toss(count) < rate)


def _draws(trace):
    """All rows of a step get the same draws, so that the added person shifts no one else's."""

    def draws(rows, each):
        step = np.random.default_rng(len(trace.releases))
        return np.tile(step.standard_normal(each, dtype=np.float32), (rows, 1))

    return draws


def fingerprint(value):
    """A snapshot that compares by content, to the last bit, in this process or in another."""
    if isinstance(value, tuple(QUERIES)):
        return type(value).__name__
    if isinstance(value, BaseEstimator):  # its other state holds addresses
        return fingerprint([[tree.nodes.tolist() for tree in step] for step in value._predictors])
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if value is None or isinstance(value, str | int | float | np.generic | torch.dtype):
        return repr(value)
    if isinstance(value, dict):
        return [(fingerprint(key), fingerprint(item)) for key, item in value.items()]
    if isinstance(value, list | tuple | range):
        return [fingerprint(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(repr(fingerprint(item)) for item in value)
    if isinstance(value, np.ndarray | torch.Tensor | pa.Array):
        array = np.asarray(value.detach() if isinstance(value, torch.Tensor) else value)
        return array.shape, str(array.dtype), fingerprint(array.tobytes())
    if isinstance(value, torch.nn.Module):  # torch keys hooks by a count of all that it has made
        hooks = {"_state_dict_hooks": list(value._state_dict_hooks.values())}
        return type(value).__name__, fingerprint(vars(value) | hooks)
    if hasattr(value, "__qualname__"):  # a function or a class
        return value.__qualname__
    if dataclasses.is_dataclass(value):
        parts = {part.name: getattr(value, part.name) for part in dataclasses.fields(value)}
        return type(value).__name__, fingerprint(parts)
    if isinstance(value, slice):
        return fingerprint((value.start, value.stop, value.step))
    return type(value).__name__, fingerprint(vars(value))
