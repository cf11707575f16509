"""The privacy criteria: are members any closer to the synthetic rows than held-back people are?"""

from collections.abc import Sequence

import numpy as np

from dpsynth.private.mechanisms import NoisyCounts
from dpsynth.private.scores import Repeated
from dpsynth.releasing.criteria import UNKNOWN, Criterion, Estimate, Z
from dpsynth.releasing.rules import Privacy
from dpsynth.releasing.sides import Side
from dpsynth.releasing.yardstick import CLOSE, Yardstick

_REMEDY = "Do not release these rows. Use a smaller ε, and audit the method."
_FEWEST_TRIED = 4000
_ROOM = 3  # an honest table's interval should span no more than the limit over this


def closeness(limits: Privacy, yardstick: Yardstick, sides: Sequence[Side]) -> list[Criterion]:
    """One query settles both criteria. It tries only as many people as their limits call for."""
    wanted = max(
        2 * (_ROOM * Z / limit) ** 2 * share * (1 - share)
        for limit, share in (
            (limits.max_membership_advantage, 0.5),
            (limits.max_closeness_excess, CLOSE),
        )
    )
    counts = [
        side.table.grade_people(
            yardstick.reading,
            yardstick.nearness,
            min(max(wanted, _FEWEST_TRIED) / side.people, 1),
            side.cost("closeness"),
        )
        for side in sides
    ]
    excesses = [_excess(counts, grades) for grades in range(1, yardstick.nearness.size)]
    criteria = [
        Criterion.measured(
            "membership advantage",
            "The share of members whom the best distance attack accuses, less that of held-back "
            "people.",
            limits.max_membership_advantage,
            Estimate(*map(max, zip(*excesses, strict=True))),
            _REMEDY,
        ),
        Criterion.measured(
            "closest record",
            "The share of members who have a very close synthetic row, less that of held-back "
            f"people. {CLOSE:.0%} of synthetic rows are that close to another.",
            limits.max_closeness_excess,
            excesses[0],
            _REMEDY,
        ),
    ]
    return [criterion for criterion in criteria if criterion.threshold != 1]


def copies(limits: Privacy, yardstick: Yardstick, sides: Sequence[Side]) -> list[Criterion]:
    score = Repeated(yardstick.rows)
    counts = [s.table.grade_people(yardstick.reading, score, 1, s.cost("copies")) for s in sides]
    description = "The share of members with a row repeated exactly, less that of held-back people."
    excess = _excess(counts, 1)
    return [
        Criterion.measured("exact copies", description, limits.max_copy_excess, excess, _REMEDY)
    ]


def _excess(counts: Sequence[NoisyCounts], grades: int) -> Estimate:
    (members, first), (held_back, second) = (_share(side, grades) for side in counts)
    sigma = np.hypot(first, second)
    return UNKNOWN if np.isinf(sigma) else Estimate.about(members - held_back, sigma, -1, 1)


def _share(counts: NoisyCounts, grades: int) -> tuple[float, float]:
    """Of the people in the first `grades`, with an error that is of both noise and sampling."""
    total, others = counts.values.sum(), len(counts.values) - grades
    if total < max(2 * Z * counts.sigma * np.sqrt(len(counts.values)), 1):
        return 0.5, np.inf
    share = float(counts.values[:grades].sum() / total)
    # Drawn toward a half, so that a share near zero does not claim to be exact.
    doubt = min((Z * counts.sigma + Z**2 / 2) / total, 0.5)
    wary = float(np.clip(share, doubt, 1 - doubt))
    noise = counts.sigma**2 * (grades * (1 - wary) ** 2 + others * wary**2) / total**2
    return share, float(np.sqrt(noise + wary * (1 - wary) / total))
