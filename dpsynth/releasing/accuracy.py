"""The accuracy criteria: marginals, named statistics, and a model trained on the synthetic rows."""

import math

import numpy as np

from audits.binning import MARGINAL_RANGES, choose_groups
from dpsynth.private.comparisons import Predicted
from dpsynth.private.expressions import Apply, Expression, Lookup, Ranges, side_by_side
from dpsynth.private.mechanisms import NoisyCounts
from dpsynth.private.table import PrivateTable
from dpsynth.private.vectors import Marginals, Stacked, clipped_sum
from dpsynth.releasing.criteria import (
    ERROR_REMEDY,
    UNKNOWN,
    Criterion,
    Estimate,
    Split,
    Z,
    is_lost_in_noise,
    mean_error,
)
from dpsynth.releasing.policy import Conditions, Prediction, Statistic
from dpsynth.releasing.reference import Reference, UnmeasurableError, text_of
from dpsynth.schema.notation import SECONDS_PER_DAY

WAYS = ("one-way", "two-way", "three-way")
_MOST_CLASSES, _MOST_TRAINING_ROWS = 50, 50_000  # limits on the time to train a model


def marginal_errors(
    limits: dict[str, float], reference: Reference, members: Split
) -> list[Criterion]:
    """The mean total variation of the marginals, for each of `WAYS` that has a limit."""
    columns, criteria = list(reference.buckets(MARGINAL_RANGES).values()), []
    for way, limit in limits.items():
        order = min(WAYS.index(way) + 1, len(columns))
        groups = choose_groups(range(len(columns)), order, np.random.default_rng(0))
        marginals, each = Marginals(columns, groups), len(groups)
        shares = clipped_sum(reference.rows, marginals, each, 1) / len(reference.rows)
        cost = members.cost(way)
        error = mean_error(members.table, marginals, shares, members.rows, each, 2 * each, cost)
        description = f"The share of rows in the wrong cell, on average over the {way} marginals."
        criteria.append(Criterion.measured(f"{way} error", description, limit, error, ERROR_REMEDY))
    return criteria


def statistic_error(
    statistic: Statistic, reference: Reference, members: Split, cost: float
) -> Criterion:
    """How far a group's mean or share is in the synthetic rows from what it is in the real ones."""
    if statistic.mean is None:
        score, span, what = _signed(reference.meets(statistic.share)), 1.0, "share"
    else:
        (score, span), what = _scaled(statistic.mean, reference), f"mean of {statistic.mean}"
        if reference.notations[statistic.mean].type in ("date", "datetime"):
            span, what = span / SECONDS_PER_DAY, f"{what}, in days"
        what += ", with real values kept within the synthetic ones' range"
    score = Apply("where", reference.meets(statistic.where), score, math.nan)
    description = f"How far the synthetic rows are from the real ones in this group's {what}."
    if np.isnan(synthetic := score.by_row(reference.rows)).all():
        found = "no synthetic row is in the group"
        return Criterion.of_fact(
            statistic.name, description, False, statistic.max_error, found, ERROR_REMEDY
        )
    real = _mean(_count_and_sum(members.table, score, cost), 0)
    value, low, high = ((end - np.nanmean(synthetic)) * span / 2 for end in real)
    error = Estimate(float(abs(value)), float(max(low, -high, 0)), float(max(-low, high)))
    criterion = Criterion.measured(
        statistic.name, description, statistic.max_error, error, ERROR_REMEDY
    )
    if criterion.verdict == "pass":
        _require_seen(statistic.share, reference)
    return criterion


def _require_seen(conditions: Conditions, reference: Reference) -> None:
    """A misspelt label has a share of nothing in both tables, which is no agreement."""
    for name, wanted in conditions.items():
        is_open = reference.notations[name].type == "string" and not reference.fields[name].labels
        if is_open and not reference.meets({name: wanted}).by_row(reference.rows).any():
            raise UnmeasurableError(
                f"No synthetic row has {name} = {text_of(wanted)!r}. Check its spelling, or "
                "declare the column's labels."
            )


def _signed(test: Expression) -> Expression:
    return Apply("where", test, 1, -1)


def _scaled(name: str, reference: Reference) -> tuple[Expression, float]:
    """The column's value, from -1 to 1 over the synthetic rows' range, and that range's width."""
    column, values = reference.column(name), reference.values[name]
    low, high = float(np.nanmin(values, initial=np.inf)), float(np.nanmax(values, initial=-np.inf))
    if not (reference.holds_numbers(name) and low < high):
        raise UnmeasurableError(
            f"{name!r} did not turn out to hold varying numbers. Declare its type, or use a share."
        )
    scaled = Apply("divide", Apply("subtract", column, (low + high) / 2), (high - low) / 2)
    return Apply("clip", scaled, -1, 1), high - low


def _count_and_sum(table: PrivateTable, score: Expression, cost: float) -> NoisyCounts:
    """How many rows have a score, which is from -1 to 1, and the sum of those."""
    counted = Stacked([Apply("less_equal", score, 1), score])
    return table.sum(counted, table.max_rows * math.sqrt(2), cost)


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


def prediction_accuracy(
    prediction: Prediction, reference: Reference, held_back: Split
) -> Criterion:
    """How often a model of the synthetic rows is right about held-back rows that have a target."""
    truth = reference.column(prediction.target)
    miss = Apply("absolute", Apply("subtract", _guess(prediction, reference), truth))
    right = _signed(Apply("less_equal", miss, prediction.within or 0))
    score = Apply("where", Apply("isnan", truth), math.nan, right)
    sums = _count_and_sum(held_back.table, score, held_back.cost("prediction"))
    accuracy = Estimate(*((end + 1) / 2 for end in _mean(sums, held_back.table.max_rows)))
    description = (
        f"How often a model trained on the synthetic rows gets {prediction.target} right for "
        "held-back people."
    )
    return Criterion.measured(
        "prediction", description, prediction.min_accuracy, accuracy, ERROR_REMEDY, is_minimum=True
    )


def _guess(prediction: Prediction, reference: Reference) -> Expression:
    """The target's value, as gradient boosting on the synthetic rows would give it."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    target, targets = prediction.target, reference.values[prediction.target]
    features = {name: cells for name, cells in reference.buckets(32).items() if name != target}
    rows = np.flatnonzero(~np.isnan(targets))[:_MOST_TRAINING_ROWS]
    values, classes = np.unique(targets[rows], return_inverse=True)
    if len(values) < 2 or not features:
        raise UnmeasurableError(f"The synthetic rows give nothing to learn of {target!r}.")
    regresses = prediction.within is not None and reference.holds_numbers(target)
    if not regresses and len(values) > _MOST_CLASSES:
        raise UnmeasurableError(
            f"{target!r} has over {_MOST_CLASSES} values. For a number, give `within`."
        )
    model = (HistGradientBoostingRegressor if regresses else HistGradientBoostingClassifier)(
        max_iter=60,
        max_depth=4,
        early_stopping=False,
        categorical_features=[not reference.holds_numbers(name) for name in features],
        random_state=0,
    )
    columns = list(features.values())
    model.fit(side_by_side(columns, reference.rows)[rows], targets[rows] if regresses else classes)
    guess = Predicted(columns, model)
    by_class = Ranges(guess, np.arange(1, len(values)))
    return guess if regresses else Lookup(by_class, np.append(np.nan, values))
