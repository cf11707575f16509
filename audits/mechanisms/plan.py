"""How an audit divides its fits. It is settled before any of them is made."""

from dataclasses import dataclass

from audits.mechanisms.canaries import MOST_HISTOGRAM_CANARIES
from audits.mechanisms.shadows import NEIGHBOURS

FEWEST_RUNS_WITH_SHADOWS = 200
"""Under this, a fit with many canaries is worth far more than a shadow fit with one."""
_MOST_CANARY_RUNS_BESIDE_SHADOWS = 100
_MOST_UNDECLARED_RUNS = 4
_MOST_SCALE = 20


@dataclass(frozen=True)
class Plan:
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
