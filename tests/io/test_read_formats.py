import datetime as dt
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from dpsynth.errors import InputError
from dpsynth.io import limits
from dpsynth.io.reading import column_names, read_table

ROWS = [["code", "age", "seen"], ["007", 41, dt.date(2024, 1, 31)], [8, None, True]]
TEXTS = {"code": ["007", "8"], "age": ["41", None], "seen": ["2024-01-31", "true"]}


def texts(table):
    return {name: cells.to_pylist() for name, cells in table.cells.items()}


@pytest.fixture
def workbook(tmp_path):
    def save(hidden=(), stray=None, **sheets):
        path = tmp_path / "book.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in enumerate(rows):
                    sheet.write_row(number, 0, row)
                if name in hidden:
                    sheet.hide()
                if stray:
                    sheet.write(stray, "SECRET")
        return path

    return save


@pytest.fixture
def json_lines(tmp_path):
    def save(*lines):
        path = tmp_path / "records.jsonl"
        path.write_text("\n".join(lines))
        return path

    return save


def test_sheet_with_title_margin_and_gaps(workbook):
    header, first, second = ([None, *row] for row in ROWS)
    path = workbook(data=[[], [None, "Ward report"], [], header, first, [], [None, " "], second])
    table = read_table(path)
    assert texts(table) == TEXTS
    assert column_names(path) == table.names


def test_sheet_far_down_and_header_alone(workbook):
    assert texts(read_table(workbook(data=[[]] * 1_500 + ROWS))) == TEXTS
    assert texts(read_table(workbook(data=ROWS[:1]))) == {name: [] for name in TEXTS}


def test_choice_of_sheet(workbook):
    other = [["key", "meaning"], ["a", "b"]]
    path = workbook(notes=[["Read me"]], empty=[], old=other, data=ROWS, hidden=["old"])
    assert texts(read_table(path)) == TEXTS
    path = workbook(legend=other, data=ROWS)
    assert texts(read_table(path, expected=TEXTS)) == TEXTS
    with pytest.raises(InputError, match="sheets 1, 2 each") as caught:
        read_table(path)
    assert "legend" not in str(caught.value)


@pytest.mark.parametrize(
    "far",
    [
        '<row r="1000000"><c r="AW1000000"><v>1</v></c></row>',
        '<row r="3000"><c t="n" r = "xfd3000"><v>1</v></c></row>',
        '<row r="1000000">' + "<c/>" * 48 + "<c><v>1</v></c></row>",
    ],
    ids=["addressed", "loosely addressed", "counted"],
)
def test_a_far_cell_is_refused_before_the_sheet_is_loaded(workbook, tmp_path, far):
    def with_row(row):
        path = tmp_path / "far.xlsx"
        with zipfile.ZipFile(workbook(data=ROWS)) as old, zipfile.ZipFile(path, "w") as new:
            for name in old.namelist():
                new.writestr(name, old.read(name).decode().replace("</sheetD", row + "</sheetD"))
        return path

    with pytest.raises(InputError, match="spans more than 1,000,000 cells"):
        read_table(with_row(far))
    assert texts(read_table(with_row(far.replace("><v>1</v></c>", "/>")))) == TEXTS


def test_a_cell_far_below_a_narrow_table_is_a_record(workbook):
    assert texts(read_table(workbook(data=ROWS, stray="A90000")))["code"] == ["007", "8", "SECRET"]


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"data": ROWS, "stray": "F3"}, "Row 3 has a value in column 6"),
        ({"data": ROWS, "stray": "XFD1048576"}, "spans more than"),
        ({"data": ROWS[1:]}, "no header row"),
        ({"data": []}, "empty"),
    ],
)
def test_sheet_refusals(workbook, sheets, message):
    with pytest.raises(InputError, match=message) as caught:
        read_table(workbook(**sheets))
    assert "SECRET" not in str(caught.value)


def test_json_lines(json_lines):
    path = json_lines('{"a": 1.0, "b": "x"}', "", '{"a": "1", "b": true}', '{"a": NaN, "b": [1]}')
    table = read_table(path)
    assert texts(table) == {"a": ["1", "1", None], "b": ["x", "true", "[1]"]}
    assert column_names(path) == ("a", "b")


def test_one_persons_key_never_makes_a_column(json_lines):
    path = json_lines('{"a": 1, "SECRET": 2}', '{"a": 2}', '{"a": 3}')
    with pytest.raises(InputError, match=r"^Line 1 has different keys") as caught:
        read_table(path)
    assert "SECRET" not in str(caught.value)
    declared = read_table(path, expected=["SECRET", "a"])
    assert texts(declared) == {"SECRET": ["2", None, None], "a": ["1", "2", "3"]}


def test_keys_that_differ_only_in_spaces(json_lines):
    assert texts(read_table(json_lines('{"a ": 1}', '{"a": 2}'))) == {"a": ["1", "2"]}
    with pytest.raises(InputError, match="differ only in spaces"):
        read_table(json_lines('{"a ": 1, "a": 2}'))


@pytest.mark.parametrize("line", ["[1]", '{"a": SECRET}', "[" * 5_000], ids=lambda line: line[:9])
def test_bad_json(json_lines, line):
    with pytest.raises(InputError, match=r"^Line 2 is not a JSON object"):
        read_table(json_lines('{"a": 1}', line))


@pytest.mark.parametrize("rows", [0, 3])
def test_parquet_keeps_its_stored_types(tmp_path, rows):
    columns = {
        "a.b": pa.array([0.1, None, 2], pa.float32()),
        "a": pa.DictionaryArray.from_arrays(pa.array([1, 2, 1], pa.int8()), ["unused", "x", "y"]),
        "c": pa.array(["p", None, "p"]),
    }
    pq.write_table(pa.table(columns)[:rows], tmp_path / "t.parquet", row_group_size=2)
    table = read_table(tmp_path / "t.parquet")
    expected = {"a.b": ["0.1", None, "2"], "a": ["x", "y", "x"], "c": ["p", None, "p"]}
    assert texts(table) == {name: cells[:rows] for name, cells in expected.items()}
    assert "unused" not in table.cells["a"].dictionary.to_pylist()
    assert table.stored_types == {"a.b": pa.float32(), "a": pa.string(), "c": pa.string()}


def test_unpacked_size(workbook, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 100)
    pq.write_table(pa.table({"a": range(100)}), tmp_path / "t.parquet")
    for path in (workbook(data=ROWS), tmp_path / "t.parquet"):
        with pytest.raises(InputError, match="unpacked"):
            read_table(path)


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_damaged_files(tmp_path, name):
    (tmp_path / name).write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match="damaged"):
        read_table(tmp_path / name)
