"""Signals, outputs that may not be written, and a lack of memory lose nothing in silence."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch

import dpsynth

NOBODY = 65534
FIT = "real.csv --epsilon 8 --set steps=2 --set components=4"
POSIX = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and users")
STOPPED = """
import os, pytest
from dpsynth.cli.main import main
pytest.MonkeyPatch().setattr({step!r}, lambda *_, **__: os.kill(os.getpid(), {number}))
{call}
"""
PUBLISH = """
from pathlib import Path
from dpsynth.releasing import folder, keys
folder.publish(Path("out"), {"synthetic.csv": Path.touch}, keys.load_key(None), None)
"""


def command(line):
    return f"main({line.split()})"


@POSIX
@pytest.mark.parametrize(
    ("call", "step", "name", "written"),
    [
        (command(f"synthesize {FIT} --out out.csv"), "os.fsync", "SIGTERM", []),
        (command(f"synthesize {FIT} --out out.csv"), "os.fsync", "SIGHUP", []),
        (
            command(f"synthesize {FIT} --out out.csv --audit audit.json"),
            "audits.audit",
            "SIGTERM",
            ["out.csv"],
        ),
        (PUBLISH, "dpsynth.releasing.folder.digest", "SIGTERM", []),
        (
            "from audits.files import write_privately; write_privately('a.json', '', ['.json'])",
            "os.fsync",
            "SIGTERM",
            ["a.json"],
        ),
    ],
    ids=["a file", "a hang-up", "an audit", "a release", "a report from Python"],
)
def test_a_signal_leaves_no_temporary_file(folder, call, step, name, written):
    Path("audit.json").write_text("earlier")
    number, before = int(getattr(signal, name)), set(folder.iterdir())
    script = STOPPED.format(step=step, number=number, call=call)
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -number
    assert [path.name for path in set(folder.iterdir()) - before] == written
    assert Path("audit.json").read_text() == "earlier"


@POSIX
def test_a_signal_leaves_none_of_a_sheet_s_rows_among_the_temporary_files(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    call, number = command(f"synthesize {FIT} --out out.xlsx"), int(signal.SIGTERM)
    script = STOPPED.format(step="xlsxwriter.Workbook.close", number=number, call=call)
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -number
    assert not list(scratch.iterdir())


def test_signal_handlers_are_left_as_they_were(synthesize):
    before = signal.getsignal(signal.SIGTERM)
    assert synthesize().code == 0
    assert signal.getsignal(signal.SIGTERM) is before


@pytest.fixture
def run_unprivileged(run, synthesize, monkeypatch):
    """Runs a command in a folder that all may write to, and not as root, who ignores modes."""
    synthesize("--model model --audit audit.json")  # imports what another user might not read
    run("release absent.csv --epsilon 1 --out out")
    with tempfile.TemporaryDirectory() as name:
        Path(name, "real.csv").write_bytes(Path("real.csv").read_bytes())
        Path(name, "model").write_bytes(Path("model").read_bytes())
        monkeypatch.chdir(name)
        monkeypatch.setenv("DPSYNTH_LEDGER", str(Path(name, "ledger")))
        monkeypatch.setenv("DPSYNTH_KEY", str(dpsynth.keygen(Path(name, "key")).path))
        user = os.geteuid()
        if user == 0:
            for path in (Path(), *Path().iterdir()):
                os.chown(path, NOBODY, NOBODY)

        def run_unprivileged(line):
            os.seteuid(user or NOBODY)
            try:
                return run(line)
            finally:
                os.seteuid(user)

        yield run_unprivileged


@POSIX
def test_an_output_that_may_not_be_written_is_refused_for_free(run_unprivileged):
    Path("locked").mkdir(0o555)
    Path("model").chmod(0o444)
    for name in ("locked.csv", "locked.json"):
        Path(name).touch(0o444)
    lines = [
        "synthesize --out locked.csv",
        "synthesize --out locked/out.csv",
        "synthesize --out out.csv --model model",
        "synthesize --out out.csv --audit locked.json",
        "release --out locked",
        "release --out locked/out",
        "release --out out --model model",
    ]
    if os.geteuid() == 0:  # another user's, in a folder where only owners may replace things
        Path("sticky/out").mkdir(parents=True)
        Path("sticky/out.csv").touch()
        Path("sticky").chmod(0o1777)
        for path in Path("sticky").iterdir():
            path.chmod(0o777)
        lines += ["synthesize --out sticky/out.csv", "release --out sticky/out"]
    for line in lines:
        result = run_unprivileged(f"{line} {FIT}")
        assert result.code == 2, line
        assert f"Cannot write {line.split()[-1]}:" in result.err
        assert not Path("ledger").exists()
        assert not list(Path().rglob(".dpsynth*"))


EXHAUSTING = {
    "numpy": lambda *_, **__: np.empty(2**57),
    "arrow": lambda *_, **__: pa.allocate_buffer(2**60),
    "torch": lambda *_, **__: torch.empty(2**58),
}


@pytest.mark.parametrize("library", EXHAUSTING)
@pytest.mark.parametrize(
    ("line", "step", "words", "accounts"),
    [
        ("synthesize --out out.csv", "dpsynth.synthesizer.open_parts", "charged no budget", 0),
        ("synthesize --out out.csv", "dpsynth.fit.fitting.count_rows", "budget was charged", 1),
        ("release --out out", "dpsynth.private.session.with_coin_in", "charged no budget", 0),
        ("release --out out", "dpsynth.fit.fitting.count_rows", "budget was charged", 1),
    ],
)
def test_a_lack_of_memory_says_what_it_cost(run, monkeypatch, library, line, step, words, accounts):
    monkeypatch.setattr(step, EXHAUSTING[library])
    result = run(f"{line} real.csv --epsilon 1")
    assert result.code == 2
    assert "not enough memory" in result.err
    assert words in result.err
    assert len(dpsynth.Ledger().accounts()) == accounts


def test_a_lack_of_memory_in_python(monkeypatch):
    monkeypatch.setattr("dpsynth.fit.fitting.count_rows", EXHAUSTING["numpy"])
    with pytest.raises(dpsynth.InputError, match="budget was charged") as caught:
        dpsynth.synthesize("real.csv", epsilon=1)
    assert isinstance(caught.value, MemoryError)


def test_a_lack_of_memory_after_the_fit_keeps_the_model(synthesize, folder, monkeypatch):
    monkeypatch.setattr("dpsynth.sampling.model.write_parts", EXHAUSTING["numpy"])
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    result = synthesize()
    assert result.code == 2
    assert len(dpsynth.load(result.err.split("dpsynth sample ")[1].strip()).sample(5)) == 5
