"""Columns of every type come back as they went in, from every kind of source."""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dpsynth.io.reading import read_table
from dpsynth.io.writing import to_frame, write_table
from tests.encoding.fits import field, fit, schema, through_csv, written

ROWS = 3000
Random = np.random.Generator


def distance(real: Any, synthetic: Any) -> float:
    """The largest gap between two samples' distribution functions."""
    real, synthetic = np.sort(real), np.sort(synthetic)
    points = np.concatenate([real, synthetic])
    below = [np.searchsorted(side, points, "right") / len(side) for side in (real, synthetic)]
    return float(np.abs(below[0] - below[1]).max())


def moments(random: Random, unit: str = "s") -> pd.Series:
    seconds = random.integers(0, 700 * 86_400, ROWS)
    return pd.Series(pd.Timestamp("2022-03-01") + pd.to_timedelta(seconds, "s")).dt.floor(unit)


@pytest.mark.parametrize(
    "labels",
    [
        ["1", "2", "5", "9"],
        ["-2", "0", "3", "99"],
        ["110", "4250", "7861", "99999"],
        ["007", "010", "123", ""],
        ["01", "02", "11", "12"],
        ["True", "False", ""],
        ["TRUE", "FALSE"],
        ["yes", "no"],
        ["0", "1"],
        ["0.25", "1.5", "2731.2"],
        ["0", "1", "2", "3+"],
        ["None", "Zürich", "a, b", "-"],
    ],
    ids=str,
)
def test_codes_come_back_with_their_shares_and_no_others(labels: list[str], random: Random) -> None:
    real = pd.Series(random.choice(labels, ROWS))
    shares = through_csv(real).value_counts(normalize=True)
    assert shares.to_dict() == pytest.approx(real.value_counts(normalize=True).to_dict(), abs=0.05)


NUMBERS: dict[str, tuple[Callable[[Random], Any], str]] = {
    "years": (lambda r: r.integers(1995, 2025, ROWS), r"\d{4}"),
    "negative": (lambda r: r.normal(-500, 900, ROWS).astype(int), r"-?\d+"),
    "grid": (lambda r: 10_000 * r.integers(1, 400, ROWS), r"\d+0000"),
    "halves": (lambda r: r.integers(0, 400, ROWS) / 2, r"\d+\.[05]"),
    "latitude": (lambda r: r.normal(44.97, 0.02, ROWS).round(5), r"4[45](\.\d{1,5})?"),
    "far from zero": (lambda r: (1e9 + 50 * r.random(ROWS)).round(2), r"\d{9,10}(\.\d\d?)?"),
    "full precision": (lambda r: r.normal(0, 1, ROWS), r"-?\d(\.\d+)?"),
    "tiny": (lambda r: r.lognormal(0, 1, ROWS) * 1e-12, r"0(\.0{8}\d*)?"),
    "huge": (lambda r: r.lognormal(0, 1, ROWS) * 1e22, r"\d+"),
    "many magnitudes": (lambda r: 10 ** r.uniform(-5, 10, ROWS), r"[\d.]+"),
}


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("name", NUMBERS)
def test_numbers_keep_their_distribution_and_spelling(
    name: str, declared: bool, random: Random
) -> None:
    make, spelling = NUMBERS[name]
    real = make(random)
    value_type = "integer" if real.dtype.kind == "i" else "number"
    declaration = field("value", value_type, minimum=real.min().item(), maximum=real.max().item())
    cells = through_csv(real, schema=schema(declaration) if declared else None)
    assert cells.str.fullmatch(spelling).all()
    assert distance(real, cells.astype(float)) < 0.07
    if declared:
        assert cells.map(float).between(real.min(), real.max()).all()


def test_a_long_tail_keeps_its_mean_and_gains_no_absurd_value(random: Random) -> None:
    real = random.lognormal(8, 1.3, 20_000).round(2)
    synthetic = fit(pd.DataFrame({"cost": real})).sample(100_000).cost
    assert synthetic.mean() == pytest.approx(real.mean(), rel=0.15)
    assert synthetic.max() < 100 * real.max()


