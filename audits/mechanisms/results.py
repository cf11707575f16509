"""What an audit of a mechanism found, as figures and in words."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from audits.evidence import CONFIDENCE
from audits.mechanisms.plan import FEWEST_RUNS_WITH_SHADOWS


@dataclass(frozen=True)
class Bound:
    name: str
    kind: Literal["canaries", "shadows"]
    runs: int
    epsilon: float
    """The true ε is at least this. All of an audit's bounds hold together at its confidence."""
    reach: float
    """The bound that this test would have given, had every guess been right."""
    evidence: str


@dataclass(frozen=True)
class MechanismAudit:
    method: str
    claimed_epsilon: float
    delta: float
    runs: int
    bounds: tuple[Bound, ...]

    @property
    def lower_bound(self) -> float:
        return max(bound.epsilon for bound in self.bounds)

    @property
    def refuted(self) -> bool:
        return self.lower_bound > self.claimed_epsilon

    @property
    def verdict(self) -> Literal["refuted", "not refuted", "inconclusive"]:
        if self.refuted:
            return "refuted"
        return "inconclusive" if len(self._blind) == len(self.bounds) else "not refuted"

    @property
    def findings(self) -> list[str]:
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
