import encodings
import gzip
import pkgutil
import subprocess
import sys
import traceback
from contextlib import suppress

import pytest

from dpsynth.errors import InputError
from dpsynth.io import limits
from dpsynth.io.reading import column_names, read_table
from dpsynth.io.sources import check_encoding

CLEAN = 'name,city,age\nJosé,"Zürich, ZH",007\nZoë,None,\nAnn,Leeds,41\n'
TABLE = {
    "name": ["José", "Zoë", "Ann"],
    "city": ["Zürich, ZH", "None", "Leeds"],
    "age": ["007", "", "41"],
}


def separated(separator):
    return CLEAN.replace(",", separator).replace(f"{separator} ZH", ", ZH")


def each_line(template):
    return "".join(template.format(line) + "\n" for line in CLEAN.splitlines())


@pytest.fixture
def save(tmp_path):
    def save(content, name="people.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def trimmed(path, **options):
    cells = read_table(path, **options).cells
    return {name: [(cell or "").strip() for cell in cells[name].to_pylist()] for name in cells}


def refusal(path, **options):
    with pytest.raises(InputError) as caught:
        read_table(path, **options)
    assert "SECRET" not in "".join(traceback.format_exception(caught.value, limit=0))
    return str(caught.value)


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": separated(";"),
    "tabs": separated("\t"),
    "bars": separated("|"),
    "sep line": "sep=;\n" + separated(";"),
    "space after separator": separated(", "),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": separated("\t").encode("utf-16"),
    "no last newline": CLEAN.rstrip(),
    "title": "Ward report\n" + CLEAN,
    "title with a comma": "Ward report, May\n\n" + CLEAN,
    "double spacing": CLEAN.replace("\n", "\r\r\n"),
    "padded titles": "Ward report,,\nMay 2024,,\n,,\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\nZoë", "\n\n,,\n  \nZoë") + ",,\n",
    "empty leading columns": each_line(",,{}"),
    "index": each_line("1,{}").removeprefix("1"),
    "trailing separators": each_line("{},"),
    "one trailing separator": CLEAN.replace("41", "41,, "),
    "short row": CLEAN.replace("None,", "None"),
    "padded names": CLEAN.replace("name,city", " name ,city\xa0"),
    "code fences": f"```csv\n{CLEAN}```\n",
    "header repeated": CLEAN.replace("\nAnn", "\nname,city,age\nAnn"),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_files_as_people_save_them(save, content):
    path = save(content)
    assert trimmed(path) == TABLE
    assert column_names(path) == tuple(TABLE)


def test_gzip(save):
    packed = gzip.compress(separated("\t").encode())
    assert trimmed(save(packed, "people.TSV.gz")) == TABLE
    assert "gzip" in refusal(save(packed[:-9], "people.tsv.gz"))


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
def test_a_code_page_is_named_and_never_guessed(save, name):
    lines = ["city,fee", "Città,£5"] if name == "t.csv" else ["", '{"city": "Città", "fee": "£5"}']
    path = save("\n".join(lines).encode("cp1252"), name)
    assert all(word in refusal(path) for word in ("Line 2 ", "--encoding", "cp1252"))
    assert trimmed(path, encoding="cp1252") == {"city": ["Città"], "fee": ["£5"]}
    assert column_names(path, encoding="cp1252") == ("city", "fee")