@pytest.mark.parametrize("spike", [0, -1, 40, 999, 0.5, 1 / 3])
@pytest.mark.parametrize("rest", ["floats", "integers", "grid"])
def test_a_spike_anywhere_is_reproduced_exactly(spike: float, rest: str, random: Random) -> None:
    values = random.gamma(4, 100, ROWS) + 2
    grid = {"floats": None, "integers": 1, "grid": 10_000}[rest]
    values = np.rint(values) * grid if grid else values
    real = np.where(random.random(ROWS) < 0.2, spike, values)
    synthetic = fit(pd.DataFrame({"x": real})).sample(8000).x
    assert (synthetic == spike).mean() == pytest.approx((real == spike).mean(), abs=0.04)
    if grid:
        assert (synthetic[synthetic != spike] % grid == 0).all()


@pytest.mark.parametrize(
    "layout",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%y",
        "%d-%b-%Y",
        "%B %d, %Y",
        "%H:%M",
        "%I:%M:%S %p",
        "%d/%m/%Y %H:%M",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S+05:30",
    ],
)
@pytest.mark.parametrize("declared", [False, True])
def test_times_come_back_in_their_layout(layout: str, declared: bool, random: Random) -> None:
    real = moments(random).dt.strftime(layout)
    value_type = "date" if "%M" not in layout else "datetime" if "%Y" in layout else "time"
    cells = through_csv(real, schema=schema(field("value", value_type)) if declared else None)
    before, after = (pd.to_datetime(side, format=layout) for side in (real, cells))
    assert (after.dt.strftime(layout) == cells).all()
    assert distance(before, after) < 0.07


def test_unpadded_dates_stay_unpadded(random: Random) -> None:
    cells = through_csv(f"{t.month}/{t.day}/{t.year} {t.hour}:{t:%M}" for t in moments(random))
    assert cells.str.fullmatch(r"[1-9]\d?/[1-9]\d?/20\d\d [12]?\d:\d\d").all()


def test_a_declared_format_reads_what_no_shape_gives_away(random: Random) -> None:
    real = moments(random).dt.strftime("%Y%m%d")
    cells = through_csv(real, schema=schema(field("value", "date") | {"format": "%Y%m%d"}))
    assert distance(*(pd.to_datetime(side, format="%Y%m%d") for side in (real, cells))) < 0.07


def test_the_last_day_of_the_calendar_is_a_spike_like_any_other(random: Random) -> None:
    real = moments(random).dt.strftime("%Y-%m-%d").mask(random.random(ROWS) < 0.3, "9999-12-31")
    assert (through_csv(real) == "9999-12-31").mean() == pytest.approx(0.3, abs=0.07)


def typed_table(random: Random) -> pa.Table:
    return pa.table(
        {
            "visits": pa.array(random.integers(0, 9, ROWS), mask=random.random(ROWS) < 0.3),
            "paid": random.gamma(2, 50, ROWS).round(2),
            "smoker": random.random(ROWS) < 0.4,
            "ward": random.choice(["007", "012", "300"], ROWS),
            "day": pa.array(moments(random).dt.date),
        }
    )


