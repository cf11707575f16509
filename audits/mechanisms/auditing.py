"""One audit of a mechanism: divides its fits, runs them in parallel, and says what they show."""

import math
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any, Literal

import joblib
import numpy as np

from audits.attacks.evidence import CONFIDENCE
from audits.errors import AuditError
from audits.mechanisms import canaries
from audits.mechanisms.canaries import MOST_HISTOGRAM_CANARIES, canary_bound
from audits.mechanisms.shadows import NEIGHBOURS, shadow_bound
from audits.mechanisms.subject import Bound, FitAndSample, Subject

FEWEST_RUNS_WITH_SHADOWS = 200
"""Under this, a fit with many canaries is worth far more than a shadow fit with one."""
_MOST_CANARY_RUNS_BESIDE_SHADOWS, _MOST_UNDECLARED_RUNS, _MOST_SCALE = 100, 4, 20
"""Limits on the plan. These and the one above were set by hand."""
_MOST_RUNS = 1_000_000
_MOST_DEFAULT_JOBS = 8  # each worker holds its own copy of the mechanism's libraries
Spread = Callable[[Iterable[Callable[[], Any]]], Iterable[Any]]
"""Makes the calls, wherever it likes, and gives their results in order."""


@dataclass(frozen=True)
class MechanismAudit:
    """The lower bounds on ε that the tests gave, beside the claim."""

    method: str
    claimed_epsilon: float
    delta: float
    runs: int
    bounds: tuple[Bound, ...]

    @property
    def lower_bound(self) -> float:
        """The highest of the bounds."""
        return max(bound.epsilon for bound in self.bounds)

    @property
    def refuted(self) -> bool:
        """Whether a bound is above the claimed ε."""
        return self.lower_bound > self.claimed_epsilon

    @property
    def verdict(self) -> Literal["refuted", "not refuted", "inconclusive"]:
        """It is inconclusive if no test had enough runs to refute the claim."""
        if self.refuted:
            return "refuted"
        return "inconclusive" if len(self._blind) == len(self.bounds) else "not refuted"

    @property
    def findings(self) -> list[str]:
        """The verdict and its limits, in plain words."""
        claim = f"ε={self.claimed_epsilon:g} at δ={self.delta:g}"
        shown = f"at least {self.lower_bound:.2f}, with {CONFIDENCE:.0%} confidence over all tests"
        if self.refuted:
            names = ", ".join(b.name for b in self.bounds if b.epsilon > self.claimed_epsilon)
            return [f"The claim of {claim} is refuted: ε is {shown}. It leaks through: {names}."]
        if self.verdict == "inconclusive":
            return [
                f"Inconclusive: the runs are too few for any test to refute {claim}, whatever "
                "the mechanism did. Use more runs, or audit it at a smaller ε."
            ]
        findings = [
            f"The claim of {claim} is not refuted: the attacks show only that ε is {shown}.",
            "A low bound is evidence and not proof. These attacks see only synthetic rows, so they "
            "miss small faults, and a stronger attack may find more.",
        ]
        if self._blind:
            findings.append(f"Runs were too few to say anything of: {', '.join(self._blind)}.")
        if all(bound.kind != "shadows" for bound in self.bounds):
            findings.append(f"No shadow fits were made: they need {FEWEST_RUNS_WITH_SHADOWS} runs.")
        return findings

    def to_dict(self) -> dict[str, Any]:
        """The figures and the findings, ready for JSON."""
        return asdict(self) | {
            "bounds": [asdict(bound) for bound in self.bounds],
            "confidence": CONFIDENCE,
            "lower_bound": self.lower_bound,
            "refuted": self.refuted,
            "verdict": self.verdict,
            "findings": self.findings,
        }

    def __str__(self) -> str:
        lines = [
            f"{bound.name}: ε ≥ {bound.epsilon:.2f} ({bound.evidence})" for bound in self.bounds
        ]
        return "\n".join([*self.findings, *lines])

    @property
    def _blind(self) -> list[str]:
        return [bound.name for bound in self.bounds if bound.reach <= self.claimed_epsilon]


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


@dataclass(frozen=True)
class Plan:
    """How an audit divides its fits. It is settled before any of them is made."""

    declared_runs: int
    undeclared_runs: int
    shadow_runs: int
    """On each table of each neighbouring pair."""
    tagged: int
    """How many histogram canaries each fit has."""
    scale: int
    """A factor on the plain rows, which must stand out from the noise for a model to be fitted."""

    @classmethod
    def of(cls, runs: int, epsilon: float, delta: float, undeclared: bool) -> "Plan":
        """Divide `runs` fits, for a claim of (ε, δ)."""
        shadow_runs = 0
        if runs >= FEWEST_RUNS_WITH_SHADOWS:
            spare = runs - min(runs // 5, _MOST_CANARY_RUNS_BESIDE_SHADOWS)
            shadow_runs = spare // (2 * len(NEIGHBOURS))
        runs -= 2 * len(NEIGHBOURS) * shadow_runs
        # What is copied from the data shows at once, so few fits look for it.
        looks = min(max(runs // 8, 1), _MOST_UNDECLARED_RUNS, runs - 1) if undeclared else 0
        # Each canary may be given away with chance δ, so too many of them weaken the bound.
        wanted = min(max(0.006 / max(delta, 1e-12), 256), 20_000)
        tagged = min(max(int(wanted / (runs - looks)), 32), MOST_HISTOGRAM_CANARIES)
        scale = min(max(round(1 / epsilon), 1), _MOST_SCALE)
        return cls(runs - looks, looks, shadow_runs, tagged, scale)
