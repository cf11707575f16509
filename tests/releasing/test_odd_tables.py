"""However a table is spelled, the gate reads its values and the synthetic ones alike."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.releasing.attempts import SCHEMA, by_name, copier, stays, tamper, unmet

STAYS = stays(3000)
SECONDS = pd.to_timedelta(np.random.default_rng(0).integers(0, 86_400, len(STAYS)), "s")
MOMENTS = pd.to_datetime(STAYS.admitted) + SECONDS
# One column misread would put a fifth of all cells in the wrong place.
POLICY = """
privacy = { max_membership_advantage = 1, max_closeness_excess = 0.1, max_copy_excess = 0.05 }
accuracy = { max_one_way_error = 0.1, max_two_way_error = 1 }
"""


def csv(frame, **dialect):
    def write(folder):
        frame.to_csv(folder / "real.csv", index=False, **dialect)
        return folder / "real.csv"

    return write


def parquet(folder):
    table = pa.Table.from_pandas(STAYS.astype({"cost": "float32", "age": "uint8"}))
    pq.write_table(table, folder / "real.parquet")
    return folder / "real.parquet"


def declaring(name, **more):
    return {"fields": [f | more if f["name"] == name else f for f in SCHEMA["fields"]]}


def spelled(name, spelling):
    return STAYS.assign(**{name: STAYS[name].map(spelling, na_action="ignore")})


YES_NO = spelled("smoker", {True: "Yes", False: "No"})
ZONED = STAYS.assign(admitted=MOMENTS.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata"))
THOUSANDS = STAYS.assign(cost=STAYS.cost.round(1) / 100)
NAMIBIA = spelled("ward", {"east": "NA", "west": "ZA", "north": "BW"})
IDS = np.arange(len(STAYS)).astype(str)
# The table, its schema, and its values in the types that a fit gives back.
TABLES = {
    "no schema": (csv(STAYS), None, STAYS),
    "decimal commas": (
        csv(THOUSANDS, sep=";", decimal=",", float_format="%.3f"),
        declaring("cost", decimalChar=","),
        THOUSANDS,
    ),
    "undeclared decimal commas": (csv(STAYS, sep=";", decimal=","), None, STAYS),
    "currency": (csv(spelled("cost", "${:,.2f}".format)), None, STAYS),
    "day first": (csv(spelled("admitted", "{:%d/%m/%Y}".format)), None, STAYS),
    "declared day first": (
        csv(spelled("admitted", "{:%d.%m.%y}".format)),
        declaring("admitted", format="%d.%m.%y"),
        STAYS,
    ),
    "zoned times": (csv(ZONED), None, ZONED),
    "Yes and No": (csv(YES_NO), SCHEMA, STAYS),
    "undeclared Yes and No": (csv(YES_NO), None, YES_NO),
    "own booleans": (
        csv(spelled("smoker", {True: "ja", False: "nein"})),
        declaring("smoker", trueValues=["1", "ja"], falseValues=["0", "nein"]),
        STAYS,
    ),
    "own gaps": (csv(STAYS, na_rep="-999"), SCHEMA | {"missingValues": ["-999"]}, STAYS),
    "a label like a gap": (
        csv(NAMIBIA),
        declaring("ward", constraints={"enum": ["NA", "ZA", "BW"]}),
        NAMIBIA,
    ),
    "Parquet": (parquet, None, STAYS),
    "pandas": (STAYS.astype({"ward": "category", "age": "Int64"}), None, STAYS),
    "Polars": (pl.from_pandas(STAYS), None, STAYS),
    "a frame of text": (STAYS.astype(str), None, STAYS),
    "people": (csv(STAYS.assign(patient_id=IDS).loc[STAYS.index.repeat(2)]), SCHEMA, STAYS),
    "identifiers": (csv(STAYS.assign(email=[f"u{at}@example.org" for at in IDS])), None, STAYS),
    "constant and empty": (csv(STAYS.assign(site="A", year=2024, notes=None)), None, STAYS),
    "one column": (csv(STAYS[["cost"]]), None, STAYS),
}


@pytest.mark.parametrize("name", TABLES)
def test_honest_rows_pass_and_copies_are_caught(name, attempt, monkeypatch, tmp_path):
    data, schema, truth = TABLES[name]
    data = data(tmp_path) if callable(data) else data
    assert unmet(attempt(data, POLICY, schema=schema)) == {}

    tamper(monkeypatch, copier(truth))
    outcome = attempt(data, POLICY, schema=schema, out=tmp_path / "copied")
    assert unmet(outcome)["exact copies"] == "fail"
    # All of them: a tenth of the rows, among four fifths of the people.
    expected = 0.25 if name == "people" else 0.125
    assert by_name(outcome)["exact copies"].value == pytest.approx(expected, abs=0.035)
