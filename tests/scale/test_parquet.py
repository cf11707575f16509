"""Folders of Parquet files in, and streamed files out."""

from datetime import UTC, date, datetime, timedelta

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dpsynth import Synthesizer
from dpsynth.errors import InputError
from dpsynth.io.reading import column_names, open_parts
from tests.scale.comparing import MARGINAL
from tests.scale.shrinking import cells_of, in_parts


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "table").mkdir()
    return folder


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def test_many_small_files_among_markers(folder, monkeypatch):
    in_parts(monkeypatch, rows=40)
    for at in range(30):
        write(folder / f"{at:02}.parquet", n=[2 * at, 2 * at + 1], label=[f"l{at % 3}", None])
    write(folder / "_temporary" / "0.parquet", n=[99], label=["unfinished"])
    for name in ("_SUCCESS", ".00.parquet.crc", "_metadata"):
        (folder / name).touch()
    parts = open_parts(folder)
    assert len(parts) == 3
    labels = ["l0", None, "l1", None, "l2", None] * 10
    assert cells_of(parts) == {"n": list(map(str, range(60))), "label": labels}


def test_hive_partitions(folder):
    table = pa.table({"n": [1, 2, 3], "year": [2023, 2024, 2024], "_city": ["a/b c", "x=y", None]})
    pq.write_to_dataset(table, folder, partition_cols=["year", "_city"])
    assert column_names(str(folder)) == ("n", "year", "_city")
    rows = sorted(zip(*cells_of(open_parts(folder)).values(), strict=True))
    assert rows == [("1", "2023", "a/b c"), ("2", "2024", "x=y"), ("3", "2024", None)]


def test_files_with_no_rows_and_other_names_for_text(folder):
    schema = pa.schema({"n": pa.int64(), "label": pa.string()})
    pq.ParquetWriter(folder / "0.parquet", schema).close()
    pq.write_table(schema.empty_table(), folder / "1.parquet")
    assert cells_of(open_parts(folder)) == {"n": [], "label": []}
    write(folder / "2.parquet", n=[1], label=pa.array(["a"], pa.large_string()))
    write(folder / "3.parquet", n=[2], label=pa.array(["b"]).dictionary_encode())
    assert cells_of(open_parts(folder)) == {"n": ["1", "2"], "label": ["a", "b"]}
    write(folder / "4.parquet", label=["c"], n=[3])
    with pytest.raises(InputError, match="in one order"):
        open_parts(folder)


@pytest.mark.parametrize("other", [{"n": ["1"]}, {"m": [1]}, {"n": [1], "m": [1]}])
def test_differing_schemas(folder, other):
    write(folder / "0.parquet", n=[1])
    write(folder / "1.parquet", **other)
    with pytest.raises(InputError, match="differ in their columns or their types"):
        open_parts(folder)


def test_a_file_of_no_bytes_is_named_without_its_folder_s_value(folder):
    write(folder / "city=Zanzibar" / "0.parquet", n=[1])
    (folder / "city=Zanzibar" / "1.parquet").touch()
    with pytest.raises(InputError, match=r"city=\*.1\.parquet is damaged"):
        open_parts(folder)


def test_folders_that_are_no_plain_table(folder):
    with pytest.raises(InputError, match="no Parquet files"):
        open_parts(folder)
    write(folder / "0.parquet", n=[1])
    (folder / "_delta_log").mkdir()
    write(folder / "year=1" / "0.parquet", n=[1])
    for given in (folder, folder.parent, folder / "year=1"):
        with pytest.raises(InputError, match="old copies of its rows"):
            open_parts(given)


@pytest.mark.usefixtures("brief")
def test_streamed_output_reads_back_with_plain_types(tmp_path, monkeypatch):
    in_parts(monkeypatch, rows=500)
    moments = [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=7 * at) for at in range(1200)]
    real = pa.table(
        {
            "label": ["a", "b", None] * 400,
            "small": pa.array([1, 2, None, 4] * 300, pa.int16()),
            "price": [at / 4 for at in range(1200)],
            "flag": [True, False] * 600,
            "day": [date(2024, 1, 1 + at % 28) for at in range(1200)],
            "paris": pa.array(moments, pa.timestamp("us", "Europe/Paris")),
            "naive": pa.array(moments, pa.timestamp("ms")),
        }
    )
    pq.write_table(real, source := tmp_path / "real.parquet")
    fitted = Synthesizer(epsilon=9, **MARGINAL).fit(source)
    fitted.write(out := tmp_path / "out.parquet", 1100, seed=1)
    assert pq.read_metadata(out).num_row_groups == 3
    assert pq.read_table(out).schema.types == real.schema.types
    assert pd.read_parquet(out).dtypes.equals(pd.read_parquet(source).dtypes)
    assert pl.read_parquet(out).schema == pl.read_parquet(source).schema
    assert pl.read_parquet(out).to_dicts() == pq.read_table(out).to_pylist()
    assert set(pq.read_table(out)["label"].to_pylist()) == {"a", "b", None}

    for name, read in (("out.csv.gz", pd.read_csv), ("out.jsonl", pl.read_ndjson)):
        fitted.write(tmp_path / name, 1100, seed=1)
        assert list(read(tmp_path / name)["flag"]) == pq.read_table(out)["flag"].to_pylist()
