"""A long delimited file reads as a short one does, wherever its blocks are cut."""

import gzip

import pytest

from dpsynth.errors import InputError
from dpsynth.io import limits
from dpsynth.io.parts import joined
from dpsynth.io.reading import read_batches, read_table
from dpsynth.io.sources import TableFile
from tests.scale.shrinking import in_blocks

HEADER = "name,age,note\n"
ROWS = "Ann,31,x\nBob,42,y\nCy,53,z\n"
QUOTED = 'Di,64,"two\nlines"\nEd,75,"say ""hi""\n""\n\nend"\n"F\nG",8,"""\n"\nH,9,5" nail\n'
GOOD = {
    "quoted newlines": HEADER + ROWS + QUOTED + ROWS,
    "crlf": (HEADER + ROWS + QUOTED).replace("\n", "\r\n"),
    "bom": "\ufeff" + HEADER + ROWS + "\ufeffZoë,1,é\n" + ROWS,
    "bom before a quote": '\ufeff"name,",age,note\n' + ROWS + QUOTED + ROWS,
    "sep line": "\ufeffsep=;\n" + (HEADER + ROWS + QUOTED).replace(",", ";"),
    "sep line among the rows": "sep=,\n" + HEADER + ROWS + "sep=,\n" + ROWS,
    "title rows": "Patients of the year\n\nExported today\n\n" + HEADER + ROWS * 3,
    "header of two lines": 'name,"age\nin years",note\n' + ROWS * 2,
    "padded quotes": HEADER + ROWS + 'Di, 64, "a,\nb"\nEd, 7, "c"\n' + ROWS,
    "one column": 'name\nAnn\n\n""\nBob\nCy\nDi\nEd\n',
    "gaps and short rows": HEADER + ROWS + "\n\n,,\nDi\n" + HEADER + "Ed,1,q,,\n" + ROWS,
    "no last line feed": HEADER + ROWS * 2 + "Di,1,q",
    "dos ending": HEADER + ROWS * 2 + "\x1a",
    "a label that is no total": HEADER + "Total,1,2\n" + ROWS * 2 + "Total,3,4\n",
}
ABOVE = "Title\n\n" + HEADER + ROWS + 'Di,1,"a\nb\rc"\n' + ROWS
BAD = {
    "open quote": ABOVE + 'Ed,2,"Zanzibar\n' + ROWS,
    "stray cell": ABOVE + "Ed,2,q,Zanzibar\n" + ROWS,
    "far too wide": ABOVE + "Ed" + "," * 1100 + "\n" + ROWS,
    "totals": ABOVE + "Total,252,\nEd,1,q\n",
}


def blocks(path, expected=(), encoding=None):
    header, *below = read_batches(TableFile(path, encoding, expected))
    assert not header.rows
    return below


def texts(raw):
    return [(name, raw.cells[name].to_pylist()) for name in raw.names]


@pytest.mark.parametrize("ending", [".csv", ".csv.gz"])
@pytest.mark.parametrize("text", GOOD.values(), ids=GOOD)
def test_any_cut(tmp_path, monkeypatch, text, ending):
    path, data = tmp_path / f"t{ending}", text.encode()
    path.write_bytes(data if ending == ".csv" else gzip.compress(data))
    whole, most = texts(read_table(path)), 0
    for size in range(1, len(data), 3 if ending == ".csv" else 30):
        in_blocks(monkeypatch, size)
        batches = blocks(path)
        assert texts(joined(batches)) == whole, size
        most = max(most, len(batches))
    assert most > 2


@pytest.mark.parametrize("text", [HEADER, HEADER.strip()])
def test_a_header_alone(tmp_path, monkeypatch, text):
    (path := tmp_path / "t.csv").write_text(text)
    in_blocks(monkeypatch, 5)
    assert texts(joined(blocks(path))) == [("name", []), ("age", []), ("note", [])]


@pytest.mark.parametrize(
    ("saved", "named"), [("utf-16", None), ("cp1252", "cp1252"), ("gb18030", "gb18030")]
)
def test_blocks_in_any_encoding(tmp_path, monkeypatch, saved, named):
    (path := tmp_path / "t.csv").write_bytes((HEADER + "Zoë,1,£5\r" * 9).encode(saved))
    in_blocks(monkeypatch, 5)
    batches = blocks(path, (), named)
    assert len(batches) > 2
    assert joined(batches).cells["note"].to_pylist() == ["£5"] * 9


@pytest.mark.parametrize("text", BAD.values(), ids=BAD)
def test_errors_name_the_same_line(tmp_path, monkeypatch, text):
    (path := tmp_path / "t.csv").write_bytes(text.encode())
    with pytest.raises(InputError, match="Line 13 ") as whole:
        read_table(path, expected=("name", "age", "note"))
    for size in range(1, 100, 7):
        in_blocks(monkeypatch, size, foot=15)
        with pytest.raises(InputError) as cut:
            blocks(path, ("name", "age", "note"))
        assert str(cut.value) == str(whole.value)


@pytest.mark.parametrize(
    ("line", "message"),
    [(b"Zo\xeb,1,q\n", "Line 17 .*--encoding"), (b"Zo,1," + b"q" * 300 + b"\n", "longer than")],
)
def test_a_late_line_that_cannot_be_read(tmp_path, monkeypatch, line, message):
    (path := tmp_path / "t.csv").write_bytes((HEADER + ROWS * 5).encode() + line + ROWS.encode())
    in_blocks(monkeypatch, 20)
    monkeypatch.setattr(limits, "MAX_LINE_CHARACTERS", 64)
    with pytest.raises(InputError, match=message):
        blocks(path)


def test_a_gzip_file_that_was_cut_short(tmp_path, monkeypatch):
    (path := tmp_path / "t.csv.gz").write_bytes(gzip.compress((HEADER + ROWS).encode())[:-6])
    in_blocks(monkeypatch, 20)
    with pytest.raises(InputError, match="not a complete gzip file"):
        blocks(path)
