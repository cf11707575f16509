"""Dates as digits, months and two-digit years are what they look like, with no schema."""

import datetime as dt
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest

import dpsynth
from tests.encoding.fits import field, fit, schema, through_csv, written
from tests.encoding.test_round_trips import distance
from tests.guarantee.methods import METHODS
from tests.guarantee.replay import check_neighbour, record
from tests.guarantee.tables import Table

ROWS = 3000
Random = np.random.Generator


def moments(random: Random, first: int = 2010, years: int = 12) -> pd.DatetimeIndex:
    seconds = random.integers(0, years * 365 * 86_400, ROWS)
    return pd.Timestamp(first, 1, 1) + pd.to_timedelta(seconds, "s")


@pytest.mark.parametrize(
    "layout",
    ["%Y%m%d", "%Y%m", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%S", "%Y-%m", "%m/%Y", "%b %Y", "%B %Y"],
)
def test_dates_come_back_in_their_layout(layout: str, random: Random) -> None:
    real = pd.Series(moments(random).strftime(layout))
    synthesizer = fit({"sold": real})
    assert synthesizer.receipt.columns[0].type in ("date", "datetime", "yearmonth")
    cells = written(synthesizer).sold
    before, after = (pd.to_datetime(side, format=layout) for side in (real, cells))
    assert (after.dt.strftime(layout) == cells).all()
    assert distance(before, after) < 0.07


@pytest.mark.parametrize("cells", [["2024-01", "2024-02"], ["20240131", "20240229"]])
def test_a_condition_is_written_as_the_cells_are(cells: list[str]) -> None:
    assert set(written(fit({"sold": cells * 500}), 5, where={"sold": cells[1]}).sold) == {cells[1]}


@pytest.mark.parametrize(
    ("low", "high"), [(10**7, 10**8), (20_100_000, 20_250_000), (200_000, 202_500)]
)
def test_amounts_with_as_many_digits_stay_amounts(low: int, high: int, random: Random) -> None:
    assert fit({"price": random.integers(low, high, ROWS)}).receipt.columns[0].type == "integer"


def test_identifiers_and_codes_that_look_like_dates_are_none(random: Random) -> None:
    columns = {
        "order_id": moments(random).strftime("%Y%m%d%H%M%S"),
        "part": random.choice(["4711-05", "1234-11"], ROWS),
        "season": random.choice(["2011-12", "2022-23", "2023-24"], ROWS),
    }
    synthesizer = fit(columns)
    assert [column.type for column in synthesizer.receipt.columns] == ["integer", *["string"] * 2]


def test_dates_held_as_integers_stay_integers(random: Random, tmp_path: Path) -> None:
    real = pd.DataFrame({"sold": moments(random).strftime("%Y%m%d").astype("int32")})
    real.to_parquet(path := tmp_path / "real.parquet")
    for source, dtype in ((real, "int64"), (path, "int32")):
        sold = fit(source).sample().sold
        assert sold.dtype == dtype
        days = (pd.to_datetime(side.astype(str), format="%Y%m%d") for side in (real.sold, sold))
        assert distance(*days) < 0.07


def test_a_declared_month_keeps_its_bounds(random: Random) -> None:
    declared = schema(field("value", "yearmonth", minimum="2015-03", exclusiveMaximum="2015-06"))
    cells = through_csv(moments(random).strftime("%Y-%m"), schema=declared)
    assert set(cells) == {"2015-03", "2015-04", "2015-05"}


@pytest.mark.parametrize(
    ("name", "start", "years"),
    [("dob", -98, 10), ("day", -95, 85), ("day", -80, 15), ("day", -10, 8), ("day", -2, 25)],
)
def test_two_digit_years_land_in_their_century(
    name: str, start: int, years: int, random: Random, tmp_path: Path
) -> None:
    real = moments(random, dt.date.today().year + start, years)
    fit({name: real.strftime("%d/%m/%y")}).save(tmp_path / "model")
    synthetic = pd.to_datetime(dpsynth.load(tmp_path / "model").sample()[name])
    assert distance(real, synthetic) < 0.07
    assert start + years > 0 or synthetic.max() <= pd.Timestamp.today()


@pytest.mark.parametrize(
    ("spell", "read"),
    [
        (lambda n: f"{2020 + n // 12}-{n % 12 + 1:02}", str),
        (lambda n: f"{2020 + n // 12}{n % 12 + 1:02}15", str),
        (lambda n: f"15/{n % 12 + 1:02}/{67 + n // 12}", lambda text: text.split("/")[::-1]),
        (lambda n: f"{n + 10}:30:00", str),
        (lambda n: n if n < 30 else "late", int),
    ],
    ids=["months", "digits", "two-digit years", "durations", "numbers with a word"],
)
def test_each_can_order_histories(spell: Any, read: Any, random: Random) -> None:
    steps = (random.integers(0, 33, 500)[:, None] + np.arange(3)).ravel().tolist()
    real = {"patient_id": np.arange(1500) // 3, "at": list(map(spell, steps)), "x": [1, 2] * 750}
    quick = {"warm_start": 1, "settings": {"effort": 0.02}}
    rows = written(fit(real, method=quick, person="patient_id", time="at"), 600)
    histories = [list(map(read, cells)) for _, cells in rows.groupby("patient_id")["at"]]
    assert np.mean(list(map(len, histories))) > 2.5
    assert all(a < b for history in histories for a, b in pairwise(history))


@pytest.mark.parametrize("source", ["file", "frame"])
def test_one_person_changes_no_layout_and_no_century(source: str, random: Random) -> None:
    layouts = {"sold": "%Y%m%d", "billed": "%Y-%m", "day": "%d/%m/%y"}
    records = [{n: at.strftime(f) for n, f in layouts.items()} for at in moments(random, 1950, 40)]
    table, options = Table.of(records), {"method": METHODS["marginal"], "source": source}
    neighbour = table.plus({"sold": "99999999", "billed": "0000-00", "day": "29/02/00"}, at=1)
    check_neighbour(record(table, **options), neighbour, **options)
