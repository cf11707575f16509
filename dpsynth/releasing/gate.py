"""Measures a policy's data criteria with noise, so that the verdict is itself private."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from accounting import Cost
from dpsynth.fit.config import FitConfig
from dpsynth.private.expressions import Apply, GroupSize, Labels, Lookup
from dpsynth.private.session import Session
from dpsynth.private.vectors import Stacked
from dpsynth.releasing import accuracy, histories, leaks
from dpsynth.releasing.criteria import UNKNOWN, Criterion, Estimate, Split, Z, is_lost_in_noise
from dpsynth.releasing.policy import People, Policy, Range
from dpsynth.releasing.reference import Reference, UnmeasurableError, text_of
from dpsynth.sampling.model import Model

GATE_SHARE = 0.15
"""Of the members' budget, set by hand. The gate has all of the held-back people's."""
FEWEST_ROWS, _MOST_CELLS = 100, 30_000_000
"""The least and the most that the synthetic table may hold, set by hand."""
# Each query's weight in its split's budget, set by hand. Those with the tightest limits or the
# smallest groups get the most: the privacy criteria, and each named statistic. Marginals of each
# order and the row count are sums over every row, so need little.
_WEIGHTS = {
    "closeness": 1.5,
    "copies": 1.0,
    "statistics": 1.5,
    "prediction": 1.0,
    "losses": 1.0,
    "rows": 0.4,
    **dict.fromkeys(accuracy.WAYS, 0.2),
}
_ROOM = 2
"""How many of the interval's half-widths should lie between an expected loss and its limit."""


def most_rows(config: FitConfig) -> int:
    """The most synthetic rows that the gate judges, since it holds and searches them all."""
    return _MOST_CELLS // len(config.source.names)


def measure(
    policy: Policy, config: FitConfig, session: Session, model: Model, synthetic: pa.Table
) -> list[Criterion]:
    """Spend the gate's budget on each criterion that the policy sets a limit for."""
    reference = Reference(synthetic, model.decoder, config.fields, _named_labels(policy))
    if not reference.columns:
        reason = "Every column was filled artificially. Declare their types or labels."
        return [Criterion.unmeasurable("columns", 1, reason)]
    privacy, limits = policy.privacy, policy.accuracy.measured(accuracy.WAYS)
    person, time = config.unit.column, config.unit.time
    counts_losses = person is not None and min(policy.people.model_dump().values()) < 1
    over_time = policy.histories.measured(histories.NAMES) if time else {}
    shared = _weights(
        closeness=min(privacy.max_membership_advantage, privacy.max_closeness_excess) < 1,
        copies=privacy.max_copy_excess < 1,
    )
    own = _weights(
        rows=bool(limits or counts_losses),
        statistics=len(policy.statistics),
        losses=counts_losses,
        **dict.fromkeys(limits, 1),
    )
    own |= histories.weights(over_time)
    theirs = _weights(prediction=bool(policy.prediction))
    max_rows = model.receipt.max_rows_per_person
    budget = Cost(min(GATE_SHARE * session.charge.mu_squared, session.members.remaining.mu_squared))
    members = Split(session.members.limited(budget).capped(max_rows), shared | own)
    held_back = Split(session.held_back.capped(max_rows), shared | theirs)

    criteria = []
    if shared["closeness"]:
        criteria += leaks.closeness(privacy, reference, (members, held_back))
    if shared["copies"]:
        criteria += leaks.copies(privacy, reference, (members, held_back))
    if person and counts_losses:
        criteria += losses(policy.people, person, model.receipt.dropped_share or 0, members)
    if limits:
        criteria += accuracy.marginal_errors(limits, reference, members)
    if person and time and over_time:
        criteria += histories.history_errors(over_time, reference, person, time, members)
    for statistic in policy.statistics:
        cost = members.cost("statistics") / len(policy.statistics)
        error = partial(accuracy.statistic_error, statistic, reference, members, cost)
        criteria.append(_if_measurable(statistic.name, statistic.max_error, error))
    if prediction := policy.prediction:
        score = partial(accuracy.prediction_accuracy, prediction, reference, held_back)
        criteria.append(_if_measurable("prediction", prediction.min_accuracy, score))
    return criteria


def _weights(**times: int) -> dict[str, float]:
    """Each query's weight, for as many times as it is asked."""
    return {query: _WEIGHTS[query] * count for query, count in times.items()}


def _if_measurable(name: str, threshold: float, criterion: Callable[[], Criterion]) -> Criterion:
    try:
        return criterion()
    except UnmeasurableError as error:
        return Criterion.unmeasurable(name, threshold, str(error))


def _named_labels(policy: Policy) -> dict[str, list[str]]:
    """A group must be measured on the real rows even if no synthetic one is in it."""
    named: dict[str, list[str]] = {}
    for statistic in policy.statistics:
        for name, wanted in (*statistic.where.items(), *statistic.share.items()):
            if not isinstance(wanted, Range):
                named.setdefault(name, []).append(text_of(wanted))
    return named


def losses(limits: People, person: str, expected: float, members: Split) -> list[Criterion]:
    """The criteria on the shares of all the rows that are unidentified and that are dropped.

    `expected` is the share that the fit thinks it dropped. One person counts for as many dropped
    rows as can be, with noise that still settles the verdict.
    """
    kept, cost = members.rows, members.cost("losses")
    rows = max(float(kept.values[0]), 1)
    half_width = abs(limits.max_dropped_rows - expected) / _ROOM
    most = max(1, round(half_width * rows * math.sqrt(cost) / Z))
    unidentified = Lookup(Labels(person, ()), np.array([most, 0.0]))
    dropped = Apply("clip", Apply("subtract", GroupSize(), members.table.max_rows), 0, most)
    noisy = members.by_person.sum(Stacked([unidentified, dropped]), most, cost)
    total = rows + max(noisy.values[1], 0)

    def share(count: float, sigma: float) -> Estimate:
        if is_lost_in_noise(rows, kept.sigma):
            return UNKNOWN
        error = math.hypot(sigma, count * math.hypot(kept.sigma, noisy.sigma) / total)
        return Estimate.about(count / total, error / total, 0, 1)

    criteria = [
        Criterion.measured(
            "unidentified rows",
            "The share of rows that have no identifier, each protected as a person of its own.",
            limits.max_unidentified_rows,
            share(noisy.values[0] / most, noisy.sigma / most),
            "Fill in the identifiers. If no one can have two such rows, raise the policy's limit.",
        ),
        Criterion.measured(
            "dropped rows",
            f"The share of rows left out by the cap of {members.table.max_rows:,} for each person, "
            f"counting up to {most:,} of one person's.",
            limits.max_dropped_rows,
            share(noisy.values[1], noisy.sigma),
            "People with many rows count for too little. Give a higher --max-rows-per-person and "
            "a larger ε, or summarise each person's rows in one.",
        ),
    ]
    return [criterion for criterion in criteria if criterion.threshold != 1]
