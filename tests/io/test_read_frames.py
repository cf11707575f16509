import datetime as dt
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from dpsynth.errors import InputError
from dpsynth.io.reading import read_table

pytestmark = pytest.mark.filterwarnings("error")

PARIS = ZoneInfo("Europe/Paris")
WHEN = dt.datetime(2024, 1, 31, 13, 5)
SPELLINGS = [
    (3, "3"),
    (3.0, "3"),
    (np.float32(3), "3"),
    (Decimal("3.00"), "3"),
    (Decimal("12.50"), "12.5"),
    (0.1, "0.1"),
    (-0.0, "0"),
    (1e-7, "0.0000001"),
    (1e16, "10000000000000000"),
    (123456789012.5, "123456789012.5"),
    (float("-inf"), "-inf"),
    (True, "true"),
    (" None ", " None "),
    (WHEN.date(), "2024-01-31"),
    (WHEN.time(), "13:05:00"),
    (WHEN, "2024-01-31 13:05:00"),
    (dt.datetime(1969, 1, 1, 0, 0, 1, 500_000), "1969-01-01 00:00:01.500000"),
    (WHEN.replace(tzinfo=dt.UTC), "2024-01-31 13:05:00+00:00"),
    (WHEN.replace(tzinfo=dt.timezone(-dt.timedelta(hours=3.5))), "2024-01-31 13:05:00-03:30"),
    (WHEN.replace(tzinfo=PARIS), "2024-01-31 13:05:00+01:00[Europe/Paris]"),
    (dt.datetime(2050, 7, 1, tzinfo=PARIS), "2050-07-01 00:00:00+02:00[Europe/Paris]"),
    (dt.timedelta(hours=26), "26:00:00"),
]


def column_of(frame):
    table = read_table(frame)
    assert table.cells["x"].type == pa.dictionary(pa.int32(), pa.string())
    return table.cells["x"].to_pylist()


@pytest.mark.parametrize(("value", "text"), SPELLINGS, ids=repr)
def test_a_cell_reads_the_same_whatever_holds_it(value, text):
    frames = [
        pd.DataFrame({"x": [value, None]}),
        pd.DataFrame({"x": [value, None]}).convert_dtypes(),
        pd.DataFrame({"x": pd.Series([value, pd.NA], dtype=object)}),
        pd.DataFrame({"x": pd.Categorical([value, None])}),
        pd.DataFrame({"x": [value, pd.NaT, "stray", 1.5]}),
        pa.table({"x": [value, None]}),
        pa.table({"x": pa.chunked_array([pa.array([value]), pa.array([value, None])[1:]])}),
    ]
    if not isinstance(getattr(value, "tzinfo", None), dt.timezone):  # Polars turns these to UTC
        frames.append(pl.DataFrame({"x": [value, None]}))
    for frame in frames:
        assert column_of(frame)[:2] == [text, None]


def test_floats_agree_on_both_paths_and_read_back():
    rng = np.random.default_rng(0)
    values = rng.normal(size=3_000) * 10.0 ** rng.integers(-30, 30, 3_000)
    fast = column_of(pd.DataFrame({"x": values}))
    assert fast == column_of(pd.DataFrame({"x": values.astype(object)}))
    assert [float(text) for text in fast] == values.tolist()


def test_widening_a_column_changes_nothing():
    narrow = pd.DataFrame({"x": np.float32([0.1, 2.5])})
    assert column_of(narrow) == column_of(narrow.astype(float)) == column_of(narrow.astype(object))


def test_one_fraction_leaves_other_timestamps_alone():
    times = pd.Series([pd.Timestamp(WHEN), pd.Timestamp("2024-01-31 13:05:00.000000001")])
    for series in (times, times.astype(object)):
        texts = column_of(pd.DataFrame({"x": series}))
        assert texts == ["2024-01-31 13:05:00", "2024-01-31 13:05:00.000000001"]


def test_categories_leave_no_trace():
    frames = [
        pd.DataFrame({"x": pd.Categorical(["b", "a"], categories=["unused", "a", "b"])}),
        pl.DataFrame({"x": pl.Series(["b", "a"], dtype=pl.Enum(["unused", "a", "b"]))}),
        pa.table({"x": pa.DictionaryArray.from_arrays([2, 1], ["unused", "a", "b"])}),
    ]
    for frame in frames:
        assert read_table(frame).cells["x"].dictionary.to_pylist() == ["b", "a"]


def test_no_cell_raises():
    class Unprintable:
        def __str__(self):
            raise RuntimeError

    loop = []
    loop.append(loop)
    odd = [10**5000, "\ud800", b"\xff", [1, 2.0], Unprintable(), loop, Decimal("sNaN"), 1j]
    texts = column_of(pd.DataFrame({"x": pd.Series(odd, dtype=object)}))
    assert texts == ["1" + "0" * 5000, r"\ud800", r"\xff", "[1, 2]", None, None, None, "1j"]
    for kind in (pa.timestamp("s", "Europe/Paris"), pa.timestamp("ms"), pa.duration("s")):
        assert column_of(pa.table({"x": pa.array([2**63 - 1], kind)})) == [None]
    assert column_of(pl.DataFrame({"x": pl.Series([2**100], dtype=pl.Int128)}))[0] == str(2**100)


def test_one_persons_key_does_not_show_in_another_struct():
    assert column_of(pa.table({"x": [{"a": 1}, {"b": 2}]}))[0] == '{"a": 1}'


def test_names_library_and_index():
    table = read_table(pd.DataFrame({0: [], " b ": []}).rename_axis("id"))
    assert (table.names, table.library, len(table.cells["b"])) == (("0", "b"), "pandas", 0)
    assert read_table(pl.DataFrame({"a": []})).library == "polars"
    assert read_table(pa.Table.from_pandas(pd.DataFrame({"a": [1]}, index=["z"]))).names == ("a",)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (pd.DataFrame(columns=["a", "a "]), "Two columns are named 'a'"),
        (pd.DataFrame(columns=["a", ""]), "Column 2 has no name"),
        (pd.DataFrame(), "no columns"),
        ([[1, 2]], "type list"),
    ],
)
def test_refusals(source, message):
    with pytest.raises(InputError, match=message):
        read_table(source)
