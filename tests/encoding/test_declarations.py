"""What a Table Schema declares holds in the output, or is said not to before the charge."""

import datetime as dt
import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dpsynth import BudgetExceededError, InputError, Ledger, Synthesizer, load
from dpsynth.fit.budget import plan
from dpsynth.sampling.constraints import without_repeats
from dpsynth.schema.rules import UniqueKey
from tests.encoding.fits import field, fit, notes, schema, through_csv, written

ROWS = 2000
MOMENTS = [
    dt.datetime(2023, 12, 30, 9, 5, 7, 250_000, dt.UTC),
    dt.datetime(2024, 2, 29, 21, 45, 59, 125_000, dt.UTC),
    dt.datetime(2024, 11, 3, 0, 0, 1, 0, dt.UTC),
]


@pytest.mark.parametrize(
    ("value_type", "pattern"),
    [
        ("datetime", "%Y%m%d%H%M%S.%f"),
        ("datetime", "%Y-%m-%d %H:%M:%S %Z"),
        ("datetime", "%H:%M %d/%m/%Y %z"),
        ("datetime", "%A %d %B %Y, %I:%M %p"),
        ("datetime", "%c"),
        ("datetime", "%x %X"),
        ("datetime", "fmt:%d.%m.%y %H.%M"),
        ("date", "%Y-%j"),
        ("date", "%G-W%V-%u"),
        ("date", "%G-W%V"),
        ("date", "%Y %U %w"),
        ("date", "%Y %W %a"),
        ("date", "%Y-%d-%m"),
        ("date", "%y/%m/%d 100%%"),
        ("date", "%d %b"),
        ("date", "%Y-%m"),
        ("time", "%M:%S"),
        ("time", "%Hh%M %Z"),
        ("time", "%H%M%S%f"),
    ],
)
def test_a_declared_format_is_read_and_written(value_type: str, pattern: str) -> None:
    real = [moment.strftime(pattern.removeprefix("fmt:")) for moment in MOMENTS]
    declared = schema(field("value", value_type) | {"format": pattern})
    assert set(through_csv(real * 500, schema=declared)) == set(real)


@pytest.mark.parametrize(
    ("value_type", "pattern", "real", "synthetic"),
    [
        ("datetime", "%F %R %Z", "2024-07-01 12:00 CEST", "2024-07-01 10:00 UTC"),
        ("datetime", "%s", "1700000000", "1700000000"),
        ("date", "%F%z", "2024-07-01+0200", "2024-07-01+0000"),
    ],
)
def test_zones_and_epochs(value_type: str, pattern: str, real: str, synthetic: str) -> None:
    declared = schema(field("value", value_type) | {"format": pattern})
    assert set(through_csv([real] * 500, schema=declared)) == {synthetic}


@pytest.mark.parametrize(
    ("value_type", "cells", "inside"),
    [
        ("integer", ["0", "1", "2", "3"], {"1", "2"}),
        ("number", ["0.0", "0.1", "1.4", "1.5"], {"0.1", "1.4"}),
        ("date", [f"2024-01-0{day}" for day in "1234"], {"2024-01-02", "2024-01-03"}),
        ("time", ["08:00", "08:01", "08:58", "08:59"], {"08:01", "08:58"}),
        (
            "datetime",
            [f"2024-01-01 08:0{minute}" for minute in "0123"],
            {"2024-01-01 08:01", "2024-01-01 08:02"},
        ),
    ],
)
def test_no_value_reaches_an_exclusive_bound(
    value_type: str, cells: list[str], inside: set[str]
) -> None:
    declared = field("value", value_type, exclusiveMinimum=cells[0], exclusiveMaximum=cells[-1])
    assert set(through_csv(cells * 500, schema=schema(declared))) == inside


@pytest.mark.parametrize(
    ("options", "cells", "numbers"),
    [
        (
            {"bareNumber": False},
            ["EUR 95", "12.5 kg/m²", "Rs.7", "-CHF 3", "USD -4", "(8)", "£.5", "1,200 mg"],
            {95, 12.5, 7, -3, -4, -8, 0.5, 1200},
        ),
        ({"bareNumber": False, "decimalChar": ","}, ["1.234,5 kr", "2,500 l"], {1234.5, 2.5}),
        ({"groupChar": "."}, ["1.234", "2.500"], {1234, 2500}),
        ({"groupChar": ","}, ["1,2345", "2,500.5"], {12345, 2500.5}),
        ({"groupChar": "_"}, ["1_234", "2_500_000"], {1234, 2_500_000}),
    ],
)
def test_what_is_declared_around_a_number_is_taken_off(
    options: dict[str, Any], cells: list[str], numbers: set[float]
) -> None:
    declared = schema(field("value", "number") | options)
    assert set(fit({"value": cells * 500}, schema=declared).sample().value) == numbers


@pytest.mark.parametrize(
    "key", [{"primaryKey": "ref"}, {"primaryKey": ["ref"]}, {"uniqueKeys": [["ref"]]}]
)
def test_a_key_of_one_column_is_unique(key: dict[str, Any], random: np.random.Generator) -> None:
    declared = schema(field("ref", "integer")) | key
    assert through_csv(random.permutation(ROWS), "ref", schema=declared).astype(int).is_unique


def test_a_bounded_key_is_not_said_to_repeat() -> None:
    declared = schema(field("ref", "integer", maximum=50)) | {"primaryKey": "ref"}
    assert plan(declared, rows=200, epsilon=1).notes == ()


