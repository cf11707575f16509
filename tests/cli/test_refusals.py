"""Whatever can be checked is refused before the charge, with exit code 2 and a plain message."""

import json

import pytest

from dpsynth import Ledger, keygen

LONG = "x" * 300
BAD_OPTIONS = {
    "--epsilon 0": "epsilon",
    "--epsilon -1": "epsilon",
    "--epsilon nan": "epsilon",
    "--epsilon one": "epsilon",
    "--delta 0": "delta",
    "--delta 0.5": "delta",
    "--delta nan": "delta",
    "--rows 0": "rows",
    "--rows 99999999999999": "rows",
    "--rows 2000000 --out out.xlsx": "sheet",
    "--method magic": "magic",
    "--privacy magic": "--privacy takes",
    "--method marginal --privacy pate": "Leave out --privacy",
    "--method marginal --warm-start 0.5": "no network",
    "--warm-start 1.5": "warm start",
    "--warm-start nan": "warm start",
    "--set rounds": "KEY=VALUE",
    "--set magic=1": "magic",
    "--method pategan --set rounds=0": "rounds",
    "--method pategan --set rounds=1.5": "rounds",
    "--method pategan --set aggregator=magic": "magic",
    "--method pategan --set teachers=5": "laplace",
    "--person nobody": "nobody",
    "--person email --max-rows-per-person 0": "rows",
    "--max-rows-per-person 3": "--person",
    "--target nothing": "nothing",
    "--dataset=": "name",
    "--seed 1": "--seed",
    "--schema absent.json": "absent.json",
    "--schema .": "schema",
    "--schema real.csv": "JSON",
    "--out absent/out.csv": "absent",
    "--out .": "folder",
    "--out out.docx": "out.docx",
    "--out real.csv": "overwrite",
    "--out real.csv/out.csv": "real.csv",
    f"--out {LONG}.csv": "too long",
    f"--model {LONG}": "too long",
    f"--schema {LONG}": "too long",
    "--model absent/model": "absent",
    "--model out.csv": "overwrite",
    "--model ./real.csv": "overwrite",
    "--schema schema.json --model schema.json": "overwrite",
    "--ledger books --model books": "overwrite",
    "--ledger real.csv": "real.csv",
    "--ledger .": "ledger",
    "--ledger :memory:": "memory",
}


def field(**entry):
    return {"fields": [{"name": "age", **entry}]}


BAD_SCHEMAS = {
    "no object": [],
    "no list": {"fields": 3},
    "no name": {"fields": [{}]},
    "unknown column": field(name="height"),
    "repeated column": {"fields": [{"name": "age"}] * 2},
    "unknown type": field(type="colour"),
    "crossed bounds": field(type="integer", constraints={"minimum": 9, "maximum": 1}),
    "text for a bound": field(type="integer", constraints={"minimum": "young"}),
    "NaN for a bound": field(type="number", constraints={"minimum": float("nan")}),
    "label of another type": field(type="integer", constraints={"enum": ["old"]}),
    "unknown rule": {"rules": [{"magic": "age"}]},
}


@pytest.fixture
def assert_refused(run, folder, ledger_path):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

    def assert_refused(line, words):
        before = contents()
        result = run(line)
        assert (result.code, result.out) == (2, "")
        assert words in result.err
        assert contents() == before
        assert not ledger_path.exists()

    return assert_refused


@pytest.mark.parametrize("options", BAD_OPTIONS, ids=lambda options: options[:50])
def test_a_bad_option(assert_refused, options):
    assert_refused(f"synthesize real.csv --epsilon 1 --out out.csv {options}", BAD_OPTIONS[options])


@pytest.mark.parametrize("schema", BAD_SCHEMAS.values(), ids=BAD_SCHEMAS)
def test_a_bad_schema(assert_refused, folder, schema):
    (folder / "bad.json").write_text(json.dumps(schema))
    assert_refused("synthesize real.csv --epsilon 1 --out out.csv --schema bad.json", "schema")


@pytest.mark.parametrize(
    ("name", "contents", "words"),
    [
        ("absent.csv", None, "absent.csv"),
        (f"{LONG}.csv", None, "too long"),
        ("empty.csv", b"", "empty"),
        ("broken.parquet", b"PAR1", "Parquet"),
        ("broken.xlsx", b"PK", "workbook"),
        ("two.csv", b"patient_id,customer_id\n1,2\n", "--person"),
    ],
    ids=lambda value: str(value)[:15],
)
def test_a_bad_table(assert_refused, folder, name, contents, words):
    if contents is not None:
        (folder / name).write_bytes(contents)
    assert_refused(f"synthesize {name} --epsilon 1 --out out.csv", words)


@pytest.mark.parametrize("command", ["synthesize --out out.csv", "release --out out"])
def test_a_model_over_any_other_file(assert_refused, command):
    assert_refused(f"{command} real.csv --epsilon 1 --model schema.json", "not a dpsynth model")


def test_an_output_that_links_to_the_input(assert_refused, folder):
    (folder / "link.csv").symlink_to("real.csv")
    assert_refused("synthesize real.csv --epsilon 1 --out link.csv", "overwrite")


@pytest.mark.parametrize("url", ["sqlite:///a.db", "sqlite+pysqlite:///a.db?timeout=5"])
def test_an_output_that_is_the_private_database(assert_refused, folder, url):
    (folder / "a.db").touch()
    line = f"synthesize {url} --table visits --epsilon 1 --out out.csv --model a.db"
    assert_refused(line, "overwrite the private table")


@pytest.mark.parametrize(
    "line",
    [
        "synthesize real.csv --epsilon 1 --out out.csv --model {}.json",
        "synthesize real.csv --epsilon 1 --out {}.csv",
        "release real.csv --epsilon 1 --out out --audit {}.json",
    ],
)
def test_an_output_that_is_any_key_or_database(assert_refused, folder, line):
    keygen("key.json")
    Ledger("books.json").set_budget("ward", 1)
    for name, words in {"key": "is a private key", "books": "SQLite database"}.items():
        (folder / f"{name}.csv").symlink_to(f"{name}.json")
        assert_refused(line.format(name), words)


def test_a_release_inside_the_private_folder(assert_refused, folder):
    (folder / "table").mkdir()
    assert_refused("release table --epsilon 1 --out table/release", "join the files")


def test_an_input_that_links_to_itself(assert_refused, folder):
    (folder / "link.csv").symlink_to("link.csv")
    assert_refused("synthesize link.csv --epsilon 1 --out out.csv", "link.csv")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("synthesize real.csv --out out.csv", "--epsilon"),
        ("sample absent --out out.csv", "no model file"),
        (f"sample {LONG} --out out.csv", "too long"),
        ("sample real.csv --out out.csv", "not a dpsynth model"),
        ("schema absent.csv", "absent.csv"),
        ("budget set ward --epsilon 0", "above 0"),
        ("budget set ward --epsilon 1 --delta 2", "δ"),
        ("budget show ward", "no account"),
        ("budget verify --ledger typo.db", "no ledger at"),
        ("budget verify --json", "DPSYNTH_LEDGER"),
        ("demo --out .", "other files"),
        ("demo --out real.csv", "real.csv"),
    ],
    ids=lambda value: value[:40],
)
def test_the_other_commands(assert_refused, line, words):
    assert_refused(line, words)
