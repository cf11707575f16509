import subprocess
import sys

import pandas as pd
import pytest

import dpsynth
from dpsynth.private import noise


@pytest.fixture(autouse=True)
def model(synthesize, folder):
    assert synthesize("--schema schema.json --epsilon 8 --model model").code == 0
    (folder / "real.csv").unlink()


def test_it_costs_nothing(run, ledger_path, monkeypatch):
    before = ledger_path.read_bytes()
    monkeypatch.setattr(noise, "secret_generator", lambda *key: pytest.fail("noise was drawn"))
    assert run("sample model --rows 5000 --out more.csv --json").json["rows"] == 5000
    assert len(pd.read_csv("more.csv")) == 5000
    assert ledger_path.read_bytes() == before


def test_it_loads_nothing_that_only_a_fit_needs():
    script = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys('accounting scipy sqlalchemy torch'.split()))\n"
        "from dpsynth.cli.main import main\n"
        "main()"
    )
    line = ["sample", "model", "--rows", "5", "--out", "more.csv"]
    subprocess.run([sys.executable, "-c", script, *line], check=True)


def test_only_the_same_seed_gives_the_same_rows(run, folder):
    def rows(options):
        assert run(f"sample model --rows 50 --out more.csv --force {options}").code == 0
        return (folder / "more.csv").read_bytes()

    assert rows("--seed 0") == rows("--seed 0") != rows("--seed 1")
    assert rows("") != rows("")


def test_a_file_is_replaced_only_by_force(run, folder):
    (real := folder / "real.csv").write_text("age\n31\n")
    result = run("sample model --rows 5 --out real.csv")
    assert (result.code, real.read_text()) == (2, "age\n31\n")
    assert "--force" in result.err
    assert run("sample model --rows 5 --out real.csv --force").code == 0
    assert len(pd.read_csv(real)) == 5

    with pytest.raises(dpsynth.InputError, match="force=True"):
        dpsynth.load("model").write(real, 7)
    assert len(pd.read_csv(real)) == 5
    dpsynth.load("model").write(real, 7, force=True)
    assert len(pd.read_csv(real)) == 7


def test_a_model_replaces_only_a_model(folder):
    model, before = dpsynth.load("model"), (folder / "schema.json").read_bytes()
    with pytest.raises(dpsynth.InputError, match="not a dpsynth model"):
        model.save("schema.json")
    assert (folder / "schema.json").read_bytes() == before
    (folder / "empty").touch()
    for name in ("model", "empty"):
        model.save(name)
        assert dpsynth.load(name).receipt == model.receipt


def test_conditions(run):
    run("sample model --out more.csv --where city=York --where city=Hull --where smoker=true")
    rows = pd.read_csv("more.csv")
    assert (set(rows["city"]), set(rows["smoker"])) == ({"York", "Hull"}, {True})


def test_bad_options_are_refused(run, folder):
    for options, words in {
        "--rows 0": "rows",
        "--seed -1": "seed",
        "--where city": "COLUMN=VALUE",
        "--where age>65": "exact values",
        "--where age>=65": "exact values",
        "--where age=65..90": "exact values",
        "--where town=York": "town",
        "--where city=Paris": "Paris",
        "--where age=1000000": "too rare",
        "--out model": "overwrite",
        "--out absent/more.csv": "absent",
    }.items():
        result = run(f"sample model --out more.csv {options}")
        assert result.code == 2
        assert words in result.err
    assert not (folder / "more.csv").exists()
