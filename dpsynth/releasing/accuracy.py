"""The accuracy criteria: marginals, named statistics, and a model trained on the synthetic rows."""

import itertools
import math

import numpy as np

from dpsynth.private.mechanisms import NoisyCounts
from dpsynth.private.scores import GroupMean, GroupShare, Marginals, Predicted, Span
from dpsynth.releasing.criteria import (
    ERROR_REMEDY,
    UNKNOWN,
    Criterion,
    Estimate,
    Z,
    is_lost_in_noise,
)
from dpsynth.releasing.rules import Prediction, Statistic
from dpsynth.releasing.sides import Side
from dpsynth.releasing.spans import UnmeasurableError, place_of, spans_of, unseen_label
from dpsynth.releasing.yardstick import Yardstick
from dpsynth.tables.notation import SECONDS_PER_DAY

WAYS = ("one-way", "two-way", "three-way")
_MOST_MARGINALS = 200
_MOST_CLASSES = 50
_MOST_TRAINING_ROWS = 50_000


def marginal_errors(
    limits: dict[str, float], yardstick: Yardstick, members: Side
) -> list[Criterion]:
    count, grid, criteria = members.rows, yardstick.grid(10), []
    for way, limit in limits.items():
        marginals = Marginals(grid, _groups(len(yardstick.reading), WAYS.index(way) + 1))
        unit, cost = 2 * len(marginals.groups), members.cost(way)
        error = members.misfit(yardstick.reading, marginals, yardstick.rows, count, unit, cost)
        description = f"The share of rows in the wrong cell, on average over the {way} marginals."
        criteria.append(Criterion.measured(f"{way} error", description, limit, error, ERROR_REMEDY))
    return criteria


def _groups(columns: int, order: int) -> list[tuple[int, ...]]:
    order = min(order, columns)
    if math.comb(columns, order) <= _MOST_MARGINALS:
        return list(itertools.combinations(range(columns), order))
    random = np.random.default_rng(0)
    return [tuple(random.choice(columns, order, False).tolist()) for _ in range(_MOST_MARGINALS)]


def statistic_error(
    statistic: Statistic, yardstick: Yardstick, members: Side, cost: float
) -> Criterion:
    group = spans_of(statistic.where, yardstick)
    score: GroupMean | GroupShare
    if statistic.mean is None:
        score, span = GroupShare(group, spans_of(statistic.share, yardstick)), 1.0
        what = "share"
    else:
        score = GroupMean(group, _range_of(statistic.mean, yardstick))
        span = score.values.high - score.values.low
        what = f"mean of {statistic.mean}"
        if yardstick.notations[statistic.mean].type in ("date", "datetime"):
            span, what = span / SECONDS_PER_DAY, f"{what}, in days"
        what += ", with real values kept within the synthetic ones' range"
    size, total = score(yardstick.rows).sum(axis=0)
    description = f"How far the synthetic rows are from the real ones in this group's {what}."
    if not size:
        found = "no synthetic row is in the group"
        return Criterion.of_fact(
            statistic.name, description, False, statistic.max_error, found, ERROR_REMEDY
        )
    real = _mean(members.table.sum_scores(yardstick.reading, score, cost), 0)
    value, low, high = ((end - total / size) * span / 2 for end in real)
    error = Estimate(float(abs(value)), float(max(low, -high, 0)), float(max(-low, high)))
    criterion = Criterion.measured(
        statistic.name, description, statistic.max_error, error, ERROR_REMEDY
    )
    # A misspelt label has a share of nothing in both tables, which must not count as agreement.
    if criterion.verdict == "pass" and (unseen := unseen_label(statistic.share, yardstick)):
        raise UnmeasurableError(
            f"No synthetic row has {unseen}. Check its spelling, or declare the column's labels."
        )
    return criterion


def _range_of(name: str, yardstick: Yardstick) -> Span:
    column = place_of(name, yardstick)
    values = yardstick.rows[:, column]
    low, high = np.nanmin(values, initial=np.inf), np.nanmax(values, initial=-np.inf)
    if not (yardstick.holds_numbers(column) and low < high):
        raise UnmeasurableError(
            f"{name!r} did not turn out to hold varying numbers. Declare its type, or use a share."
        )
    return Span(column, float(low), float(high))


def _mean(sums: NoisyCounts, cluster: int) -> Estimate:
    """Of scores from -1 to 1, given their count and sum.

    If the rows are a sample, `cluster` is the most that one person has. Otherwise it is 0.
    """
    count, total = sums.values
    if is_lost_in_noise(count, sums.sigma):
        return UNKNOWN
    mean = float(np.clip(total / count, -1, 1))
    noise = sums.sigma**2 * (1 + mean**2) / (count - Z * sums.sigma) ** 2
    # Only the rows that were scored count, and at worst a person's are all right or all wrong.
    people = (count - Z * sums.sigma) / cluster if cluster else math.inf
    return Estimate.about(mean, math.sqrt(noise + (1 - mean**2 + Z**2 / people) / people), -1, 1)


def prediction_accuracy(prediction: Prediction, yardstick: Yardstick, held_back: Side) -> Criterion:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    target, grid = place_of(prediction.target, yardstick), yardstick.grid(32)
    rows = yardstick.rows[~np.isnan(yardstick.rows[:, target])][:_MOST_TRAINING_ROWS]
    classes = len(np.unique(rows[:, target]))
    if classes < 2 or len(yardstick.reading) < 2:
        raise UnmeasurableError(
            f"The synthetic rows give nothing to learn of {prediction.target!r}."
        )
    regresses = prediction.within is not None and yardstick.holds_numbers(target)
    if not regresses and classes > _MOST_CLASSES:
        raise UnmeasurableError(
            f"{prediction.target!r} has over {_MOST_CLASSES} values. For a number, give `within`."
        )
    is_label = [not yardstick.holds_numbers(at) for at in range(len(grid.cuts)) if at != target]
    kind = HistGradientBoostingRegressor if regresses else HistGradientBoostingClassifier
    model = kind(
        max_iter=60,
        max_depth=4,
        early_stopping=False,
        categorical_features=is_label,
        random_state=0,
    )
    values, answers = np.unique(rows[:, target], return_inverse=True)
    features = np.delete(np.column_stack(grid(rows)), target, axis=1)
    model.fit(features, rows[:, target] if regresses else answers)
    score = Predicted(model, grid, target, None if regresses else values, prediction.within or 0)
    sums = held_back.table.sum_scores(yardstick.reading, score, held_back.cost("prediction"))
    accuracy = Estimate(*((end + 1) / 2 for end in _mean(sums, held_back.table.max_rows)))
    description = (
        f"How often a model trained on the synthetic rows gets {prediction.target} right for "
        "held-back people."
    )
    return Criterion.measured(
        "prediction", description, prediction.min_accuracy, accuracy, ERROR_REMEDY, is_minimum=True
    )
