import datetime as dt
import errno
import json
import zipfile
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from python_calamine import CalamineWorkbook

from dpsynth.errors import InputError
from dpsynth.io.paths import atomically, check_writable
from dpsynth.io.reading import read_table
from dpsynth.io.writing import as_text, check_output, to_frame, write_table

pytestmark = pytest.mark.filterwarnings("error")

ENDINGS = ["csv", "tsv", "csv.gz", "jsonl", "jsonl.gz", "parquet", "xlsx"]
WHEN = dt.datetime(2024, 3, 5, 0, 7, 9, 123_456)
ZONED = WHEN.replace(microsecond=0, tzinfo=ZoneInfo("Europe/Paris"))
TABLE = pa.table(
    {
        "label": pa.array(['é, "b"\nc', None, "007"]).dictionary_encode(),
        "count": [1, None, 2**60],
        "share": [0.1, None, 1e-7],
        "flag": [True, None, False],
        "day": [WHEN.date(), None, dt.date(1850, 1, 1)],
        "time": [dt.time(13, 5), None, dt.time(1)],
        "seen": [WHEN.replace(microsecond=0)] * 3,
    }
)


def texts(source):
    return {name: cells.to_pylist() for name, cells in read_table(source).cells.items()}


@pytest.mark.parametrize("rows", [0, 3])
@pytest.mark.parametrize("ending", ENDINGS)
def test_round_trip(tmp_path, ending, rows):
    path = tmp_path / f"out.{ending}"
    write_table(TABLE[:rows], path)
    if rows or "jsonl" not in ending:
        assert texts(path) == texts(TABLE[:rows])
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("ending", ENDINGS)
def test_missing_cells_of_a_single_column_survive(tmp_path, ending):
    write_table(pa.table({"x": [None, 1, None]}), tmp_path / f"out.{ending}")
    assert [cell or None for cell in texts(tmp_path / f"out.{ending}")["x"]] == [None, "1", None]


@pytest.mark.parametrize(
    ("value", "settings", "text"),
    [
        (12.5, {"places": "2"}, "12.50"),
        (-0.05, {"places": "2"}, "-0.05"),
        (-0.001, {"places": "2"}, "0.00"),
        (12.6, {"places": "0"}, "13"),
        (1e17, {"places": "1"}, "100000000000000000.0"),
        (12, {"places": "1"}, "12.0"),
        (float("nan"), {"places": "1"}, None),
        (1.5e12, {}, "1500000000000"),
        (Decimal("0.00000010"), {}, "0.00000010"),
        (True, {"true": "Yes", "false": "No"}, "Yes"),
        (WHEN.date(), {"format": "%-d/%-m/%y"}, "5/3/24"),
        (WHEN.date(), {"format": "%a %d %b, %B %Y 100%%"}, "Tue 05 Mar, March 2024 100%"),
        (WHEN.time(), {"format": "%-I:%M %p, %-H"}, "12:07 AM, 0"),
        (WHEN, {"format": "%S %S.%3f %S.%f"}, "09 09.123 09.123456"),
        (WHEN, {}, "2024-03-05 00:07:09.123456"),
        (ZONED, {}, "2024-03-05 00:07:09+01:00"),
        (ZONED, {"format": "%Y-%m-%dT%H%z"}, "2024-03-05T00+0100"),
    ],
)
def test_spellings(value, settings, text):
    column = pa.array([value, None])
    assert as_text(column, pa.field("x", column.type, metadata=settings)).to_pylist() == [
        text,
        None,
    ]


def test_csv_is_quoted_only_where_needed(tmp_path):
    write_table(pa.table({"a,b": ["x y", 'q"', None], "c": [-1, 2, None]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == b'"a,b",c\nx y,-1\n"q""",2\n,\n'


def test_json_values_keep_their_types(tmp_path):
    table = pa.table({"a": [float("inf")], "b": ["=1"], "c": [True], "d": [1.5]})
    write_table(table, tmp_path / "out.jsonl")
    record = json.loads((tmp_path / "out.jsonl").read_text())
    assert record == {"a": None, "b": "=1", "c": True, "d": 1.5}


FORMULAS = ["=1+1", "@SUM(A1)", "+A1", "-2+3", " =A1", "\t=A1", "-cmd|'/c calc'!A0"]
LABELS = ["-1", "+5", "-", "<=50K", ">30", "-1.5%", "A+"]


def test_csv_text_never_becomes_a_formula(tmp_path):
    write_table(pa.table({"=x": FORMULAS, "y": LABELS}), tmp_path / "out.csv")
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines == ["'=x,y", *(f"'{a},{b}" for a, b in zip(FORMULAS, LABELS, strict=True))]


def test_sheet_cells_have_their_own_types_and_no_formulas(tmp_path):
    notes = ["=1+1", "{=A1}", "<r></r></is><f>A1</f><is><r></r>"]
    fields = [
        pa.field("=note", pa.string()),
        pa.field("paid", pa.float64(), metadata={"places": "3"}),
        pa.field("day", pa.date32()),
        pa.field("at", pa.timestamp("us", "Europe/Paris")),
    ]
    table = pa.table([notes, [1.5] * 3, [WHEN.date()] * 3, [ZONED] * 3], pa.schema(fields))
    write_table(table, tmp_path / "out.xlsx")
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        assert b"</f>" not in book.read("xl/worksheets/sheet1.xml")
        assert b'"0.000"' in book.read("xl/styles.xml")
    read = read_table(tmp_path / "out.xlsx")
    assert read.cells["=note"].to_pylist() == notes
    book = CalamineWorkbook.from_path(tmp_path / "out.xlsx")
    first = book.get_sheet_by_index(0, load_merged_cells=False).to_python()[1]
    assert [isinstance(cell, str) for cell in first] == [True, False, False, True]


def test_frames():
    table = TABLE.append_column("at", pa.array([ZONED] * 3)).append_column("n", [[1, 2, 3]])
    frame = to_frame(table, "pandas")
    assert [str(frame[name].dtype) for name in ("count", "flag", "n", "at")] == [
        "Int64",
        "boolean",
        "int64",
        "datetime64[us, Europe/Paris]",
    ]
    assert frame["count"][2] == 2**60
    assert frame["day"].dtype.kind == "M"
    assert texts(to_frame(table, "polars")) == texts(to_frame(table, "arrow")) == texts(table)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (".", "is a folder"),
        ("absent/out.csv", "does not exist"),
        ("out.doc", "Cannot tell the format"),
        ("out.xlsx", "at most 1,048,575 rows"),
        ("x" * 300 + ".csv", "Cannot write"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_outputs_are_refused_early(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        check_output(tmp_path / name, rows=2**20)
    assert not list(tmp_path.iterdir())


def test_the_old_file_survives_a_failed_write(tmp_path):
    def fill_the_disk(path):
        with atomically(path) as draft:
            draft.write_text("half")
            raise OSError(errno.ENOSPC, "full")

    path = tmp_path / "out.csv"
    path.write_text("old")
    check_writable(path)
    with pytest.raises(InputError, match="No space left"):
        fill_the_disk(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_permissions_are_those_of_an_ordinary_write(tmp_path):
    plain, fresh, private = (tmp_path / name for name in ("plain", "fresh", "private"))
    plain.touch()
    private.touch(0o600)
    for path in (fresh, private):
        with atomically(path) as draft:
            draft.write_text("new")
    assert fresh.stat().st_mode == plain.stat().st_mode
    assert private.stat().st_mode & 0o777 == 0o600
