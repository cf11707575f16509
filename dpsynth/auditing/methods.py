"""Audits a method itself, ours or anyone's, on made-up tables. No user's ledger is touched."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from accounting import DEFAULT_DELTA, Ledger
from audits import AuditError
from audits.mechanisms import FitAndSample, MechanismAudit, audit_mechanism
from dpsynth.errors import InputError
from dpsynth.io.cluster import Client, connected
from dpsynth.io.parts import in_order
from dpsynth.io.paths import temporary_folder
from dpsynth.progress import Progress, check_progress, silent
from dpsynth.registry import METHODS, stored_method
from dpsynth.synthesizer import Frame, Synthesizer

if TYPE_CHECKING:
    from dpsynth.methods.neural.models.generator import Generator

STAGE = "Fits on made-up tables"
MARGINAL_RUNS = 1500  # set by hand
SLOW_RUNS = 16
"""For a network, or a function of unknown cost: enough for canaries, but not for shadow fits."""
_PERSON, _TIME, _LENGTH = "person", "time", 3


def audit_method(
    method: "str | type[Generator] | FitAndSample",
    *,
    epsilon: float,
    delta: float = DEFAULT_DELTA,
    privacy: str | None = None,
    warm_start: float | None = None,
    settings: Mapping[str, object] | None = None,
    runs: int | None = None,
    jobs: int | None = None,
    undeclared: bool = True,
    progress: Progress = silent,
    scheduler: str | Client = None,
) -> MechanismAudit:
    """Try to refute a method's claim of (ε, δ) for adding or removing one row.

    `method` is whatever `Synthesizer` takes, or a function that fits afresh on a pandas frame and
    returns synthetic rows as another. If the function has a parameter called `schema`, it gets
    what is public about the table, as a Table Schema dict; and in `rows`, how many to draw. For a
    tool that needs every label and bound declared, pass `undeclared=False`.

    `runs` is the number of fits, and `jobs` how many are made at once. Every fit must draw
    fresh noise, or a sound method will be refuted. A random generator that the function holds is
    copied to each worker, which then repeats its noise, so a function has one job unless told.
    """
    check_progress(progress)
    if isinstance(method, str | type):
        synthesizer = Synthesizer(
            method,
            epsilon=epsilon,
            delta=delta,
            privacy=privacy,
            warm_start=warm_start,
            settings=settings,
        )
        chosen = synthesizer.chosen_method(_is_sequential(method))
        name, usual_runs = chosen.name, SLOW_RUNS if chosen.neural else MARGINAL_RUNS
        method = partial(fit_and_sample, synthesizer)
    elif not callable(method):
        raise InputError(
            f"A method to audit is a name or a function, not {type(method).__name__}. "
            "The function takes a data frame, and returns synthetic rows."
        )
    elif privacy or settings or warm_start is not None:
        raise InputError(
            "privacy, warm_start and settings apply to dpsynth's own methods. "
            "Leave them out, and set the function's options inside it."
        )
    else:
        name, usual_runs = getattr(method, "__name__", type(method).__name__), SLOW_RUNS
        jobs = 1 if jobs is None else jobs
    try:
        with connected(scheduler) as client:
            return audit_mechanism(
                method,
                epsilon=epsilon,
                delta=delta,
                runs=usual_runs if runs is None else runs,
                jobs=jobs,
                undeclared=undeclared,
                name=name,
                progress=partial(progress, STAGE),
                spread=None if client is None else partial(_on_cluster, client),
            )
    except AuditError as error:
        raise InputError(str(error)) from error.__cause__


def _on_cluster(client: Client, fits: Iterable[Callable[[], Any]]) -> Iterator[Any]:
    """Not by joblib, which would wait for ever once the workers were gone."""
    try:
        yield from in_order(client, operator.call, fits)
    except TypeError as error:  # Dask's, since the mechanism's own come as an AuditError
        raise InputError(
            "The mechanism cannot be sent to the cluster. Leave out the scheduler, and pass jobs=1."
        ) from error


def fit_and_sample(
    synthesizer: Synthesizer, frame: Frame, schema: dict[str, Any], rows: int
) -> Frame:
    """Rows from an ordinary fit of a copy, charged to a ledger that lasts no longer than it."""
    synthesizer = replace(synthesizer)
    unit: dict[str, Any] = {"person": "none"}
    if _is_sequential(synthesizer.method):
        frame, schema = _as_histories(frame, schema)
        unit = {"person": _PERSON, "time": _TIME}
    with temporary_folder() as folder:
        ledger = Ledger(folder / "ledger.sqlite")
        ledger.set_budget("made-up", math.inf)
        synthesizer.fit(frame, schema=schema, ledger=ledger, dataset="made-up", **unit)
    return synthesizer.sample(rows)


def _is_sequential(method: object) -> bool:
    return isinstance(method, str) and method in METHODS and stored_method(method).sequential


def _as_histories(frame: Frame, schema: dict[str, Any]) -> tuple[Frame, dict[str, Any]]:
    """Each row becomes a person who repeats it, so that a canary is a whole history."""
    people, times = np.divmod(np.arange(_LENGTH * len(frame)), _LENGTH)
    bounds = {"required": True, "minimum": 0, "maximum": _LENGTH - 1}
    fields = [
        {"name": _PERSON, "type": "integer"},
        {"name": _TIME, "type": "integer", "constraints": bounds},
    ]
    repeated = frame.iloc[people].reset_index(drop=True).assign(**{_PERSON: people, _TIME: times})
    return repeated, {"fields": [*schema["fields"], *fields]}
