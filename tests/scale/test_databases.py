"""Tables in SQLite and PostgreSQL."""

import json
import sqlite3
import uuid
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sql

from dpsynth import Ledger, Synthesizer
from dpsynth.cli.main import main
from dpsynth.errors import InputError
from dpsynth.io import limits
from dpsynth.io.reading import database as reader
from dpsynth.io.reading import open_parts, read_table
from tests.guarantee.tables import Table
from tests.postgres import SECRET
from tests.releasing.attempts import fix_noise
from tests.scale.comparing import BY_PERSON, MARGINAL, VISITS, as_parquet, check_same, traced
from tests.scale.shrinking import cells_of, in_parts


@dataclass
class Sqlite:
    path: object

    @property
    def location(self):
        return f"sqlite:///{self.path}"

    def execute(self, script):
        with closing(sqlite3.connect(self.path)) as connection:
            connection.executescript(script)


@pytest.fixture
def sqlite(tmp_path):
    return Sqlite(tmp_path / "me@home@work.db")


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue(request.param)


def read(database, name="t"):
    return cells_of(open_parts(database.location, table=name))


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def command(capsys, *words):
    with pytest.raises(SystemExit) as ending:
        main(list(map(str, words)))
    return ending.value.code, "".join(capsys.readouterr())


@pytest.mark.parametrize(
    "name", ['t"; DROP TABLE kept; --', "Mixed Case", "a.b", "select", "100%s :x ?", "it's é"]
)
def test_hostile_names(database, name):
    columns = [name, "%(a)s", "order", "n" * 63]
    database.execute(
        f"CREATE TABLE kept (n int); CREATE TABLE {quoted(name)} "
        f"({', '.join(f'{quoted(column)} int' for column in columns)});"
        f"INSERT INTO {quoted(name)} VALUES (0, 1, 2, 3)"
    )
    assert read(database, name) == {column: [str(at)] for at, column in enumerate(columns)}
    assert read(database, "kept") == {"n": []}


def test_a_view_and_a_table_in_a_schema(database):
    database.execute(
        "CREATE TABLE t (n int); INSERT INTO t VALUES (1), (2), (NULL);"
        "CREATE VIEW v AS SELECT n + 1 AS m FROM t"
    )
    assert read(database, "v") == {"m": ["2", "3", None]}
    schema = "main"
    if not isinstance(database, Sqlite):
        schema = "other"
        database.execute("CREATE SCHEMA other; ALTER TABLE t SET SCHEMA other")
    assert read(database, f"{schema}.t") == {"n": ["1", "2", None]}


@pytest.mark.usefixtures("brief")
def test_the_same_answers_and_model_as_from_a_file(database, tmp_path, monkeypatch):
    kinds = sql.BigInteger, sql.Text, sql.Double, sql.DateTime, sql.Boolean, sql.Text, sql.Text
    visits = VISITS
    if isinstance(database, Sqlite):  # which has no type for times
        kinds = tuple(sql.Text if kind is sql.DateTime else kind for kind in kinds)
        visits = Table.of([row | {"admitted": str(row["admitted"])} for row in VISITS.records])
    table = sql.Table("t", sql.MetaData(), *map(sql.Column, VISITS.names, kinds))
    url = database.location.replace("postgresql:", "postgresql+psycopg:")
    with sql.create_engine(url, poolclass=sql.NullPool).begin() as connection:
        table.create(connection)
        connection.execute(table.insert(), visits.records)
    original = traced(as_parquet(visits, tmp_path / "t.parquet"), **BY_PERSON)
    in_parts(monkeypatch)
    monkeypatch.setattr(limits, "DATABASE_BATCH_CELLS", 1400)
    assert len(open_parts(database.location, table="t")) == 6
    check_same(original, database.location, table="t", **BY_PERSON)


