"""The privacy criteria: are members any closer to the synthetic rows than held-back people are?"""

from collections.abc import Sequence

import numpy as np

from dpsynth.private.comparisons import Novel
from dpsynth.private.expressions import Least
from dpsynth.private.mechanisms import NoisyCounts
from dpsynth.releasing.criteria import UNKNOWN, Criterion, Estimate, Split, Z
from dpsynth.releasing.policy import Privacy
from dpsynth.releasing.reference import Reference

_REMEDY = "Do not release these rows. Use a smaller ε, and audit the method."
FEWEST_TRIED = 4000  # people of each split, if it has as many; set by hand
_ROOM = 3  # an honest table's interval should span no more than the limit over this


def closeness(limits: Privacy, reference: Reference, splits: Sequence[Split]) -> list[Criterion]:
    """Membership advantage and closest record, from one query on as many people as they need."""
    nearness, close = reference.nearness()
    wanted = max(
        _people_needed(limits.max_membership_advantage, 0.5),
        _people_needed(limits.max_closeness_excess, close),
    )
    counts = []
    for split in splits:
        tried = split.by_person.thinned(max(wanted, FEWEST_TRIED) / max(split.people.values[0], 1))
        noisy = tried.count(Least(nearness), split.cost("closeness"))
        counts.append(NoisyCounts(noisy.values[1:], noisy.sigma))  # no distance is missing
    excesses = [_excess(counts, radii) for radii in range(1, len(counts[0].values))]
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
            f"people. {close:.0%} of synthetic rows are that close to another.",
            limits.max_closeness_excess,
            excesses[0],
            _REMEDY,
        ),
    ]
    return [criterion for criterion in criteria if criterion.threshold != 1]


def _people_needed(limit: float, share: float) -> float:
    """Of each split, to tell whether two shares of about this size differ by `limit`."""
    share = min(share, 0.95)  # real people may vary though no synthetic row does
    return 2 * (_ROOM * Z / limit) ** 2 * share * (1 - share)


def copies(limits: Privacy, reference: Reference, splits: Sequence[Split]) -> list[Criterion]:
    """Whether members have a row repeated exactly more often than held-back people do."""
    novel = Novel(list(reference.columns.values()), np.column_stack([*reference.values.values()]))
    counts = [split.by_person.count(Least(novel), split.cost("copies")) for split in splits]
    description = "The share of members with a row repeated exactly, less that of held-back people."
    excess = _excess(counts, 1)
    return [
        Criterion.measured("exact copies", description, limits.max_copy_excess, excess, _REMEDY)
    ]


def _excess(counts: Sequence[NoisyCounts], buckets: int) -> Estimate:
    (members, first), (held_back, second) = (_share(split, buckets) for split in counts)
    sigma = np.hypot(first, second)
    return UNKNOWN if np.isinf(sigma) else Estimate.about(members - held_back, sigma, -1, 1)


def _share(counts: NoisyCounts, buckets: int) -> tuple[float, float]:
    """Of the people in the first `buckets`, with an error that is of both noise and sampling."""
    total, others = counts.values.sum(), len(counts.values) - buckets
    if total < max(2 * Z * counts.sigma * np.sqrt(len(counts.values)), 1):
        return 0.5, np.inf
    share = float(counts.values[:buckets].sum() / total)
    # Drawn toward a half, so that a share near zero does not claim to be exact.
    doubt = min((Z * counts.sigma + Z**2 / 2) / total, 0.5)
    wary = float(np.clip(share, doubt, 1 - doubt))
    noise = counts.sigma**2 * (buckets * (1 - wary) ** 2 + others * wary**2) / total**2
    return share, float(np.sqrt(noise + wary * (1 - wary) / total))
