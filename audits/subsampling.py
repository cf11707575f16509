"""Says which measures did not use every row or column."""

import math
from collections.abc import Iterator

from audits import closeness, fidelity, marginals, risks, utility, whole_histories
from audits.tables import Tables
from audits.targets import Targets


def subsampling(tables: Tables, targets: Targets, searched: int, has_target: bool) -> Iterator[str]:
    longest = max(map(len, (tables.real, tables.holdout, tables.synthetic)))
    members, held_back = int(tables.is_member.sum()), int((~tables.is_member).sum())
    yield (
        f"Membership attacks tried {targets.is_member.sum():,} of {members:,} members and "
        f"{(~targets.is_member).sum():,} of {held_back:,} held-back people, chosen at "
        "random. Another "
        f"{len(targets.reference):,} real rows were the attacker's reference."
    )
    if searched < len(tables.synthetic):
        yield f"Attacks searched a random {searched:,} of the synthetic rows."
    if tables.timeline:
        if len(tables.timeline.lengths(tables.synthetic)) > (most := whole_histories.MOST_SEARCHED):
            yield f"The closest history was sought among a random {most:,} synthetic people."
        if longest > fidelity.MOST_ROWS:
            yield f"Lags and transitions used at most {fidelity.MOST_ROWS:,} pairs of each table."
    if max(len(tables.synthetic), len(tables.holdout)) > closeness.MOST_QUERIES:
        yield (
            f"Distances to the closest record are of at most {closeness.MOST_QUERIES:,} random "
            "synthetic rows and as many held-back ones, each against all the real rows."
        )
    if max(members, held_back) > risks.MOST_PEOPLE_A_SIDE:
        yield f"Linkability and inference tried at most {risks.MOST_PEOPLE_A_SIDE:,} people a side."
    if longest > fidelity.MOST_ROWS:
        yield f"Fidelity used at most {fidelity.MOST_ROWS:,} random rows of each table."
    if math.comb(len(tables.columns), 3) > marginals.MOST_GROUPS:
        yield f"Marginals cover at most {marginals.MOST_GROUPS} random groups of each size."
    if len(tables.columns) > (most := fidelity.MOST_ASSOCIATED_COLUMNS):
        yield f"Associations and small groups cover the first {most} columns."
    if has_target and longest > utility.MOST_ROWS:
        yield f"Models were trained and tested on at most {utility.MOST_ROWS:,} random rows."