@pytest.mark.usefixtures("brief")
def test_postgresql_types_come_out_as_they_went_in(postgres, tmp_path):
    postgres.execute(
        "ALTER DATABASE postgres SET timezone = 'Asia/Tokyo';"
        "CREATE TABLE t AS SELECT (n / 4.0)::numeric(8, 2) AS price, n / 8.0 AS free,"
        " timestamptz '2024-01-01 00:00+02' + n * interval '1 hour' AS zoned,"
        " timestamp '2024-01-01' + n * interval '1 hour' AS naive,"
        " date '2024-01-01' + n AS day, nullif(n % 3, 0) = 1 AS flag, 'a'::tsquery AS odd"
        " FROM generate_series(1, 900) AS n"
    )
    try:
        first = {name: texts[0] for name, texts in read(postgres).items()}
        fitted = Synthesizer(epsilon=9, **MARGINAL).fit(postgres.location, table="t")
    finally:
        postgres.execute("ALTER DATABASE postgres RESET timezone")
    assert (first["price"], first["zoned"]) == ("0.25", "2023-12-31 23:00:00+00:00")
    fitted.write(tmp_path / "out.parquet", seed=1)
    out = pq.read_table(tmp_path / "out.parquet")
    stamps = pa.timestamp("us", "UTC"), pa.timestamp("us")
    kinds = [pa.decimal128(8, 2), pa.float64(), *stamps, pa.date32(), pa.bool_(), pa.string()]
    assert out.schema.types == kinds
    middle = {name: sorted(out[name].to_pylist())[450] for name in ("price", "zoned", "day")}
    assert Decimal(80) < middle["price"] < Decimal(150)
    assert datetime(2024, 1, 10, tzinfo=UTC) < middle["zoned"] < datetime(2024, 1, 30, tzinfo=UTC)
    assert date(2024, 12, 1) < middle["day"] < date(2025, 8, 1)


def test_cells_that_python_cannot_hold(postgres, sqlite):
    postgres.execute(
        "CREATE TABLE t (a date, b timestamptz, c time, d numeric); INSERT INTO t VALUES "
        "('infinity', '0044-03-15 BC', '24:00', 'NaN'), ('2024-01-02', NULL, '09:00', 1e2)"
    )
    usual = {"a": "2024-01-02", "b": None, "c": "09:00:00", "d": "100"}
    assert read(postgres) == {name: [None, text] for name, text in usual.items()}
    sqlite.execute("CREATE TABLE t (a date, b); INSERT INTO t VALUES ('soon', CAST(x'ff' AS text))")
    assert read(sqlite) == {"a": ["soon"], "b": [r"\xff"]}


def test_postgresql_streams(postgres, monkeypatch):
    """A sequence counts the rows that the server has made."""
    monkeypatch.setattr(limits, "DATABASE_BATCH_CELLS", 100)
    postgres.execute(
        "CREATE SEQUENCE made; CREATE VIEW t AS SELECT nextval('made') FROM generate_series(1, 900)"
    )
    with (
        closing(reader.read_database(postgres.location, "t")) as batches,
        postgres.connect() as own,
    ):
        assert [next(batches).rows, next(batches).rows] == [0, 100]
        assert own.execute("SELECT last_value FROM made").fetchone()[0] <= 200


def test_an_empty_table_and_a_missing_one_on_the_command_line(database, tmp_path, capsys):
    database.execute("CREATE TABLE t (n int, label text)")
    usual = "synthesize", database.location, "--epsilon", 1, "--out", tmp_path / "out.csv"
    code, said = command(capsys, *usual, "--table", "T2")
    assert code != 0
    assert "has no table 'T2'" in " ".join(said.split())
    assert SECRET not in said
    assert not Ledger().accounts()
    assert command(capsys, *usual, "--table", "t")[0] == 0
    assert (tmp_path / "out.csv").read_text().startswith("n,label\n")
    _, said = command(capsys, "schema", database.location, "--table", "t")
    assert [field["name"] for field in json.loads(said)["fields"]] == ["n", "label"]


def test_a_password_is_never_shown(postgres, tmp_path, capsys):
    wrong, bare = postgres.url(password="hunter2"), postgres.url(password=None)
    for url in (wrong, f"{bare}?password=hunter2", wrong.replace("hunter2", "x@hunter2")):
        with pytest.raises(InputError, match=r"the credentials|URL cannot be read") as refusal:
            Synthesizer(epsilon=1).fit(url, table="t")
        assert "hunter2" not in str(refusal.value)
    out = tmp_path / "out.csv"
    for words in (
        ("schema", wrong),
        ("synthesize", wrong, "--epsilon", 1, "--out", out),
        ("schema", wrong, "--table", "t"),
    ):
        code, said = command(capsys, *words)
        assert code != 0
        assert "hunter2" not in said
    with pytest.raises(InputError, match=r"^A URL cannot be read here"):
        read_table(wrong)
    assert not Ledger().accounts()


def test_a_cell_in_the_server_s_error_is_not_shown(postgres):
    postgres.execute(
        "CREATE TABLE s AS SELECT 'Zanzibar' AS a; CREATE VIEW t AS SELECT a::int FROM s"
    )
    with pytest.raises(InputError, match="InvalidTextRepresentation") as refusal:
        read(postgres)
    assert "Zanzibar" not in str(refusal.value)


