"""Parquet as other writers save it: encodings, old timestamps, binary, decimals and checksums."""

import datetime as dt
import json
import uuid
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dpsynth import Synthesizer
from dpsynth.errors import InputError
from dpsynth.io.reading import read_table
from dpsynth.sampling.decoder import restore
from tests.scale.comparing import BY_ROW, MARGINAL, check_same, traced


@pytest.fixture
def saved(tmp_path):
    def save(values, name="t.parquet", **options):
        pq.write_table(pa.table({"x": values}), tmp_path / name, **options)
        return tmp_path / name

    return save


def texts(source):
    return read_table(source).cells["x"].to_pylist()


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.binary()], ids=str)
def test_text_in_each_encoding(saved, encoding, kind):
    cells = ["Città", None, "Leeds", ""] * 2000
    path = saved(pa.array(cells, kind), use_dictionary=False, column_encoding=encoding)
    assert texts(path) == cells


def test_int96_timestamps_in_any_year(saved):
    cells = ["9999-12-31 23:59:59.999999", "0001-01-01 00:00:00", "2024-01-31 13:05:00"]
    moments = list(map(dt.datetime.fromisoformat, cells))
    assert texts(saved(moments, use_deprecated_int96_timestamps=True)) == cells


def test_a_time_past_the_nanoseconds_range_is_clamped():
    moments = pa.array([dt.datetime(9999, 1, 1), dt.datetime(1, 1, 1), None])
    years = [moment and moment.year for moment in restore(moments, "timestamp[ns]").to_pylist()]
    assert years == [2262, 1677, None]


@pytest.mark.parametrize(
    "kind", [pa.binary(), pa.large_binary(), pa.binary(16), pa.uuid()], ids=str
)
def test_binary_identifiers_stay_distinct(saved, kind):
    keys = [uuid.UUID(int=number).bytes for number in range(20_000)]
    assert len(set(map(str.strip, texts(saved(pa.array(keys, kind)))))) == len(keys)


def test_bytes_are_text_only_where_no_other_value_reads_the_same(saved):
    cells = ["Città".encode(), b"\xff", rb"\xff", b"a", b"a ", b"\ta"]
    expected = ["Città", r"\xff", r"\x5c786666", "a", r"\x6120", r"\x0961"]
    assert texts(saved(cells)) == texts(pd.DataFrame({"x": cells})) == expected


def test_nested_values_are_json(saved):
    cell = {"b": [1.5, 2.0, None], "a": {"é": 'say "1"', "n": "1", "on": True, "none": ""}}
    dated = {"day": dt.date(2024, 1, 31), "far": float("inf"), "gap": None}
    assert json.loads(texts(saved([cell]))[0]) == cell
    assert texts(saved([dated])) == ['{"day": "2024-01-31", "far": "inf"}']
    assert texts(saved([["a, b"], ["a", "b"]])) == ['["a, b"]', '["a", "b"]']


def test_a_page_that_fails_its_checksum_is_refused(saved):
    path = saved([1234567] * 9, write_page_checksum=True, compression="none")
    assert texts(path) == ["1234567"] * 9
    right, wrong = (number.to_bytes(8, "little") for number in (1234567, 1234568))
    path.write_bytes(path.read_bytes().replace(right, wrong, 1))
    with pytest.raises(InputError, match="is damaged"):
        read_table(path)


PRICES = [Decimal(cents) / 100 for cents in range(1001, 1100)] * 10


@pytest.mark.usefixtures("brief")
def test_a_decimal_s_precision_and_scale_leave_no_trace(saved):
    original = traced(saved(pa.array(PRICES, pa.decimal128(4, 2))), **BY_ROW)
    for kind in (pa.decimal128(9, 2), pa.decimal128(7, 5), pa.decimal256(50, 2)):
        check_same(original, saved(pa.array(PRICES, kind)), **BY_ROW)


@pytest.mark.parametrize("wrap", [Decimal, lambda text: [Decimal(text)]], ids=["bare", "in a list"])
def test_a_folder_s_files_may_differ_in_precision(saved, tmp_path, wrap):
    saved([wrap("1.5")], "a.parquet")
    saved([wrap("123456.789")], "b.parquet")
    assert [text.strip("[]") for text in texts(tmp_path)] == ["1.5", "123456.789"]


@pytest.mark.usefixtures("brief")
def test_long_decimals_gain_no_digits(saved, tmp_path):
    fitted = Synthesizer(epsilon=9, **MARGINAL).fit(saved(pa.array(PRICES, pa.decimal128(38, 18))))
    fitted.write(tmp_path / "out.parquet", 500, seed=1)
    assert {len(text.partition(".")[2]) for text in texts(tmp_path / "out.parquet")} <= {0, 1, 2}


@pytest.mark.parametrize(
    ("stored", "values", "expected"),
    [
        ("decimal128(38, 18)", [0.1, -1234.56, 1e19, 1e-30], ["0.1", "-1234.56", "1e19", "0"]),
        ("decimal128(4, 2)", [0.299, 1e9, -0.001], ["0.3", "99.99", "0"]),
        ("decimal256(76, 0)", [1e40, 2.6], ["1e40", "3"]),
        ("decimal256(76, 70)", [0.1, 1e-60], ["0.1", "1e-60"]),
    ],
)
def test_a_database_s_or_a_stored_model_s_decimal_type_is_exact(stored, values, expected):
    restored = restore(pa.array([*values, None]), stored)
    assert str(restored.type) == stored
    assert restored.to_pylist() == [*map(Decimal, expected), None]