def check_like_typed_table(table: pa.Table) -> None:
    frame = table.to_pandas()
    assert set(frame.visits.dropna().map(int)) == set(range(9))
    assert frame.visits.isna().mean() == pytest.approx(0.3, abs=0.07)
    paid = frame.paid.map(float)
    assert (paid.round(2) == paid).all()
    assert paid.median() == pytest.approx(84, abs=15)
    assert set(frame.smoker.map(str).str.lower()) == {"true", "false"}
    assert set(frame.ward) == {"007", "012", "300"}
    days = pd.to_datetime(frame.day)
    assert (days == days.dt.normalize()).all()
    assert days.between("2022-03-01", "2024-02-01").mean() > 0.95


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "jsonl", "xlsx", "parquet"])
def test_a_file_comes_back_with_the_same_types(suffix: str, random: Random, tmp_path: Path) -> None:
    real, synthetic = tmp_path / f"real.{suffix}", tmp_path / f"synthetic.{suffix}"
    write_table(typed_table(random), real)
    fit(real).write(synthetic, ROWS)
    before, after = read_table(real), read_table(synthetic)
    check_like_typed_table(pa.table({n: c.dictionary_decode() for n, c in after.cells.items()}))
    assert after.stored_types == before.stored_types


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_a_frame_comes_back_with_the_same_dtypes(library: Any, random: Random) -> None:
    real = to_frame(typed_table(random), library)
    synthetic = fit(real).sample(ROWS)
    assert type(synthetic) is type(real)
    before, after = (
        side.to_arrow() if isinstance(side, pl.DataFrame) else pa.table(side)
        for side in (real, synthetic)
    )
    check_like_typed_table(after)
    assert after.schema.types[:4] == before.schema.types[:4]
    assert pa.types.is_temporal(after["day"].type)


def test_parquet_keeps_every_stored_type_but_a_decimal(random: Random, tmp_path: Path) -> None:
    small, stamps = random.integers(0, 100, ROWS), moments(random)
    real = pa.table(
        {
            "int8": pa.array(small, pa.int8()),
            "uint64": pa.array(small * 10**15, pa.uint64()),
            "float32": pa.array(small / 8, pa.float32()),
            "decimal": pa.array([Decimal(int(n)) / 100 for n in small], pa.decimal128(4, 2)),
            "digits": pa.array(small).cast(pa.string()),
            "zoned": pa.array(stamps).cast(pa.timestamp("ms", "Asia/Tokyo")),
            "time": pa.array([dt.time(n % 24, 30) for n in small], pa.time32("ms")),
            "record_id": pa.array(np.arange(ROWS) + 10**6, pa.int32()),
        }
    )
    pq.write_table(real, tmp_path / "real.parquet")
    fit(tmp_path / "real.parquet").write(tmp_path / "synthetic.parquet", ROWS)
    synthetic = pq.read_table(tmp_path / "synthetic.parquet")
    kept = [pa.float64() if pa.types.is_decimal(kind) else kind for kind in real.schema.types]
    assert synthetic.schema.types == kept
    for name in real.column_names[:-1]:
        assert distance(real[name].to_numpy(), synthetic[name].to_numpy()) < 0.08, name


@pytest.mark.parametrize("stray", ["n/k", "1,5", "2024-01-31", "007", "1e999"])
def test_one_stray_cell_never_changes_a_type(stray: str, random: Random) -> None:
    columns = {
        "count": random.integers(0, 500, ROWS),
        "flag": random.choice(["true", "false"], ROWS),
        "day": moments(random).dt.strftime("%d/%m/%Y"),
    }
    # Without noise, nothing hides the cell.
    synthesizer = fit({name: [*cells, stray] for name, cells in columns.items()}, float("inf"))
    assert [c.type for c in synthesizer.receipt.columns] == ["integer", "boolean", "date"]


def test_values_outside_the_schema_are_clamped_or_made_missing(random: Random) -> None:
    columns = {
        "age": random.choice([-5, 30, 200], ROWS),
        "sex": random.choice(["F", "m", "?x"], ROWS),
        "size": random.choice(["1.0", "2", "", "big"], ROWS),
        "flag": random.choice(["Y", "N"], ROWS),
    }
    declared = schema(
        field("age", "integer", minimum=0, maximum=120),
        field("sex", "string", enum=["F", "M"]),
        field("size", enum=[1, 2, 3], required=True),
        field("flag", "boolean", enum=[True]),
    )
    cells = written(fit(columns, float("inf"), schema=declared))
    assert set(cells.age) == {"0", "30", "120"}
    assert set(cells.sex) == {"F", "M", ""}
    assert {"1", "2"} <= set(cells["size"]) <= {"1", "2", "3"}
    assert set(cells.flag) == {"Y", ""}
