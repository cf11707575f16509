"""What the private side works out for a cell depends on that cell alone, and never fails."""

import datetime as dt
import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dpsynth.io.parts import Part
from dpsynth.io.reading import read_table
from dpsynth.private.expressions import Labels, Quantity, Ranges, Text
from dpsynth.private.rows import Rows, View
from dpsynth.private.spellings import (
    NUMBER_STEPS,
    TIME_STEPS,
    Kinds,
    NumberLayouts,
    Places,
    Steps,
    TimeLayouts,
)
from dpsynth.schema.fields import Field, label_of
from dpsynth.schema.notation import Notation
from tests.encoding.fits import texts

NUMBERS = [Quantity("x", Notation("number", mark)) for mark in ".,"]
TIMES = [
    Quantity("x", Notation("time")),
    Quantity("x", Notation("datetime")),
    Quantity("x", Notation("yearmonth")),
    Quantity("x", Notation("date", pattern="%d/%m/%y", latest=1.8e9)),
    *(Quantity("x", Notation("date", pattern=p)) for p in ("%d/%m/%Y", "%Y%m%d", "%y %b %j %z")),
]
PARTITIONS = [
    Kinds("x"),
    Labels("x", ()),
    Labels("x", ("a", "İ", "7", "1.5")),
    *(Places("x", mark) for mark in ".,"),
    Steps(NUMBERS[0], NUMBER_STEPS),
    Steps(TIMES[1], TIME_STEPS),
    Ranges(NUMBERS[0], np.array([-5, 0, 10**18]), NUMBER_STEPS[0]),
]
KEYS = [
    Text("x", "NA"),
    TimeLayouts("x"),
    *(NumberLayouts("x", mark) for mark in ".,"),
    *NUMBERS,
    *TIMES,
]

_PIECES = (
    *("0", "1", "12", "31", "99", "000", "123", "2024", "9999", "9" * 20, "9" * 400, "e", "E999"),
    *".,-+/:()$€%' T\x00\n\u00a0−９²٣ſ",
    *("Z", "UTC", "PM", "May", "sept", "inf", "nan", "[Europe/Paris]", "2024-01-31", "23:59"),
    *("EUR", "PEN", "R$", "zł", "NA", "2024-01", "20240131"),
)
_NEARLY_RIGHT = (
    r"[-+($]{0,2}(EUR )?[0-9]{0,4}([ ,.'][0-9]{2,3}){0,3}"
    r"[.,]?([eE][-+]?[0-9]{1,3})?( ?([-)€%]|EUR))?",
    r"[0-9]{1,4}[-/. ]([0-9]{1,2}|Jan)[-/. ][0-9]{1,4}"
    r"([T ][0-9]{1,2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,9})?)?( pm|Z|[-+][0-9]{2}:?[0-9]{2})?)?",
)
CELLS = st.one_of(
    st.none(),
    st.text(),
    st.lists(st.sampled_from(_PIECES), max_size=7).map("".join),
    *(st.from_regex(pattern, fullmatch=True) for pattern in _NEARLY_RIGHT),
)


def columns_of(cells: list[str | None]) -> Rows:
    return Rows(Part(read_table(texts(x=cells))), View([Field("x")]))


def answers(cells: list[str | None]) -> list[tuple[object, ...]]:
    """For each cell, all that any query would take from it."""
    columns = columns_of(cells)
    found = []
    for partition in PARTITIONS:
        found.append(partition.by_row(columns).tolist())
        assert all(0 <= cell < partition.size for cell in found[-1])
    for key in KEYS:
        keys, index = key.evaluate(columns)
        found.append(pa.array(keys, from_pandas=True).take(index).to_pylist())
    return list(zip(*found, strict=True))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(CELLS, min_size=2, max_size=6))
@example(["1e999", "-1e999", "1e-999", "9" * 400, "(1,5e999)", "0e999", "$.5", "1.e5", "-0"])
@example(["0000-00-00", "9999-12-31 24:59:60-99:99", "0001-01-01T00:00+99", "31 ſep 2024"])
@example(["1.EUR", "(1e5 EUR)", "0000-00", "9999-12", "May 0000", "00000000T999999", "999912"])
@example(["", None, "\x00", "１２", "12", "1\u00a0234", "99999999", "20240230"])
def test_a_cell_reads_the_same_alone_as_among_others(cells: list[str | None]) -> None:
    assert answers(cells) == [answers([cell])[0] for cell in cells]


def test_a_column_of_no_cells_has_no_answers() -> None:
    assert answers([]) == []


def read(text: str, notation: Notation) -> float:
    values, index = Quantity("x", notation).evaluate(columns_of([text]))
    return float(values[index[0]])


@pytest.mark.parametrize(
    ("text", "mark", "number"),
    [
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("0,125", ".", 0.125),
        ("1.234,50 €", ".", 1234.5),
        ("($1,234.50)", ",", -1234.5),
        ("$-5", ".", -5),
        ("12.5-", ".", -12.5),
        ("1 234 567", ".", 1234567),
        ("12,34,567", ".", 1234567),
        ("−１２", ".", -12),
        ("-1,5e-3", ".", -0.0015),
        ("12%", ".", 12),
        ("1e999", ".", 1e30),
    ],
)
def test_numbers_are_read_however_they_are_spelled(text: str, mark: str, number: float) -> None:
    assert read(text, Notation("number", mark)) == number


@pytest.mark.parametrize(
    ("text", "notation", "moment"),
    [
        ("01/02/2024", Notation("date", pattern="%d/%m/%Y"), "2024-02-01"),
        ("01/02/2024", Notation("date"), "2024-01-02"),
        ("13/02/2024", Notation("date"), "2024-02-13"),
        ("24/02/03", Notation("date", pattern="%y/%m/%d"), "2024-02-03"),
        ("20240203", Notation("date", pattern="%Y%m%d"), "2024-02-03"),
        ("Feb 3, 2024", Notation("date"), "2024-02-03"),
        ("2024-02-03 23:00", Notation("date"), "2024-02-03"),
        ("2024-02-03 12:30 AM", Notation("time"), "1970-01-01T00:30"),
        ("2024-02-03T01:00:00.5+05:30", Notation("datetime"), "2024-02-02T19:30:00.5"),
    ],
)
def test_times_are_read_however_they_are_spelled(
    text: str, notation: Notation, moment: str
) -> None:
    expected = dt.datetime.fromisoformat(moment).replace(tzinfo=dt.UTC)
    assert read(text, notation) == expected.timestamp()


@pytest.mark.parametrize("text", ["2023-02-29", "2024-13-01", "13/13/2024", "25:00", "soon"])
def test_an_impossible_time_is_missing(text: str) -> None:
    assert math.isnan(read(text, Notation("datetime")))


def test_an_accent_is_the_same_however_it_is_stored() -> None:
    spellings = ["Citt\u00e0", "Citta\u0300"]
    column = Rows(Part(read_table(pa.table({"x": spellings}))), View([]))["x"]
    assert column.texts.take(column.index).to_pylist() == ["Citt\u00e0"] * 2
    assert list(map(label_of, spellings)) == ["Citt\u00e0"] * 2
