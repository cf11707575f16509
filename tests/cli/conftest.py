import json
from dataclasses import dataclass

import pytest

from dpsynth.cli.main import main
from tests.guarantee.tables import SCHEMA, Table, patients


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code in (0, 4), self.err
        document = json.loads(self.out, parse_constant=pytest.fail)
        assert self.code == (4 if document.get("leak_detected") else 0), self.err
        return document


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, which holds real.csv and schema.json."""
    folder = tmp_path / "work"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("COLUMNS", "200")
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    Table.of(patients(1000)).write(folder / "real.csv")
    (folder / "schema.json").write_text(json.dumps(SCHEMA))
    return folder


@pytest.fixture
def run(capsys):
    """Runs a command line. What would have been a traceback fails the test."""

    def run(line, *more):
        with pytest.raises(SystemExit) as ending:
            main([*line.split(), *more])
        return Result(ending.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def synthesize(run):
    """A short fit of real.csv. Of an option that is given twice, the later counts."""

    def synthesize(options="", *more):
        usual = "real.csv --epsilon 1 --out out.csv --set steps=2 --set components=4"
        return run(f"synthesize {usual} {options}", *more)

    return synthesize
