"""Runs an audit's fits in parallel, and turns them into bounds."""

import math
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from numbers import Integral, Real
from typing import Any

import joblib
import numpy as np

from audits.errors import AuditError
from audits.evidence import CONFIDENCE
from audits.mechanisms import canaries
from audits.mechanisms.many_runs import shadow_bound
from audits.mechanisms.one_run import canary_bound
from audits.mechanisms.plan import Plan
from audits.mechanisms.results import MechanismAudit
from audits.mechanisms.shadows import NEIGHBOURS
from audits.mechanisms.subject import FitAndSample, Subject

_MOST_RUNS = 1_000_000
_MOST_DEFAULT_JOBS = 8  # each worker holds its own copy of the mechanism's libraries
Spread = Callable[[Iterable[Callable[[], Any]]], Iterable[Any]]
"""Makes the calls, wherever it likes, and gives their results in order."""


def audit_mechanism(
    fit_and_sample: FitAndSample,
    *,
    epsilon: float,
    delta: float,
    runs: int,
    jobs: int | None = None,
    undeclared: bool = True,
    name: str = "mechanism",
    progress: Callable[[int, int], None] = lambda done, total: None,
    seed: int | None = None,
    spread: Spread | None = None,
) -> MechanismAudit:
    """Try to refute, in `runs` fits, a claim of (ε, δ) for adding or removing one row."""
    _check(epsilon, delta, runs, jobs)
    plan = Plan.of(runs, epsilon, delta, undeclared)
    random = np.random.default_rng(seed)
    declared = partial(canaries.declared, scale=plan.scale)
    fits: dict[Any, list[Callable[..., Any]]] = {
        "declared": [partial(declared, tagged=plan.tagged)] * plan.declared_runs,
        "undeclared": [partial(canaries.undeclared, scale=plan.scale)] * plan.undeclared_runs,
    }
    pairs = NEIGHBOURS if plan.shadow_runs else {}
    for title, pair in pairs.items():
        for side in (True, False):
            fit = partial(pair.fit, scale=plan.scale, with_target=side)
            fits[title, side] = [fit] * plan.shadow_runs
    jobs = min(jobs or min(joblib.cpu_count(), _MOST_DEFAULT_JOBS), runs)
    seen = _run(fits, Subject(fit_and_sample), spread or partial(_locally, jobs), random, progress)

    families = defaultdict(list)
    for found in seen["declared"] + seen["undeclared"]:
        for title, family in found.items():
            families[title].append(family)
    error = (1 - CONFIDENCE) / (len(families) + len(pairs))
    bounds = [canary_bound(title, found, delta, error, random) for title, found in families.items()]
    for title, pair in pairs.items():
        with_target, without = np.array(seen[title, True]), np.array(seen[title, False])
        bounds.append(shadow_bound(title, pair, with_target, without, delta, error))
    return MechanismAudit(name, float(epsilon), float(delta), int(runs), tuple(bounds))


def _run(
    fits: dict[Any, list[Callable[..., Any]]],
    subject: Subject,
    spread: Spread,
    random: np.random.Generator,
    progress: Callable[[int, int], None],
) -> dict[Any, list[Any]]:
    queue = [(group, fit) for group, members in fits.items() for fit in members]
    # In random order, so that a mechanism that drifts from call to call treats both sides alike.
    queue = [queue[at] for at in random.permutation(len(queue))]
    calls = (partial(fit, subject, random.spawn(1)[0]) for _, fit in queue)
    seen = defaultdict(list)
    progress(0, len(queue))
    for done, result in enumerate(spread(calls)):
        seen[queue[done][0]].append(result)
        progress(done + 1, len(queue))
    return seen


def _locally(jobs: int, calls: Iterable[Callable[[], Any]]) -> Iterable[Any]:
    try:
        yield from joblib.Parallel(jobs, return_as="generator")(joblib.delayed(c)() for c in calls)
    except pickle.PicklingError as error:
        raise AuditError("The mechanism cannot be sent to another process. Pass jobs=1.") from error


def _check(epsilon: float, delta: float, runs: int, jobs: int | None) -> None:
    if not (isinstance(epsilon, Real) and 0 < float(epsilon) < math.inf):
        raise AuditError(
            f"An audit tests a claim of a finite ε above 0, not {epsilon!r}. Give the ε that the "
            "mechanism promises."
        )
    if not (isinstance(delta, Real) and 0 <= float(delta) < 1):
        raise AuditError(f"delta must be at least 0 and below 1, not {delta!r}. 1e-6 is common.")
    if not (isinstance(runs, Integral) and 1 <= runs <= _MOST_RUNS):
        raise AuditError(
            f"runs must be a whole number from 1 to {_MOST_RUNS:,}, not {runs!r}. "
            "It is how many times the mechanism is fitted."
        )
    if jobs is not None and not (isinstance(jobs, Integral) and jobs >= 1):
        raise AuditError(
            f"jobs must be a whole number, 1 or more, not {jobs!r}. Leave it out to use the "
            "cores that there are."
        )
