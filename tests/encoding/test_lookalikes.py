"""Durations look like times of day, and some measurements are named like codes."""

import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dpsynth.auditing.frames import typed_frames
from dpsynth.io.reading import read_table
from dpsynth.schema.fields import Field
from tests.encoding.fits import fit, texts, through_csv, written
from tests.guarantee.methods import METHODS
from tests.guarantee.replay import check_neighbour, record
from tests.guarantee.tables import Table


@pytest.mark.parametrize(
    "cells",
    [
        ["12:34", "24:30", "59:59"],
        ["5:07", "9:15", "125:00"],
        ["03:20:00", "43:20:00", "120:00:01"],
        ["1:23.4", "1:59.9", "2:00.0"],
        ["00:00:01.25", "01:00:00.50", "26:00:00.75"],
        ["0 days 02:03:04", "12 days 00:00:00", "3 days 23:59:59"],
    ],
    ids=lambda cells: cells[-1],
)
def test_durations_come_back_as_they_were_spelled(cells: list[str]) -> None:
    assert set(through_csv(cells * 500)) == set(cells)


@pytest.mark.parametrize(
    "cells", [["-01:30:00", "-00:00:05", "02:00:00"], ["-1 days +23:00:00", "0 days 01:00:00"]]
)
def test_durations_may_be_negative(cells: list[str]) -> None:
    assert set(through_csv(cells * 500)) == set(cells)


def test_a_parquet_files_durations_keep_their_type(tmp_path: Path) -> None:
    real = pd.DataFrame({"wait": pd.to_timedelta([90, 3600] * 500, "s").as_unit("ms")})
    real.to_parquet(path := tmp_path / "real.parquet")
    rows = fit(path).sample()
    assert (rows.wait.dtype, set(rows.wait)) == (real.wait.dtype, set(real.wait))


def test_an_audit_compares_durations_and_declared_amounts_by_value() -> None:
    tables = [
        texts(lap=["5:07", "43:20"], fee=["EUR 95", "EUR 7"]),
        texts(lap=["05:07"], fee=["95"]),
    ]
    fields = [Field("lap"), Field("fee", "number", bare_number=False)]
    real, synthetic = typed_frames(list(map(read_table, tables)), fields)
    assert real.to_numpy().tolist() == [[307, 95], [2600, 7]]
    assert synthetic.to_numpy().tolist() == [[307, 95]]


def test_times_under_and_over_an_hour_are_on_one_scale() -> None:
    cells = through_csv(["59:30", "1:02:03", "1:10:00"] * 500)
    assert set(cells) == {"0:59:30", "1:02:03", "1:10:00"}


def test_a_thin_tail_past_a_day_makes_a_column_durations() -> None:
    assert set(through_csv(["10:00:00"] * 1980 + ["30:00:00"] * 20)) == {"10:00:00", "30:00:00"}


def test_times_of_day_stay_so_beside_a_stray_cell() -> None:
    rows = fit({"value": ["10:00", "23:59"] * 1000 + ["43:20"]}).sample()
    assert set(rows.value.dropna()) == {dt.time(10), dt.time(23, 59)}


@pytest.mark.parametrize("seconds", [[90, 200_000, -3600], [0.25, 1.5, 200_000.125]])
def test_a_frames_timedeltas_stay_timedeltas(seconds: list[float]) -> None:
    real = pd.DataFrame({"wait": pd.to_timedelta(seconds * 500, "s")})
    synthesizer = fit(real)
    assert set(synthesizer.sample().wait) == set(real.wait)
    assert set(synthesizer.sample(5, where={"wait": real.wait[1]}).wait) == {real.wait[1]}


@pytest.mark.parametrize("source", ["file", "frame"])
@pytest.mark.parametrize("longest", [24, 60])
def test_one_person_cannot_choose_between_lookalikes(source: str, longest: int) -> None:
    records = [{"lap": f"{at % longest}:{at % 59:02}", "dx": at / 1000} for at in range(3000)]
    table, options = Table.of(records), {"method": METHODS["marginal"], "source": source}
    neighbour = table.plus({"lap": "-999:59.5", "dx": "V57"}, at=1)
    check_neighbour(record(table, **options), neighbour, **options)


@pytest.mark.parametrize("places", [1, 3])
@pytest.mark.parametrize("name", ["dx", "blood_cd"])
def test_measured_fractions_stay_numbers_whatever_their_name(
    name: str, places: int, random: np.random.Generator
) -> None:
    real = random.normal(0, 2, 4000).round(places)
    values = through_csv(real, name).astype(float)
    assert values.std() == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize(
    "codes", [["250.01", "428", "414", "786", "V57"], ["250.00", "250.10", "401.9", "428.0"]]
)
def test_dotted_codes_stay_labels(codes: list[str]) -> None:
    assert set(written(fit({"diag_1": codes * 500})).diag_1) == set(codes)


def test_dotted_codes_stay_labels_though_most_are_rare() -> None:
    cells = ["250.01", "401.9", "428.0"] * 200 + [f"{at / 3:.2f}1" for at in range(300, 1700)]
    assert set(through_csv(cells, "dx")) == {"250.01", "401.9", "428.0", "(other)"}
