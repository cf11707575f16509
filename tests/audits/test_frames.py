"""The types that an audit gives to the columns of files."""

import numpy as np
import pandas as pd
import pytest

import audits
from dpsynth.auditing.frames import typed_frames
from dpsynth.io.reading import read_table
from dpsynth.schema.fields import Field


def typed(*tables, time=None):
    raws = [read_table(pd.DataFrame(table, dtype=str)) for table in tables]
    return typed_frames(raws, [Field(name) for name in tables[0]], time)


@pytest.mark.parametrize("places", [1, 3])
def test_measurements_named_like_codes_are_numbers(places):
    values = np.random.default_rng(0).normal(0, 2, 4000).round(places)
    assert typed({"dx": values})[0].dx.tolist() == values.tolist()


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("dx", ["250.01", "401.9", "428"]),
        ("zip", ["10001", "94110"]),
        ("branch", ["007", "07", "120"]),
        ("children", ["1", "2", "3+"]),
    ],
)
def test_codes_are_labels(name, cells):
    assert typed({name: cells * 50})[0][name].tolist() == cells * 50


def test_a_code_that_lost_its_zeros_is_still_the_same():
    _, synthetic = typed({"branch": ["007", "120"]}, {"branch": ["7", "120", "8", None]})
    assert synthetic.branch.tolist() == ["007", "120", "8", np.nan]


def test_a_padded_time_still_orders_rows():
    assert typed({"visit": ["01", "10"]}, time="visit")[0].visit.tolist() == [1, 10]


def test_each_table_has_its_own_decimal_mark_and_order_of_dates():
    real, holdout, synthetic = typed(
        {"dose": ["1,234"], "fee": ["2,5"], "born": ["02/03/2020"], "seen": ["31/01/2020"]},
        {"dose": ["1,234"], "fee": ["2"], "born": ["02/03/2020"], "seen": ["01/01/2020"]},
        {"dose": ["1.234"], "fee": ["2.5"], "born": ["03/02/2020"], "seen": ["01/31/2020"]},
    )
    for frame in (real, holdout, synthetic):
        assert (frame.dose[0], frame.born[0]) == (1.234, pd.Timestamp("2020-03-02"))


def test_durations_are_seconds_but_a_stray_one_leaves_dates_alone():
    (frame,) = typed({"lap": ["5:07"] * 19 + ["43:20"], "day": ["2020-01-01"] * 19 + ["43:20"]})
    assert set(frame.lap) == {307, 2600}
    assert (frame.day[0], frame.day.count()) == (pd.Timestamp("2020-01-01"), 19)


def test_a_frame_s_timedeltas_are_compared_as_numbers():
    real = pd.DataFrame({"wait": pd.to_timedelta([0, 2, None], "s")})
    (wait,) = audits.audit(real, real, real + pd.Timedelta(seconds=3)).fidelity.columns
    assert (wait.kind, wait.wasserstein, wait.missing) == ("number", 3, (1 / 3, 1 / 3))
