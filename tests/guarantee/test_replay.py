"""Every trainer passes record and replay, from files and from frames.

Each network takes its turn in test_replay_of_networks.py.
"""

import pandas as pd
import pytest

from tests.guarantee.methods import METHODS
from tests.guarantee.replay import check_neighbour, record, replay
from tests.guarantee.tables import OUTLIER, SCHEMA, Table, patients, visits

PATIENTS = Table.of(patients(1500))
VISITS = Table.of(visits(700))
USUAL = PATIENTS.records[0] | {"email": "another@example.org"}

every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
every_source = pytest.mark.parametrize("source", ["file", "frame"])
schema_or_none = pytest.mark.parametrize("schema", [SCHEMA, None], ids=["schema", "no schema"])


@every_method
@every_source
@schema_or_none
def test_an_outlier(method, source, schema):
    options = {"method": method, "source": source, "schema": schema}
    original = record(PATIENTS, **options)
    assert original.receipt.method == method["method"]
    for at in (700, len(PATIENTS.records)):
        trace = check_neighbour(original, PATIENTS.plus(OUTLIER, at=at), **options)
        assert max(trace.movements()) == pytest.approx(1)


@every_method
@every_source
def test_one_oddly_written_cell(method, source):
    options = {"method": method, "source": source}
    original = record(PATIENTS, **options)
    for cell in ({"weight": "72,5"}, {"admitted": "31/01/2024"}, {"age": "forty"}):
        check_neighbour(original, PATIENTS.plus(USUAL | cell, at=1), **options)


@every_method
@every_source
@pytest.mark.parametrize(("cap", "schema"), [(2, SCHEMA), (None, None)], ids=["given", "chosen"])
def test_a_person_with_a_thousand_rows(method, source, cap, schema):
    options = {"method": method, "source": source, "schema": schema}
    options |= {"person": "patient_id", "max_rows_per_person": cap}
    neighbour = VISITS.plus(*[OUTLIER | {"patient_id": "new"}] * 1000, at=300)
    trace = check_neighbour(record(VISITS, **options), neighbour, **options)
    assert trace.receipt.method == method["method"]
    assert max(trace.movements()) == pytest.approx(1)


@every_source
def test_a_person_whose_thousand_rows_all_differ(source):
    options = {"method": METHODS["pategan from scratch"], "source": source}
    options |= {"max_rows_per_person": 5}
    added = [
        row | {"patient_id": "new", "city": f"town {at}"}
        for at, row in enumerate(patients(1000, seed=1))
    ]
    check_neighbour(record(VISITS, **options), VISITS.plus(*added, at=0), **options)


@every_method
@every_source
@schema_or_none
def test_the_empty_table_and_one_person(method, source, schema):
    options = {"method": method, "source": source, "schema": schema}
    empty = Table(PATIENTS.names, [])
    check_neighbour(record(empty, **options), empty.plus(OUTLIER, at=0), **options)


@every_method
@pytest.mark.parametrize("names", [PATIENTS.names, VISITS.names], ids=["rows", "people"])
def test_the_empty_table_survives_whatever_the_noise_says(method, names):
    """A full table's answers are unlikely for an empty one, but possible, and reach every query."""
    full = PATIENTS if names == PATIENTS.names else VISITS
    trace = replay(record(full, method=method), Table(names, []), method=method)
    assert trace.receipt.method == method["method"]


def test_a_category_that_one_person_brings_to_a_frame():
    options = {"method": METHODS["marginal"], "source": lambda frame: frame.astype("category")}
    check_neighbour(record(PATIENTS, **options), PATIENTS.plus(OUTLIER, at=0), **options)


def test_text_among_numbers_that_turns_a_whole_column_into_text():
    """So it is with `pandas.read_csv`, and with any Polars or Arrow frame."""

    def as_read(frame):
        return frame.astype({"age": str}) if frame["age"].dtype == object else frame

    options = {"method": METHODS["marginal"], "source": as_read}
    neighbour = PATIENTS.plus(USUAL | {"age": "forty"}, at=1)
    check_neighbour(record(PATIENTS, **options), neighbour, **options)


def test_a_stray_cell_that_makes_a_loader_keep_na_as_text():
    """So it is with `pyarrow.csv.read_csv`, in a column of booleans or numbers."""

    def as_read(frame):
        is_typed = "maybe" not in set(frame["answer"])
        return frame.mask((frame == "NA") & is_typed)

    table = Table.of([{"answer": answer} for answer in ["true", "false", "NA", None] * 400])
    options = {"method": METHODS["marginal"], "source": as_read}
    check_neighbour(record(table, **options), table.plus({"answer": "maybe"}, at=1), **options)


@pytest.mark.parametrize("zone", [None, "Europe/London"])
def test_the_calendar_of_a_timestamp(zone):
    days = pd.bdate_range("2019-01-01", "2023-12-31", tz=zone)
    times = [days[at % len(days)] + pd.Timedelta(minutes=540 + at * 7 % 480) for at in range(4000)]
    table = Table.of([{"seen": time, "late": time.hour > 12} for time in times])
    options = {"method": METHODS["marginal"], "source": "frame"}
    original = record(table, **options)
    for time in ("2021-08-01 03:33:33", "1700-01-01", None):
        added = {"seen": pd.Timestamp(time, tz=zone), "late": None}
        trace = check_neighbour(original, table.plus(added, at=5), **options)
        assert max(trace.movements()) == pytest.approx(1)
