"""What all methods share: the interface that a new one fills, and the settings."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dpsynth
from dpsynth import InputError, Synthesizer, methods, registry
from dpsynth.methods.adam import Adam
from dpsynth.methods.settings import DpsgdSettings, MarginalSettings, PateSettings, read_settings
from tests.encoding.fits import fit

ROWS = 6000
COINS = np.random.default_rng(0).random(ROWS) < 0.3
TWINS = pd.DataFrame({"a": COINS, "b": COINS})


def test_the_manuals_toy_method_is_one_file_and_one_line(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/methods.md").read_text()
    [source] = re.findall(r"```python\n([^`]*class Independent[^`]*)```", manual)
    (tmp_path / "independent.py").write_text(source)
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(tmp_path)])
    monkeypatch.setitem(registry.METHODS, "independent", "independent:Independent")

    Synthesizer("independent", epsilon=8).fit(TWINS).save(tmp_path / "model")
    model = dpsynth.load(tmp_path / "model")
    rows = model.sample(ROWS, seed=0)
    assert (model.receipt.method, model.receipt.stages[-1].name) == ("independent", "independent")
    assert sum(stage.share for stage in model.receipt.stages) == pytest.approx(1)
    assert rows.mean().tolist() == pytest.approx([COINS.mean()] * 2, abs=0.02)
    assert rows.a.corr(rows.b) == pytest.approx(0, abs=0.05)

    monkeypatch.delitem(registry.METHODS, "independent")
    with pytest.raises(InputError, match="made by a method called 'independent'"):
        dpsynth.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("method", "settings", "steps"),
    [
        ("marginal", {}, 4 * 70 + 200),
        ("marginal", {"effort": 0.1}, 4 * 7 + 20),
        ("marginal", {"effort": 0.1, "steps": 10}, 5 * 10),
        # The warm start's marginals and its matching, and then the trainer.
        ("pategan", {"effort": 0.1, "queries": 32}, 48 + 60 + (8 + 3) * 7),
        ("tvae", {"effort": 0.01}, 5 * 3 + 6 + 8),
    ],
)
def test_effort_scales_the_default_steps_and_not_the_budget(method, settings, steps, monkeypatch):
    taken, step = [], Adam.step
    monkeypatch.setattr(Adam, "step", lambda *given: taken.append(step(*given)))
    receipt = fit(TWINS, 1, {"method": method, "settings": settings}).receipt
    assert len(taken) == steps
    assert sum(stage.share for stage in receipt.stages) == pytest.approx(1, abs=0.02)


def test_settings_are_read_from_text_or_numbers():
    given = {"aggregator": "laplace", "rounds": "3", "teachers": 5, "inverse_scale": "1e-2"}
    expected = PateSettings(aggregator="laplace", rounds=3, teachers=5, inverse_scale=0.01)
    assert read_settings(PateSettings, given, "pategan") == expected


@pytest.mark.parametrize(
    ("kind", "name", "value", "words"),
    [
        (MarginalSettings, "rounds", 51, "rounds must be a whole number from 1 to 50, not '51'."),
        (MarginalSettings, "steps", 2.5, "a whole number from 1 to 10000, not '2.5'"),
        (MarginalSettings, "steps", True, "not 'True'"),
        (MarginalSettings, "steps", None, "not 'None'"),
        (MarginalSettings, "effort", 0, "effort must be a number from 0.001 to 1, not '0'."),
        (MarginalSettings, "step", 1, "no setting 'step'. It has: effort, rounds, components"),
        (DpsgdSettings, "learning_rate", "nan", "a number from 1e-06 to 1, not 'nan'"),
        (DpsgdSettings, "learning_rate", "inf", "not 'inf'"),
        (PateSettings, "aggregator", "max", "aggregator must be gaussian or laplace, not 'max'."),
        (PateSettings, "teachers", 5, "settings of aggregator=laplace"),
    ],
)
def test_a_bad_setting_is_refused_with_what_it_should_be(kind, name, value, words):
    with pytest.raises(InputError, match=re.escape(words)):
        read_settings(kind, {name: value}, "the method")


def test_the_default_method_loads_neither_pydantic_nor_torch():
    program = (
        "import sys\n"
        "from dpsynth.methods.base import Options\n"
        "from dpsynth.registry import choose_method\n"
        "choose_method('auto', Options())\n"
        "assert not {'pydantic', 'torch'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
