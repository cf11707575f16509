"""Histories pass record and replay, whatever one person's times are."""

from datetime import datetime, timedelta

import pytest

from tests.guarantee.methods import HISTORY_FIT
from tests.guarantee.replay import check_neighbour, record, replay
from tests.guarantee.tables import OUTLIER, SCHEMA, Table, patients, visits

VISITS = Table.of(visits(1500))
OPTIONS = {"method": HISTORY_FIT, "person": "patient_id", "time": "admitted"}
DAY = datetime(2024, 6, 1)


def person(times, alike=False):
    rows = [OUTLIER] * len(times) if alike else patients(len(times), seed=1)
    return [
        row | {"patient_id": "new", "admitted": time} for row, time in zip(rows, times, strict=True)
    ]


NEIGHBOURS = {
    "a thousand rows": person([DAY - timedelta(day) for day in range(1000)]),
    "a thousand ties": person([DAY] * 1000, alike=True),
    "missing and unreadable": person([None, DAY, "soon", "31/02/2024", None]),
    "no time at all": person([None] * 4),
    "out of range": person([datetime(9999, 12, 31), DAY, datetime(1066, 10, 14, 9, 30)]),
}


def check(original, neighbour, **options):
    trace = check_neighbour(original, neighbour, **options)
    assert trace.receipt.method == "timeautodiff"
    assert max(trace.movements("count")) == pytest.approx(1)
    assert min(trace.movements("step")) > 0.99


@pytest.mark.parametrize(
    ("source", "schema", "warm_start", "cap"),
    [
        ("file", SCHEMA, 0.5, None),
        ("file", None, 0, 2),
        ("frame", SCHEMA, 0, None),
        ("frame", None, 0.5, 5),
    ],
    ids=["file, schema", "file, no schema", "frame, schema", "frame, no schema"],
)
@pytest.mark.usefixtures("everyone_is_clipped")
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_one_more_history(source, schema, warm_start, cap):
    options = OPTIONS | {"source": source, "schema": schema, "max_rows_per_person": cap}
    options["method"] = HISTORY_FIT | {"warm_start": warm_start}
    original = record(VISITS, **options)
    for added in NEIGHBOURS.values():
        check(original, VISITS.plus(*added, at=300), **options)


@pytest.mark.usefixtures("everyone_is_clipped")
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_times_that_are_numbers_too_large_to_subtract():
    options = OPTIONS | {"time": "weight", "schema": SCHEMA}
    times = [1e308, -1e308, float("inf"), float("nan"), "heavy", 1e-320]
    added = [OUTLIER | {"patient_id": "new", "weight": time} for time in times]
    check(record(VISITS, **options), VISITS.plus(*added, at=0), **options)


def test_the_empty_table_survives_whatever_the_noise_says():
    trace = replay(record(VISITS, **OPTIONS), Table(VISITS.names, []), **OPTIONS)
    assert trace.receipt.stages[-1].name == "noisy gradients"
