import io
import sys
from importlib.metadata import version

import pytest

import accounting
from dpsynth.cli import shared
from dpsynth.cli.main import main


@pytest.mark.parametrize("line", ["--help", "plan --schema schema.json --rows 300 --epsilon 1"])
def test_output_that_cannot_spell_epsilon_is_no_crash(line, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    with pytest.raises(SystemExit) as ending:
        main(line.split())
    assert ending.value.code == 0


def test_the_default_delta_is_the_librarys():
    assert shared.DEFAULT_DELTA == accounting.DEFAULT_DELTA


def test_the_version(run):
    result = run("--version")
    assert (result.code, result.out) == (0, f"dpsynth {version('dpsynth')}\n")
