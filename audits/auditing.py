"""One audit, from three frames to a report."""

import math
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from audits.arrays import at_most
from audits.attacks.closeness import MOST_PEOPLE_A_SIDE, MOST_QUERIES, Copies, Dcr, Risks
from audits.attacks.evidence import corrected
from audits.attacks.membership import Ceiling, Membership, smallest_visible_leak
from audits.attacks.neighbours import Search, Space
from audits.attacks.scores import MOST_SEARCHED_HISTORIES, Targets, run_attacks
from audits.binning import MOST_GROUPS
from audits.errors import AuditError
from audits.fidelity import utility
from audits.fidelity.distributions import MOST_ASSOCIATED_COLUMNS, MOST_ROWS, Fidelity
from audits.fidelity.histories import Histories
from audits.fidelity.utility import Utility
from audits.report.page import Report
from audits.report.results import Provenance, Sizes, Verdict
from audits.tables import Tables, columns_that_differ, refuse_shared_people

FALSE_ALARM_RATE = 0.01
_LARGEST_UNSEEN_LEAK = 0.05
"""Finding no leak counts only if the control caught one of this share. Set by hand."""
_MOST_SEARCHED_ROWS = 1_000_000
_TESTS_IN_AN_ATTACK = 4  # the top scorers and the AUC, for everyone and for outliers


def audit(
    real: pd.DataFrame,
    holdout: pd.DataFrame,
    synthetic: pd.DataFrame,
    *,
    person: str | None = None,
    time: str | None = None,
    target: str | None = None,
    identifiers: Collection[str] = (),
    ceiling: Ceiling | None = None,
    synthetic_file: Path | None = None,
    seed: int = 0,
    search: Search | None = None,
    own_split: bool = False,
) -> Report:
    """Judge `synthetic`, which was made from `real` and without sight of `holdout`.

    The real frame's dtypes say which columns are numbers, times and labels. With a `time`, each
    person's rows are also judged as a history. `synthetic_file` is where `synthetic` was read from.
    `search` takes over the matrix products that find each row's neighbours.
    `own_split` says that the caller drew the holdout, so no one can be in both real tables.
    """
    random = np.random.default_rng(seed)
    tables = Tables.of((real, holdout, synthetic), person, identifiers, target, time)
    if not own_split:
        refuse_shared_people(tables)
    by_name = {column.name: column for column in tables.columns}
    if target is not None and target not in by_name:
        raise AuditError(
            f"The target {target!r} is no column, or identifies people. Choose another."
        )
    space, targets = Space(tables.columns, search), Targets.choose(tables, random)
    searched = at_most(_MOST_SEARCHED_ROWS, tables.synthetic, random)

    scores = run_attacks(tables, space, targets, searched, random)
    membership = Membership.of(scores, targets.is_member, ceiling)
    dcr, copies = Dcr.of(tables, space, random), Copies.of(tables)
    three_risks = Risks.of(tables, searched, random, search)
    p_values = membership.p_values | three_risks.p_values
    p_values["closest record"] = dcr.nearest_to_a_synthetic_row.p_value
    p_values["exact copies"] = corrected(
        [c.p_value for c in (copies.people, copies.identifiers) if c]
    )
    level = FALSE_ALARM_RATE / len(p_values)
    signs = sorted((name for name, p in p_values.items() if p < level), key=p_values.__getitem__)

    share_searched = len(searched) / len(tables.synthetic)
    visible = smallest_visible_leak(
        tables, targets, scores, share_searched, level / _TESTS_IN_AN_ATTACK, random, search
    )
    differing = columns_that_differ(tables, random)
    verdict: Verdict = "inconclusive"
    if signs and (differing or not membership.is_faint(signs)):
        verdict = "leak"
    elif signs:
        verdict = "faint signal"
    elif visible is not None and visible <= _LARGEST_UNSEEN_LEAK and not differing:
        verdict = "no leak found"
    return Report(
        verdict=verdict,
        leak_detected=verdict == "leak",
        signs=signs,
        p_value=corrected(list(p_values.values())),
        false_alarm_rate=FALSE_ALARM_RATE,
        smallest_visible_leak=visible,
        holdout_differs_in=differing,
        sizes=Sizes.of(tables, person),
        identifiers=[column.name for column in tables.identifiers],
        subsampling=list(_subsampling(tables, targets, len(searched), target is not None)),
        membership=membership,
        dcr=dcr,
        exact_matches=copies.synthetic_rows,
        copies=copies,
        risks=three_risks,
        fidelity=Fidelity.of(tables, random),
        utility=None if target is None else Utility.of(tables, by_name[target], random),
        histories=Histories.of(tables, tables.timeline, random) if tables.timeline else None,
        provenance=Provenance.of(synthetic, synthetic_file),
    )


def _subsampling(
    tables: Tables, targets: Targets, searched: int, has_target: bool
) -> Iterator[str]:
    """A sentence for each measure that did not use every row or column."""
    longest = max(map(len, tables.compared))
    members, held_back = map(len, tables.sides)
    yield (
        f"Membership attacks tried {targets.is_member.sum():,} of {members:,} members and "
        f"{(~targets.is_member).sum():,} of {held_back:,} held-back people, chosen at "
        "random. Another "
        f"{len(targets.reference):,} real rows were the attacker's reference."
    )
    if searched < len(tables.synthetic):
        yield f"Attacks searched a random {searched:,} of the synthetic rows."
    if tables.timeline:
        if len(tables.timeline.lengths(tables.synthetic)) > (most := MOST_SEARCHED_HISTORIES):
            yield f"The closest history was sought among a random {most:,} synthetic people."
        if longest > MOST_ROWS:
            yield f"Lags and transitions used at most {MOST_ROWS:,} pairs of each table."
    if max(len(tables.synthetic), len(tables.holdout)) > MOST_QUERIES:
        yield (
            f"Distances to the closest record are of at most {MOST_QUERIES:,} random "
            "synthetic rows and as many held-back ones, each against all the real rows."
        )
    if max(members, held_back) > MOST_PEOPLE_A_SIDE:
        yield f"Linkability and inference tried at most {MOST_PEOPLE_A_SIDE:,} people a side."
    if longest > MOST_ROWS:
        yield f"Fidelity used at most {MOST_ROWS:,} random rows of each table."
    if math.comb(len(tables.columns), 3) > MOST_GROUPS:
        yield f"Marginals cover at most {MOST_GROUPS} random groups of each size."
    if len(tables.columns) > MOST_ASSOCIATED_COLUMNS:
        yield f"Associations and small groups cover the first {MOST_ASSOCIATED_COLUMNS} columns."
    if has_target and longest > utility.MOST_ROWS:
        yield f"Models were trained and tested on at most {utility.MOST_ROWS:,} random rows."
