"""The Python interface."""

import random
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

import dpsynth
from dpsynth import InputError, Ledger, LedgerError, Synthesizer
from tests.guarantee.methods import METHODS
from tests.guarantee.tables import SCHEMA, patients

BRIEF = METHODS["marginal"]


@pytest.fixture
def frame():
    return pd.DataFrame(patients(1500))


def global_random_state():
    _, key, *rest = np.random.get_state()
    return random.getstate(), key.tolist(), rest, torch.get_rng_state().tolist()


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_a_fit_leaves_the_callers_frame_and_random_state_alone(method, frame):
    frame = frame.set_axis(range(3000, 0, -2)).astype({"city": "category"})
    copy, state = frame.copy(deep=True), global_random_state()
    synthesizer = Synthesizer(epsilon=8, **method)
    assert synthesizer.fit(frame) is synthesizer
    assert list(synthesizer.sample(10)) == list(frame)
    assert global_random_state() == state
    pd.testing.assert_frame_equal(frame, copy)


def test_loading_leaves_the_callers_random_state_alone(frame, tmp_path):
    Synthesizer(epsilon=8, **METHODS["pategan from scratch"]).fit(frame).save(tmp_path / "model")
    state = global_random_state()
    dpsynth.load(tmp_path / "model")
    assert global_random_state() == state


def test_a_network_trains_even_where_the_caller_has_turned_gradients_off(frame):
    with torch.no_grad():
        synthesizer = Synthesizer(epsilon=8, **METHODS["pategan from scratch"]).fit(frame)
    assert synthesizer.receipt.method == "pategan"


def test_every_fit_is_a_new_charge_and_sampling_is_none(frame):
    synthesizer = Synthesizer(epsilon=1, **BRIEF)
    for _ in range(2):
        synthesizer.fit(frame, dataset="ward").sample(10)
    account = Ledger().account("ward")
    assert len(account.entries) == 2
    assert synthesizer.receipt.spent_epsilon == account.spent_epsilon
    assert account.spent_epsilon == pytest.approx(1.455, abs=0.001)


def test_the_default_size_is_the_noisy_count(frame):
    fits = [Synthesizer(epsilon=0.1, **BRIEF).fit(frame[["age"]]) for _ in range(5)]
    assert all(len(fit.sample()) == fit.receipt.estimated_rows for fit in fits)
    assert any(fit.receipt.estimated_rows != len(frame) for fit in fits)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_synthesize_returns_the_kind_of_frame_given_and_warns_of_artificial_columns(convert, frame):
    given = convert(frame)
    with pytest.warns(UserWarning) as caught:  # noqa: PT030
        rows = dpsynth.synthesize(given, epsilon=8, schema=SCHEMA, rows=25, **BRIEF)
    assert any("email" in str(warning.message) for warning in caught)
    assert (type(rows), rows.shape) == (type(given), (25, given.shape[1]))


@pytest.mark.parametrize(
    "options",
    [
        {"epsilon": "1"},
        {"epsilon": None},
        {"delta": 1},
        {"method": "magic"},
        {"warm_start": "half"},
        {"warm_start": 1e-30},
        {"settings": {"magic": 1}},
        {"settings": ["steps=3"]},
        {"seed": -1},
        {"rows": 2.5},
        {"schema": 7},
        {"person": "nobody"},
        {"target": "nothing"},
        {"target": "email", "person": "email"},
        {"progress": True},
        {"data": [[1, 2]]},
    ],
    ids=str,
)
def test_bad_arguments_are_refused_before_the_charge(options, frame, ledger_path):
    with pytest.raises(InputError):
        dpsynth.synthesize(**{"data": frame, "epsilon": 1} | options)
    assert not ledger_path.exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"person": ["age"]}, "--person names one column"),
        ({"person": pd.Series(["a cell"])}, "as text, not as Series.$"),
        ({"target": ["age"]}, "--target names one column"),
        ({"dataset": 3}, "name as text"),
        ({"epochs": 3}, "no option 'epochs'.*settings="),
        ({"rows": 1e3}, "an integer"),
    ],
)
def test_arguments_of_the_wrong_kind_are_explained(options, words, frame, tmp_path, ledger_path):
    for call in (dpsynth.synthesize, partial(dpsynth.release, out=tmp_path / "out")):
        with pytest.raises((InputError, LedgerError), match=words):
            call(frame, epsilon=1, **options)
    assert not ledger_path.exists()


def test_a_policy_cap_or_condition_of_the_wrong_kind_is_explained(frame, tmp_path):
    with pytest.raises(InputError, match="path of a TOML file"):
        dpsynth.release(frame, epsilon=1, out=tmp_path / "out", policy={"budget": {}})
    for cap in ({"epsilon": "3"}, {"epsilon": 3, "delta": "1e-6"}):
        with pytest.raises(LedgerError, match="must be a number"):
            Ledger().set_budget("ward", **cap)
    synthesizer = Synthesizer(epsilon=1, **BRIEF).fit(frame)
    for where in ("age>60", frame["city"] == "York"):
        with pytest.raises(InputError, match="where must map"):
            synthesizer.sample(5, where=where)


def test_a_fit_never_writes_over_what_it_read(frame, tmp_path, ledger_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame.to_csv(real := tmp_path / "real.csv", index=False)
    synthesizer = Synthesizer(epsilon=1, **BRIEF).fit("real.csv")
    monkeypatch.chdir(tmp_path.parent)
    for write in (synthesizer.write, synthesizer.save):
        for path, role in ((real, "private table"), (ledger_path, "ledger")):
            with pytest.raises(InputError, match=f"would overwrite the {role}"):
                write(path)
    synthesizer.save(tmp_path / "model")
    assert b"real.csv" not in (tmp_path / "model").read_bytes()


def test_an_unfitted_synthesizer_says_so(tmp_path):
    synthesizer = Synthesizer(epsilon=1)
    for use in (synthesizer.sample, lambda: synthesizer.save(tmp_path / "model")):
        with pytest.raises(InputError, match="Call fit first"):
            use()
