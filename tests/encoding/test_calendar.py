"""Dates and timestamps keep their weekday, time of day, day of the month and season."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dpsynth
from dpsynth import Synthesizer
from tests.encoding.fits import field, fit, schema, task_of

ROWS = 12_000
EPSILON = 4.0
"""Low enough that the histogram does not list the days, which would hide a lost calendar."""
Test = Callable[[pd.Series], pd.Series]


def days(first: str, last: str, weight: Callable = lambda d: d.day > 0) -> pd.Series:
    every = pd.date_range(first, last)
    chances = np.asarray(weight(every), dtype=float)
    return pd.Series(np.random.default_rng(0).choice(every, ROWS, p=chances / chances.sum()))


def minutes(first: int, end: int, step: int = 1) -> pd.TimedeltaIndex:
    return pd.to_timedelta(np.random.default_rng(1).choice(range(first, end, step), ROWS), "min")


def is_weekend(times: pd.Series) -> pd.Series:
    return times.dt.day_of_week > 4


def is_winter(times: pd.Series) -> pd.Series:
    return times.dt.month.isin([12, 1, 2])


def table(times: pd.Series, marked: Test) -> pd.DataFrame:
    """`kind` is "a" in 90% of the marked rows, and in 10% of the others."""
    usual = np.random.default_rng(2).random(ROWS) < 0.9
    return pd.DataFrame({"at": times, "kind": np.where(marked(times) == usual, "a", "b")})


def contrast(rows: pd.DataFrame, marked: Test) -> float:
    is_a, is_marked = rows.kind == "a", marked(rows["at"])
    return is_a[is_marked].mean() - is_a[~is_marked].mean()


WORKDAYS = days("2023-01-02", "2024-12-31", lambda d: d.day_of_week < 5)
TWO_YEARS = days("2022-01-01", "2023-12-31")
ROUND = np.random.default_rng(3).random(ROWS) < 0.4
SHAPES: dict[str, tuple[pd.Series, Test, list[Test]]] = {
    "office hours": (
        WORKDAYS + minutes(9 * 60, 17 * 60),
        lambda t: t.dt.hour < 12,
        [is_weekend, lambda t: t.dt.hour.between(9, 16), lambda t: t.dt.year.between(2023, 2024)],
    ),
    "night shifts in quarter hours": (
        TWO_YEARS + minutes(22 * 60, 30 * 60, 15),
        is_weekend,
        [lambda t: t.dt.hour.between(6, 21), lambda t: t.dt.minute % 15 == 0],
    ),
    "even weekdays": (TWO_YEARS, is_weekend, [is_weekend]),
    "pay days": (
        days("2020-01-01", "2022-12-31", lambda d: 1 + 20 * (d.is_month_end | (d.day == 25))),
        lambda t: t.dt.day == 25,
        [lambda t: t.dt.day == 25, lambda t: t.dt.is_month_end, lambda t: t.dt.day == 30],
    ),
    "months": (
        days("1990-01-01", "2022-12-31", lambda d: d.day == 1),
        lambda t: t.dt.year > 2005,
        [lambda t: t.dt.day == 1],
    ),
    "winter peaks": (
        days("2005-06-20", "2020-12-31", lambda d: 1 + 3 * d.month.isin([12, 1, 2])),
        is_winter,
        [is_winter, lambda t: t.dt.year == 2005],
    ),
    "summer time": (
        (TWO_YEARS + minutes(8 * 60 + 30, 17 * 60)).dt.tz_localize("America/New_York"),
        lambda t: t.dt.hour > 12,
        [lambda t: t.dt.hour == 8, lambda t: t.dt.hour.between(8, 16)],
    ),
    "round minutes": (
        TWO_YEARS + minutes(480, 1080, 30).where(ROUND, minutes(480, 1080)),
        lambda t: t.dt.hour > 12,
        [lambda t: t.dt.minute % 30 == 0],
    ),
    "some without a time": (
        TWO_YEARS + minutes(0, 1440) * np.where(ROUND, 0, 1),
        lambda t: t == t.dt.normalize(),
        [lambda t: t == t.dt.normalize()],
    ),
    "gaps and a stand-in": (
        WORKDAYS.mask(ROUND).mask(np.arange(ROWS) % 5 == 0, pd.Timestamp("1900-01-07")),
        pd.isna,
        [pd.isna, lambda t: t == "1900-01-07", lambda t: is_weekend(t) & (t.dt.year > 1900)],
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_parts_keep_their_shares_and_relations(shape: str) -> None:
    """A fit fails less than once in a hundred, so four of seven less than once in a million."""
    times, marked, tests = SHAPES[shape]
    real, passed = table(times, marked), []
    deciles = times.dropna().quantile(np.arange(1, 10) / 10, interpolation="lower")
    tests = [*tests, *(lambda t, decile=decile: t <= decile for decile in deciles)]
    while passed.count(True) < 4:
        made = fit(real, EPSILON).sample(30_000)
        errors = [abs(test(made["at"]).mean() - test(times).mean()) for test in tests]
        passed.append(bool(max(errors) < 0.03 and contrast(made, marked) > 0.6))
        assert passed.count(False) < 4, (errors, contrast(made, marked))


def test_births_and_numbers_gain_no_columns() -> None:
    real = pd.DataFrame({"born": days("1930-01-01", "2005-12-31"), "size": range(ROWS)})
    assert [column.name for column in task_of(real, epsilon=EPSILON).columns] == ["born", "size"]


@pytest.fixture(scope="module")
def admissions() -> Synthesizer:
    return fit(table(TWO_YEARS, is_weekend), 50.0)


def test_a_condition_on_another_column_moves_the_weekday(admissions: Synthesizer) -> None:
    made = admissions.sample(4000, where={"kind": "a"})
    assert is_weekend(made["at"]).mean() == pytest.approx(1.8 / 2.3, abs=0.08)


def test_a_condition_on_the_date_tells_its_weekday(admissions: Synthesizer) -> None:
    made = admissions.sample(4000, where={"at": ["2022-06-04", "2022-06-06"]})
    assert set(made["at"].dt.day) == {4, 6}
    assert contrast(made, is_weekend) > 0.6


def test_a_saved_model_draws_the_same_rows(tmp_path: Path) -> None:
    times, marked, _ = SHAPES["summer time"]
    fitted = fit(table(times, marked), EPSILON)
    fitted.save(path := tmp_path / "model")
    assert dpsynth.load(path).sample(500, seed=1).equals(fitted.sample(500, seed=1))


def test_bounds_order_and_gaps_hold() -> None:
    start = WORKDAYS + minutes(9 * 60, 17 * 60)
    real = {"start": start, "end": start + minutes(10, 60)}
    bounds = {"minimum": "2023-03-01T12:30:00", "maximum": "2024-10-31T10:00:00"}
    rule = {"type": "notAfter", "columns": ["start", "end"]}
    declared = schema(field("start", "datetime", **bounds), field("end", "datetime"), rules=[rule])
    made = fit(pd.DataFrame(real), 50.0, schema=declared).sample(5000)
    assert made.start.between(*bounds.values()).all()
    assert is_weekend(made.start).mean() < 0.02
    assert (made.end - made.start).dt.total_seconds().between(600, 3600).mean() > 0.95


def test_a_column_that_names_the_weekday_agrees_with_the_date() -> None:
    made = fit(pd.DataFrame({"at": TWO_YEARS, "day": TWO_YEARS.dt.day_name()}), 50.0).sample(5000)
    assert (made["at"].dt.day_name() == made.day).mean() > 0.9