def test_a_missing_sqlite_file_is_not_made(sqlite):
    with pytest.raises(InputError, match="There is no database at"):
        read(sqlite)
    assert not sqlite.path.exists()


@pytest.mark.usefixtures("brief")
def test_a_sqlite_column_is_read_by_its_cells_whatever_it_is_declared(sqlite, monkeypatch):
    fix_noise(monkeypatch)
    labels = ["north", "south"]
    cells = {
        **dict.fromkeys(["STRING", "UUID", "STRING(8)", "ENUM", "POINT", "NUMERIC", ""], labels),
        "FLOATING POINT": [0.5, 1.5],
        "DECIMAL(2, 1)": [250.25, 1000.75],
        "DATETIME": [1_700_000_000, 1_700_086_400],
        "DATE": [date(2024, 1, 30), date(2024, 1, 31)],
        "VARCHAR(3)": ["007", "12"],
        "BOOLEAN": [False, True],
    }
    declared = ", ".join(f"c{at} {kind}" for at, kind in enumerate(cells))
    rows = [
        ", ".join(str(cell) if isinstance(cell, bool) else f"'{cell}'" for cell in row)
        for row in zip(*cells.values(), strict=True)
    ]
    sqlite.execute(
        f"CREATE TABLE t ({declared}); INSERT INTO t VALUES ({'), ('.join(rows * 2000)})"
    )
    fitted = Synthesizer(epsilon=9, **MARGINAL).fit(sqlite.location, table="t")
    fitted.write(out := sqlite.path.with_name("out.parquet"), seed=1)
    found = [sorted(set(column.to_pylist())) for column in pq.read_table(out).columns]
    assert dict(zip(cells, found, strict=True)) == cells


def test_sqlite_types_that_say_what_the_cells_are(sqlite):
    sqlite.execute("CREATE TABLE t (a int, b BIGINT, c double precision, d nvarchar(9), e UUID)")
    stored = open_parts(sqlite.location, table="t").stored_types
    assert stored == {"a": pa.int64(), "b": pa.int64(), "c": pa.float64(), "d": pa.string()}


def test_blobs_stay_distinct(database):
    is_sqlite = isinstance(database, Sqlite)
    kind, literal = ("blob", "(x'{:02x}')") if is_sqlite else ("bytea", r"('\x{:02x}')")
    rows = ", ".join(map(literal.format, range(256)))
    database.execute(f"CREATE TABLE t (a {kind}); INSERT INTO t VALUES {rows}")
    texts = read(database)["a"]
    assert len(set(map(str.strip, texts))) == 256
    assert (texts[9], texts[65], texts[255]) == (r"\x09", "A", r"\xff")


def test_postgresql_json_arrays_and_uuids(postgres):
    document = '{"a": null, "b": [true, "x, y", 0.10000000000000000001]}'
    key = uuid.UUID(int=7)
    postgres.execute(
        "CREATE TABLE t (a jsonb, b json, c jsonb, d text[], e uuid); INSERT INTO t VALUES "
        f"('{document}', '{document}', '\"é\"', ARRAY['x, y', NULL], '{key}')"
    )
    expected = [document, document, '"é"', '["x, y", null]', str(key)]
    assert [text for (text,) in read(postgres).values()] == expected


def test_a_sql_ascii_database(postgres):
    postgres.execute("DROP DATABASE IF EXISTS legacy")
    postgres.execute("CREATE DATABASE legacy ENCODING 'SQL_ASCII' TEMPLATE template0")
    url = postgres.location.removesuffix("postgres") + "legacy"
    with psycopg.connect(url, autocommit=True, client_encoding="utf8") as connection:
        connection.execute(
            "CREATE TABLE t AS SELECT 'Città' AS city;"
            r"CREATE TABLE old AS SELECT convert_from('Citt\340', 'SQL_ASCII') AS city"
        )
    assert cells_of(open_parts(url, table="t")) == {"city": ["Città"]}
    with pytest.raises(InputError, match=r"\?client_encoding=win1252") as refusal:
        open_parts(url, table="old")
    assert "Citt" not in str(refusal.value)
    named = open_parts(f"{url}?client_encoding=win1252", table="old")
    assert cells_of(named) == {"city": ["Città"]}


def test_a_fault_in_the_names_is_named(database):
    database.execute('CREATE TABLE t ("a" int, "a " int)')
    with pytest.raises(InputError, match="Two columns are named 'a'"):
        read(database)