@pytest.mark.parametrize("named", [None, "cp1252"])
@pytest.mark.parametrize("saved", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_settles_the_encoding(save, saved, named):
    assert trimmed(save(f"\ufeff{CLEAN}".encode(saved)), encoding=named) == TABLE


def test_utf16_with_no_mark_or_cut_short(save):
    path = save(CLEAN.encode("utf-16-le"))
    assert "--encoding utf-16-le" in refusal(path)
    assert trimmed(path, encoding="utf-16-le") == TABLE
    assert "not valid utf-16" in refusal(save(CLEAN.encode("utf-16")[:-1]))


@pytest.mark.parametrize("name", ["ansi-ish", "hex", "rot13", "", "undefined"])
def test_a_name_that_is_no_text_encoding(save, name):
    assert "is not a text encoding" in refusal(save(CLEAN), encoding=name)


def test_cells_keep_their_text(save):
    table = read_table(save('note,n\n"two\nlines",1\n5\'10" tall,2\n pad\0 ,\n\'a\\,3\n'))
    assert table.cells["note"].to_pylist() == ["two\nlines", "5'10\" tall", " pad\0 ", "'a\\"]
    assert (table.stored_types, table.library) == ({}, None)
    assert repr(table) == "RawTable(names=('note', 'n'))"


def test_decimal_commas_and_single_columns(save):
    assert trimmed(save("a;b\n1,5;2,5\n3,5;4,5\n")) == {"a": ["1,5", "3,5"], "b": ["2,5", "4,5"]}
    assert trimmed(save('full name\nAnn Lee\n""\nBo Li\n')) == {
        "full name": ["Ann Lee", "", "Bo Li"]
    }


@pytest.mark.parametrize("content", ["name,age", "name,age\n", "name,age\n\n\n"])
def test_a_header_alone_is_a_table(save, content):
    assert trimmed(save(content)) == {"name": [], "age": []}


@pytest.mark.parametrize(
    "header",
    ["smoker,age,kg", "country,2019,2020", ",age,kg", "Q1,Q2,Q3", "region,2024-01,2024-02"],
)
def test_ordinary_headers(save, header):
    first = "1" if header.startswith(",") else "smoker"
    path = save(f"{header}\n{first},2019,7\n{first},40,8\n")
    assert column_names(path) == tuple(filter(None, header.split(",")))


@pytest.mark.parametrize(
    "content",
    [
        "SECRET,34\nBob,51\n",
        "SECRET,34\n",
        "SECRET,1987\nBob,1990\n",
        "SECRET,2024-01-31\nBob,2024-02-01\n",
        "SECRET,a@example.org\nBob,\n",
        "SECRET,F\nBob,M\nCy,F\n",
        "SECRET1,x\nSECRET2,y\n",
        "SECRET,n/a\nBob,51\n",
        "Report\n\nSECRET,34,x\nBob,51,y\n",
        "name,,\nSECRET,Leeds,tall\nBob,York,short\n",
        "name,city,\n\nSECRET,Leeds,tall\nBob,York,short\n",
        "name,,\nSECRET,unknown,?\nBob,51,3\nCy,52,4\n",
    ],
)
def test_a_record_never_becomes_the_header(save, content):
    assert "header" in refusal(save(content))


@pytest.mark.parametrize("separator", [" ", "   ", ":", "^", "~", "/", "_", "\x1f", "\xa0", " - "])
@pytest.mark.parametrize(
    "records",
    [
        ["SECRET,34,Leeds", "Bob,51,York", "Cy,7,Ely"],
        ["SECRET Lee,34.5", "Bob,51.2", "Cy,7.1"],
        ["SECRET,positive", "Bob,negative", "Cy,positive"],
        ["SECRET,34"],
        ["12,30,5,SECRET", "11,45,7", "10,15,8"],
        ["12,30,SECRET", "11,45,7", "10,15,8"],
    ],
)
def test_a_record_under_any_separator_never_becomes_the_header(save, records, separator):
    assert "no header row" in refusal(save("\n".join(records).replace(",", separator)))


@pytest.mark.parametrize(
    "value",
    [
        *("<50", ">=90", "≥ 90", "90+", "50-59", "50 to 59", "[50-60)", "under 18", "65 or over"),
        *("120/80", "70 kg", "5mg/dL", "37.5°C", "<5 years", "5'10\"", "~40", "refused"),
    ],
)
@pytest.mark.parametrize("others", [("61", "72", "55"), ("<40", "61-70", ">75")])
def test_a_record_with_a_value_of_any_shape_never_becomes_the_header(save, value, others):
    below = "Bob,positive,{}\nCy,negative,{}\nDi,positive,{}\n".format(*others)
    assert "no header row" in refusal(save(f"SECRET,positive,{value}\n{below}"))
    if value != "refused":
        assert "no header row" in refusal(save(f"SECRET,rare,{value}\n{below}"))


@pytest.mark.parametrize(
    "content",
    [
        "region,<18,18-64,65+\nNorth,5,9,3\nSouth,6,8,2\n",
        "id,baseline,6 months,12 months\n1,5,6,7\n2,5,7,8\n",
        "name,30-day mortality,24h urine,1st visit\nAnn,0,5,3\nBob,1,6,4\n",
        "Q1,Q2\nA1,A2\nA2,A1\nA1,A1\nA2,A2\n",
        "smoker,sex,age\nsmoker,F,4\nno,M,5\nno,F,6\nsmoker,M,7\n",
        "first name,last name\nAnn,Lee\nBo,Li\n",
        "Age at visit 2\n34\n51\n",
        "Question 1\n3.5\n4.5\n",
        "Address line 1\n12 High Street\n7 Elm Road\nThe Old Mill House\n",
        "body weight\n70 kg\n81 kg\n",
        "visit date\n2024-01-31 10:00\n2024-02-01 11:30\n",
        "Reason for visit\nsore throat\nchest pain\n",
        "age,weight\nNA,NA\n34,70\n51,80\n",
        "age,weight\n-,-\n34,70\n51,80\n",
        "sex,size\nm,s\nf,l\n",
    ],
)
def test_real_headers_that_come_close(save, content):
    header, *records = content.splitlines()
    table = read_table(save(content))
    assert (table.names, table.rows) == (tuple(header.split(",")), len(records))


def test_names_separated_by_spaces_are_not_one_column(save):
    path = save("name age\nSECRET 34\nBob 51\n")
    assert "separated by spaces" in refusal(path)
    assert trimmed(path, expected=["name age"]) == {"name age": ["SECRET 34", "Bob 51"]}


@pytest.mark.parametrize("units", [",years,kg", ",(y),[stone]", ",-,-", ",,mg/dL"])
def test_a_row_of_units(save, units):
    path = save(f"name,age,x\n{units}\nAnn,34,70\nBob,51,80\n")
    assert "Line 2 looks like a row of units" in refusal(path, expected=["name", "age", "x"])


def test_code_fences_around_one_column(save):
    assert trimmed(save("```csv\nage\n4\n5\n```\n")) == {"age": ["4", "5"]}


@pytest.mark.parametrize("content", ["Site,SECRET\n\nname,age\nAnn,4\n", "SECRET\n\nage\n4\n5\n"])
def test_a_title_as_wide_as_the_table_never_becomes_the_header(save, content):
    assert "title" in refusal(save(content))


def test_declared_names_settle_the_header(save):
    path = save("Site,Leeds\n5,10\n5,10\n1,2\n")
    assert trimmed(path, expected=["10", "5"]) == {"5": ["1"], "10": ["2"]}
    assert trimmed(save("status\nsmoker\nno\n"), expected=["smoker"]) == {
        "status": ["smoker", "no"]
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('a,b\n"x\ny",1\n\nz,2,SECRET\n', "Line 5 has a value in column 3"),
        ("a,b,\nx,1,\ny,2,SECRET\n", "Line 3 has a value in column 3"),
        ("a,,b\nx,,1\ny,SECRET,2\n", "Line 3 has a value in column 2"),
        (",a,b\nSECRET,x,1\n", "Line 2 has a value in column 1"),
        ("a\nx\ny,SECRET\nz\n", "Line 3 has a value in column 2"),
        ("a,b\n" + "x,1\n" * 300 + "y,2,SECRET\n", "Line 302 has a value in column 3"),
        ('a,b\nx,1\n"SECRET,2\ny,3\n', "Line 3 opens a quote"),
        ('a,b\n"SECRET,2\ny,3\n"z",4\n', "Line 2 opens a quote"),
        ("SECRET,b,SECRET\n1,2,3\n", "Columns 1 and 3 have the same name"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "Line 4 looks like a row of totals"),
        ("\n\n", "empty"),
        (b"PK\x03\x04" + bytes(range(256)), "not a text file"),
        (("a,b\n" + "é,1\n" * 30_000).encode() + b"SECRET\xe9,1\n", "Line 30002 of"),
        ("a,b\nSECRET" + "x" * 100_000 + ",1\n", "Column 'a' has a cell of more than"),
        ("a,b\nSECRET" + "x" * 200_000 + ",1\n", "Line 2 has a cell of more than"),
        (",".join(f"c{n}" for n in range(2_001)), "more than 2,000 columns"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals_name_the_place_and_never_the_cell(save, content, message):
    assert message in refusal(save(content))


def test_total_is_an_ordinary_label_when_it_recurs(save):
    assert len(trimmed(save("knee,age\nTotal,70\nPartial,61\nTotal,66\n"))["age"]) == 3


@pytest.mark.parametrize(
    "name", ["iso2022_jp", "iso2022_kr", "hz", "utf-7", "unicode_escape", "raw_unicode_escape"]
)
def test_an_encoding_with_escapes_is_refused(save, name):
    assert "escape sequences" in refusal(save("a,b\nx,1\n"), encoding=name)


def test_in_no_encoding_that_is_accepted_does_a_cell_change_the_next_line():
    accepted = set()
    for module in pkgutil.iter_modules(encodings.__path__):
        with suppress(InputError):
            check_encoding(module.name)
            accepted.add(module.name)
    assert {"cp1252", "cp037", "shift_jis", "euc_kr", "gb18030", "utf_16", "utf_32_be"} <= accepted
    cells = [bytes([byte]) for byte in range(256)] + [b"\x1b(J", b"\x1b$)C\x0e", b"~{", b"\\N{"]
    for name in accepted:
        start = "".encode(name)
        following = "\nAnn,41\n".encode(name).removeprefix(start)
        for cell in cells:
            with suppress(UnicodeError):  # then the file is refused
                assert (start + cell + following).decode(name).endswith("\nAnn,41\n"), name


def test_unpacked_size(save, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 1_000)
    assert "unpacked" in refusal(save(gzip.compress(b"a\n" + b"1\n" * 10**6), "bomb.csv.gz"))


def test_bad_paths(save, tmp_path):
    assert "No such file" in refusal(tmp_path / "absent.csv")
    assert "folder" in refusal(tmp_path)
    assert ".parquet" in refusal(save(CLEAN, "people.xls"))


def test_reading_a_csv_file_imports_no_frame_library(save):
    script = (
        "import sys; from dpsynth.io.reading import read_table; read_table(sys.argv[1]);"
        "assert not {'pandas', 'polars', 'python_calamine'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, save(CLEAN)], check=True)
