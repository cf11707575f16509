"""One person's line may get a file refused. It may never change how the others are read."""

import pandas as pd
import pytest

from dpsynth import InputError
from dpsynth.io import limits
from dpsynth.io.parts import Part
from dpsynth.io.reading import read_table
from dpsynth.private.rows import Rows, View

CITIES = "city,âge\n".encode() + "Zürich,40\nBern,51\n".encode() * 100
SURVEY = b"id,smoker,diabetic,age,city\n" + b"1,yes,no,40,Leeds\n2,no,no,51,York\n" * 70
HEIGHTS = b"id,note\n" + b"1,short\n2,tall\n" * 50 + b'5,height 6"\n'
PADDED = b"city,n\n" + b' "Leeds",1\n' * 50
WEIGHTS = b"city;weight, kg\n" + b"Leeds;60,0\n" * 20
RECORDS = b'{"a": 1, "b": 2}\n' * 20

CASES = {
    "a byte of another encoding": ("csv", CITIES, b"Gen\xe8ve,3\n", ()),
    "a record of declared names": (
        "csv",
        SURVEY,
        b",smoker,diabetic,47,Ely\n",
        ("smoker", "diabetic"),
    ),
    "a quote that another person closes": ("csv", HEIGHTS, b'7,"tall\n', ()),
    "zeros that look like UTF-16": ("csv", HEIGHTS, b"33," + b"a\0" * 1500 + b"a\n", ()),
    "a long row in one column": ("csv", b"dx\n" + b"flu;\nhiv;\n" * 30, b"a" * 17_000 + b"\n", ()),
    "a row above a byte order mark": ("csv", "dx,n\n\ufeffflu,3\n".encode(), b"hiv,4\n", ()),
    "a padded quote": ("csv", PADDED, b'York, "1"\n', ()),
    "another separator": ("csv", WEIGHTS, b"y,a\n", ()),
    "keys in another order": ("jsonl", RECORDS, b'{"b": 1, "a": 2}\n' * 30, ()),
    "an undeclared key": ("jsonl", RECORDS, b'{"a": 1, "b": 2, "c": 3}\n', ("a",)),
}
REFUSED = {
    "a byte of another encoding",
    "a quote that another person closes",
    "another separator",
    "keys in another order",
    "an undeclared key",
}
"""These fail a format check. The rest must be read."""


def rows_of(table):
    return list(zip(*(table.cells[name].to_pylist() for name in table.names), strict=True))


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_everyone_else_reads_the_same(tmp_path, name, first):
    suffix, others, person, declared = CASES[name]
    path = tmp_path / f"table.{suffix}"
    path.write_bytes(others)
    without = read_table(path, expected=declared)
    at = others.index(b"\n") + 1 if first else len(others)
    path.write_bytes(others[:at] + person + others[at:])
    if name in REFUSED:
        with pytest.raises(InputError):
            read_table(path, expected=declared)
        return
    added = read_table(path, expected=declared)
    assert added.names == without.names
    assert (rows_of(added)[1:] if first else rows_of(added)[:-1]) == rows_of(without)


def test_a_cell_that_stops_a_loader_parsing_a_column_changes_no_other():
    def texts(cells):
        column = Rows(Part(read_table(pd.DataFrame({"x": cells}))), View([]))["x"]
        return column.texts.take(column.index).to_pylist()

    assert texts(["1.50", "2.0", "+3", ".5", "oops"])[:-1] == texts([1.5, 2.0, 3, 0.5])
    assert texts(["True", "FALSE", "oops"])[:-1] == texts([True, False])


def test_a_line_break_in_a_cell_is_read_alike_wherever_the_parser_cuts(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PARSER_BLOCK_BYTES", 2**10)
    (tmp_path / "notes.csv").write_bytes(b"age,note\n" + b'1,"aaaa\r\nbbbb"\n' * 2000)
    assert read_table(tmp_path / "notes.csv").cells["note"].dictionary.to_pylist() == ["aaaa\nbbbb"]