def test_a_key_of_person_and_date_leaves_the_dates() -> None:
    days = ["2024-01-01", "2024-02-01"]
    real = {"patient_id": np.arange(ROWS) // 2, "visit": days * (ROWS // 2)}
    rows = written(fit(real, schema={"primaryKey": ["patient_id", "visit"]}, person="patient_id"))
    assert not rows.duplicated().any()
    assert set(rows.visit) == set(days)


def sales(random: np.random.Generator) -> pd.DataFrame:
    """A quarter of all the pairs of a shop and a day."""
    shops, days = np.divmod(random.choice(20 * 400, ROWS, replace=False), 400)
    dates = pd.Timestamp("2023-01-01") + pd.to_timedelta(days, "D")
    return pd.DataFrame({"shop": [f"shop {n}" for n in shops], "day": dates.strftime("%d/%m/%Y")})


def test_a_key_of_learnt_columns_is_unique_from_a_model_file_too(
    random: np.random.Generator, tmp_path: Path
) -> None:
    real = sales(random)
    fit(real, schema={"primaryKey": ["shop", "day"]}).save(path := tmp_path / "model")
    rows = written(load(path), ROWS, seed=0)
    assert len(rows) == len(rows.drop_duplicates()) == ROWS
    assert set(rows.shop) == set(real.shop)
    assert rows.day.str.endswith("2023").mean() == pytest.approx(365 / 400, abs=0.06)


def test_a_key_is_unique_across_parts() -> None:
    def draw(span: range) -> pa.Table:
        return pa.table({"n": np.random.default_rng(span.start).integers(1000, size=len(span))})

    parts = list(without_repeats(draw, [UniqueKey(("n",))], rows=500, part_rows=100))
    assert len(parts) > 5
    assert len(rows := pa.concat_tables(parts)) == len(rows["n"].unique()) == 500


def test_a_key_that_runs_out_gives_fewer_rows_and_says_so(
    tmp_path: Path, caplog: pytest.LogCaptureFixture
) -> None:
    real = {"a": ["p", "q"] * 600, "b": ["x", "y", "z"] * 400}
    assert fit(real, schema={"uniqueKeys": [["a", "b"]]}).write(tmp_path / "out.csv", 10) == 6
    assert "6 rows and not 10" in caplog.text


def test_rows_with_a_gap_in_a_unique_key_may_repeat() -> None:
    real = {"a": ["p"] * 1000, "b": ["x", ""] * 500}
    rows = written(fit(real, schema={"uniqueKeys": [["a", "b"]]}), 100)
    assert rows.b.value_counts().to_dict() == {"": 99, "x": 1}


def test_a_key_does_not_start_over_past_its_bounds() -> None:
    declared = schema(field("value", "integer", minimum=1, maximum=50)) | {"primaryKey": "value"}
    assert through_csv(range(1, 51), schema=declared).astype(int).tolist() == list(range(1, 51))


def test_a_condition_cannot_ask_for_an_exclusive_bound() -> None:
    declared = schema(field("dose", "number", minimum=0, exclusiveMaximum=1.5))
    with pytest.raises(InputError, match="too rare"):
        fit({"dose": ["1.4", "1.5"] * 500}, schema=declared).sample(where={"dose": 1.5})


UNKEPT = schema(
    field("code", "string", pattern="(?!X)[A-Z]+", maxLength=4),
    field("day", "date", unique=True),
    field("month", "duration", minimum="2024-01"),
    field("ref", "integer", unique=True, minimum=1, maximum=50) | {"exclusiveMaximum": 9},
    field("mail", "string") | {"format": "email"},
) | {"foreignKeys": [{"fields": "code", "reference": {"resource": "codes", "fields": "id"}}]}
SAID = (
    *('\'code\': "pattern", "maxLength"', "'month': \"minimum\"", "'mail': \"format\""),
    *("'ref': \"exclusiveMaximum\"", '"foreignKeys"', "may repeat", "repeat after 50 rows"),
)
TABLE = pd.DataFrame([["A", "2024-01-01", "2024-01", 1, "a@b.c"]] * 200).set_axis(
    ["code", "day", "month", "ref", "mail"], axis=1
)


def test_what_will_not_be_kept_is_logged_before_the_charge(
    caplog: pytest.LogCaptureFixture,
) -> None:
    (ledger := Ledger()).set_budget("small", 0.5)
    with pytest.raises(BudgetExceededError):
        Synthesizer(epsilon=1).fit(TABLE, schema=UNKEPT, dataset="small", ledger=ledger)
    assert [words for words in SAID if words not in caplog.text] == []


def test_what_will_not_be_kept_is_in_the_plan_and_the_receipt() -> None:
    for text in (
        "\n".join(plan(UNKEPT, rows=200, epsilon=1).notes),
        notes(fit(TABLE, schema=UNKEPT)),
    ):
        assert [words for words in SAID if words not in text] == []


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"primaryKey": 3}, "a key must be a column's name"),
        ({"uniqueKeys": [[]]}, "a key must be a column's name"),
        ({"primaryKey": ["Ref"]}, "A key in the schema names the column 'Ref'"),
        (schema(field("ref", "integer", exclusiveMinimum=1, exclusiveMaximum=2)), "no value lies"),
        (schema(field("ref", enum=[0, 1], exclusiveMinimum=0)), "the enum lists '0'"),
        (schema(field("ref", maximum=3, exclusiveMaximum=True)), "True is not a usable number"),
        (schema(field("day", "date") | {"format": "%Y-W%V"}), "%G as the year"),
        (schema(field("ref") | {"groupChar": ",", "decimalChar": ","}), '"groupChar" must not'),
    ],
)
def test_a_declaration_that_cannot_hold_is_refused(document: dict[str, Any], message: str) -> None:
    with pytest.raises(InputError, match=message):
        Synthesizer(epsilon=math.inf).prepare(TABLE, schema=document)
