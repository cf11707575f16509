"""What an event costs, as μ² plus a δ slack.

A cost (μ², s) promises δ(ε) ≤ δ_μ(ε) + s at every ε ≥ 0, for adding a person and for removing one.
Costs add up, even when each query and its cost are chosen after seeing the earlier answers.

Proof. Write H_γ(P, Q) = ∫(p − γq)₊, so that δ(ε) is H at γ = e^ε, and h_μ(γ) for H of N(μ, 1)
against N(0, 1).

1. The promise extends to γ < 1. For any pair, H_γ(P, Q) = 1 − γ + γ·H_{1/γ}(Q, P), and the other
   direction's promise bounds that by h_μ(γ) + γs. So H_γ(P, Q) ≤ h_μ(γ) + s at every γ ≥ 0.
2. Let a first answer x have the pair (P, Q) and the cost (μ², s), and let all that follows it cost
   at most (ν², t), whatever x was. Integrating out what follows, then x, with y ~ N(ν, 1):

       H_γ(both) = E_{x~P} H_{γq(x)/p(x)}(what follows x)
                 ≤ E_{x~P} h_ν(γq(x)/p(x)) + t    =  H_γ(P × N(ν, 1), Q × N(0, 1)) + t
                 = E_y H_{γ·exp(ν²/2 − νy)}(P, Q) + t
                 ≤ E_y h_μ(γ·exp(ν²/2 − νy)) + s + t    =  h_√(μ² + ν²)(γ) + s + t

3. Under a budget (M, S), what follows the first answer has (M − μ², S − s) whatever x was. So by
   induction on the number of answers, a fit, and an account of fits, keeps the promise (M, S).

The argument from trade-off functions, which takes a mechanism for μ-GDP but for a chance s, would
need the stronger premise δ(ε) ≤ s + (1 − s)·δ_μ(ε). This one does not.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from accounting.events import Event, Schedule, stepwise_mu_squared
from accounting.gdp import Floats, last_safe, log_delta_curve
from accounting.moments import moments_epsilon, moments_log_delta, threshold_delta
from accounting.prv import prv_curve


@dataclass(frozen=True)
class Cost:
    """A privacy cost: μ² of Gaussian DP, and `delta`, its δ slack."""

    mu_squared: float
    delta: float = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.mu_squared + other.mu_squared, self.delta + other.delta)


def cost(event: Event, slack: float = 0.0) -> Cost:
    """The cost of `event`. Only a fixed schedule spends `slack`, which lowers its μ²."""
    if not 0 <= slack < 1:
        raise ValueError(f"slack must lie in [0, 1), not {slack}")
    if isinstance(event, Schedule):
        return Cost(_schedule_mu_squared(event, slack), slack)
    return Cost(stepwise_mu_squared(event), threshold_delta([event]))


@dataclass(frozen=True)
class Curve:
    """Upper bounds on ln δ(ε) at rising values of ε, from 0 to where δ is within the slack."""

    epsilons: Floats
    log_deltas: Floats
    slack: float

    @classmethod
    def from_moments(cls, event: Schedule, slack: float) -> "Curve":
        """The curve that the moments accountant gives for a schedule."""
        # Closely spaced near 0, where a step in ε costs the most μ.
        epsilons = moments_epsilon([event], slack * 0.99) * np.linspace(0, 1, 2048) ** 2
        return cls(epsilons, moments_log_delta(event, epsilons), slack)

    def is_covered_by(self, mu: float) -> bool:
        """Whether δ(ε) ≤ δ_μ(ε) + slack at every ε, between the grid's points too.

        Both curves fall, so it is enough that ours at the start of each interval is under the
        Gaussian's at its end. Logarithms keep the digits of δ near 0 and near 1 alike.
        """
        log_slack = math.log(self.slack)
        (starts,) = np.nonzero(self.log_deltas[:-1] > log_slack)
        ours = self.log_deltas[starts]
        excess = ours + np.log1p(-np.exp(log_slack - ours))
        return bool(np.all(excess <= log_delta_curve(mu, self.epsilons[starts + 1])))


@lru_cache(maxsize=256)
def _schedule_mu_squared(event: Schedule, slack: float) -> float:
    stepwise = stepwise_mu_squared(event)
    if slack == 0 or stepwise in (0, math.inf):
        return stepwise
    moments = Curve.from_moments(event, slack)
    # Both bounds hold at every ε, so the moments take over just where PRV runs out of digits.
    from_prv = np.log(prv_curve([event], slack)(moments.epsilons))
    curve = Curve(moments.epsilons, np.minimum(moments.log_deltas, from_prv), slack)
    ceiling = math.sqrt(stepwise)
    mu = last_safe(curve.is_covered_by, safe=ceiling, unsafe=ceiling * 1e-12, tolerance=1e-7)
    return min(stepwise, mu * mu)
