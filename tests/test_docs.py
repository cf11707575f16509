"""Every command and snippet in the manual runs, and every link leads somewhere."""

import json
import re
import shlex
import sqlite3
from contextlib import closing, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import dpsynth
from dpsynth import simulated
from dpsynth.cli.main import main
from dpsynth.methods.neural.method import NetworkMethod
from dpsynth.schema.table_schema import load_schema
from tests.guarantee.methods import set_effort
from tests.releasing.attempts import fix_noise

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PATIENTS = simulated.patients(12_000).to_pandas()


def visits():
    stays = PATIENTS.loc[:2999, ["age", "nights"]]
    return stays.assign(patient_id=stays.index // 3, day=stays.index % 3 * 7)


def in_a_database(path):
    with closing(sqlite3.connect(path)) as database:
        PATIENTS[["age", "sex", "bmi"]].to_sql("patients", database, index=False)


FILES = {
    "patients.csv": lambda path: PATIENTS.to_csv(path, index=False),
    "patients.xlsx": lambda path: PATIENTS.to_excel(path, index=False),
    "visits.csv": lambda path: visits().to_csv(path, index=False),
    "hospital.db": in_a_database,
    "schema.json": lambda path: path.write_text(json.dumps(simulated.SCHEMA)),
    "policy.toml": lambda path: path.write_text(simulated.POLICY),
}


def readers_variables():
    times = pd.date_range("2020-01-01", periods=4000, freq="6h")
    return {
        "dpsynth": dpsynth,
        "torch": torch,
        "frame": PATIENTS,
        **dict(
            zip(("train", "held", "synthetic"), (PATIENTS[at::9] for at in range(3)), strict=True)
        ),
        "series": pd.DataFrame({"time": times, "load": np.arange(4000) % 7}),
    }


@pytest.fixture(autouse=True)
def quick_and_seeded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fix_noise(monkeypatch)
    set_effort(monkeypatch, 0.01, NetworkMethod)


def run_commands(block):
    for words in filter(None, (shlex.split(line, comments=True) for line in block.splitlines())):
        if words[0] == "dpsynth":
            words, out = (words[:-2], words[-1]) if ">" in words else (words, "printed")
            with (
                Path(out).open("w") as file,
                redirect_stdout(file),
                pytest.raises(SystemExit) as ending,
            ):
                main(words[1:])
            assert ending.value.code == 0, words
        elif words[0] == "make":
            assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()
        else:
            assert words[0] == "pip" or (ROOT / words[1]).is_file()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.stem
)
def test_a_page_runs(page):
    blocks, variables = BLOCK.findall(page.read_text()), readers_variables()
    for name, write in FILES.items():
        if any(name in block for _, block in blocks):
            write(Path(name))
    run = {
        "sh": run_commands,
        "python": lambda block: exec(block, variables),
        "json": lambda block: load_schema(json.loads(block)),
    }
    for language, block in blocks:
        run[language](block)


def test_the_notebook_runs(capsys):
    cells = json.loads((ROOT / "examples/three_jobs.ipynb").read_text())["cells"]
    exec("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), {})
    assert "verified: True" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_architecture_names_files_that_exist():
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", (ROOT / "docs/architecture.md").read_text())
    missing = {path for path in paths if not (ROOT / "dpsynth" / path).exists()}
    assert missing == {"dpsynth/"}  # the folder that the rest lie in
