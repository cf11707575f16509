"""Measures a policy's data criteria with noise, so that the verdict is itself private."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa

from dpsynth.job import Job
from dpsynth.model import Model
from dpsynth.releasing import accuracy, histories, leaks, people
from dpsynth.releasing.criteria import Criterion
from dpsynth.releasing.rules import Range, Rules
from dpsynth.releasing.sides import Side
from dpsynth.releasing.spans import UnmeasurableError, text_of
from dpsynth.releasing.yardstick import Yardstick
from dpsynth.tables.parts import Parts

GATE_SHARE = 0.15
"""Of the members' budget. The fit spent none of the held-back people's, so the gate has it all."""
FEWEST_ROWS = 100
_MOST_CELLS = 30_000_000


def most_rows(job: Job) -> int:
    """The gate holds the synthetic rows in memory, and searches them all."""
    return _MOST_CELLS // len(job.raw.names)


def measure(
    rules: Rules, job: Job, held: Parts, model: Model, synthetic: pa.Table, mu_squared: float
) -> list[Criterion]:
    yardstick = Yardstick(synthetic, model.decoder, job.fields, _named_labels(rules))
    if not yardstick.reading:
        reason = "Every column was filled artificially. Declare their types or labels."
        return [Criterion.unmeasurable("columns", 1, reason)]
    privacy, errors = rules.privacy, rules.accuracy.model_dump().values()
    limits = {way: limit for way, limit in zip(accuracy.WAYS, errors, strict=True) if limit < 1}
    tries_closeness = min(privacy.max_membership_advantage, privacy.max_closeness_excess) < 1
    shared = {"closeness": 1.5 * tries_closeness, "copies": 1.0 * (privacy.max_copy_excess < 1)}
    person, time = job.unit.column, job.unit.time
    counts_losses = person is not None and min(rules.people.model_dump().values()) < 1
    own = {"rows": 0.4 * bool(limits or counts_losses), "statistics": 1.5 * len(rules.statistics)}
    own |= dict.fromkeys(limits, 0.2) | {"losses": 1.0 * counts_losses}
    over_time = histories.limits_of(rules.histories) if time else {}
    own |= histories.weights(over_time)
    theirs = {"prediction": 1.0 * bool(rules.prediction)}
    max_rows = model.receipt.max_rows_per_person
    members = Side(job, job.raw, max_rows, GATE_SHARE * mu_squared, shared | own)
    held_back = Side(job, held, max_rows, mu_squared, shared | theirs)

    criteria = []
    if shared["closeness"]:
        criteria += leaks.closeness(privacy, yardstick, (members, held_back))
    if shared["copies"]:
        criteria += leaks.copies(privacy, yardstick, (members, held_back))
    if counts_losses:
        criteria += people.losses(rules.people, model.receipt.dropped_share or 0, members)
    if limits:
        criteria += accuracy.marginal_errors(limits, yardstick, members)
    if time and over_time:
        criteria += histories.history_errors(over_time, yardstick, synthetic[person], time, members)
    for statistic in rules.statistics:
        cost = members.cost("statistics") / len(rules.statistics)
        error = partial(accuracy.statistic_error, statistic, yardstick, members, cost)
        criteria.append(_if_measurable(statistic.name, statistic.max_error, error))
    if prediction := rules.prediction:
        score = partial(accuracy.prediction_accuracy, prediction, yardstick, held_back)
        criteria.append(_if_measurable("prediction", prediction.min_accuracy, score))
    return criteria


def _if_measurable(name: str, threshold: float, criterion: Callable[[], Criterion]) -> Criterion:
    try:
        return criterion()
    except UnmeasurableError as error:
        return Criterion.unmeasurable(name, threshold, str(error))


def _named_labels(rules: Rules) -> dict[str, list[str]]:
    """A group must be measured on the real rows even if no synthetic one is in it."""
    named: dict[str, list[str]] = {}
    for statistic in rules.statistics:
        for name, wanted in (*statistic.where.items(), *statistic.share.items()):
            if not isinstance(wanted, Range):
                named.setdefault(name, []).append(text_of(wanted))
    return named
