"""What every method promises under every trainer. Record and replay is in tests/guarantee."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import dpsynth
from dpsynth import Synthesizer
from dpsynth.private import noise
from tests.encoding.fits import field, fit, schema
from tests.guarantee.methods import (
    EVERY_FIT,
    HISTORY_FIT,
    NETWORK_FITS,
    NETWORKS,
    name_on_receipt,
    shorten,
)

PEOPLE, ROWS = 2000, 4000
SCHEMA = schema(
    field("age", "integer", minimum=18, maximum=90, required=True),
    field("ward", "string", enum=["A", "B", "C"], required=True),
    field("operated", "boolean", required=True),
    field("theatre", "string", enum=["north", "south"]),
    field("cost", "number", minimum=0, maximum=5000),
    field("admitted", "date", minimum="2024-01-01", maximum="2024-12-31", required=True),
    field("discharged", "date", required=True),
    rules=[
        {"type": "notAfter", "columns": ["admitted", "discharged"]},
        {"type": "emptyUnless", "columns": ["theatre", "operated"], "values": [True]},
    ],
)


@pytest.fixture(scope="module", autouse=True)
def brief_training():
    with pytest.MonkeyPatch.context() as patch:
        shorten(patch)
        yield


def stays():
    """Two for each patient, and then as many again for one patient who is unlike the rest."""
    random = np.random.default_rng(0)
    admitted = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(300, size=ROWS), "D")
    operated = random.random(ROWS) < 0.4
    cost = random.choice([0, np.nan, 1], ROWS, p=[0.3, 0.2, 0.5]) * random.gamma(4, 100, ROWS)
    usual = pd.DataFrame(
        {
            "patient": [f"P{number % PEOPLE}" for number in range(ROWS)],
            "age": random.integers(18, 91, ROWS),
            "ward": random.choice(["A", "B"], ROWS),
            "operated": operated,
            "theatre": np.where(operated, random.choice(["north", "south"], ROWS), None),
            "cost": cost.round(2),
            "admitted": admitted,
            "discharged": admitted + pd.to_timedelta(random.integers(5, size=ROWS), "D"),
        }
    )
    return pd.concat([usual, usual.assign(patient="frequent", ward="C")], ignore_index=True)


STAYS = stays()


@dataclass(frozen=True)
class Fitted:
    method: dict
    model: Synthesizer
    rows: pd.DataFrame


@pytest.fixture(
    scope="module", params=[*EVERY_FIT.values(), HISTORY_FIT], ids=[*EVERY_FIT, "timeautodiff"]
)
def fitted(request):
    options = {"schema": SCHEMA, "person": "patient", "max_rows_per_person": 2}
    random = np.random.default_rng(0)
    with pytest.MonkeyPatch.context() as patch:
        if request.param is HISTORY_FIT:
            options["time"] = "admitted"
            # After so little training its shares scatter too widely to leave to chance.
            patch.setattr(noise, "secret_generator", lambda *key: random)
        model = fit(STAYS, 50.0, request.param, target="operated", **options)
    return Fitted(request.param, model, model.sample(2000, seed=0))


def test_the_receipt_names_the_method_and_its_trainer(fitted):
    receipt = fitted.model.receipt
    last = {None: "marginals", "pate": "teachers' votes", "dpsgd": "noisy gradients"}
    assert receipt.method == name_on_receipt(fitted.method)
    assert receipt.stages[-1].name == last[fitted.method.get("privacy")]
    assert receipt.epsilon == 50
    assert sum(stage.share for stage in receipt.stages) <= 1 + 1e-6


def test_the_unit_is_the_person(fitted):
    receipt = fitted.model.receipt
    assert (receipt.unit, receipt.max_rows_per_person) == ("person:patient", 2)
    assert (fitted.rows.ward == "C").mean() < 0.05  # half the real rows, but all one person's
    assert not set(fitted.rows.patient) & set(STAYS.patient)


def test_types_and_constraints_are_kept(fitted):
    rows = fitted.rows
    assert list(rows) == list(STAYS)
    assert "".join(dtype.kind for dtype in rows.dtypes) == "OiObOfMM"
    assert rows.drop(columns=["theatre", "cost"]).notna().all(axis=None)
    assert rows.age.between(18, 90).all()
    assert rows.cost.dropna().between(0, 5000).all()
    assert (rows.admitted.dt.year == 2024).all()
    assert set(rows.theatre.dropna()) == {"north", "south"}


def test_spikes_and_gaps_keep_their_shares(fitted):
    assert (fitted.rows.cost == 0).mean() == pytest.approx(0.3, abs=0.1)
    assert fitted.rows.cost.isna().mean() == pytest.approx(0.2, abs=0.1)


def test_rules_are_kept(fitted):
    rows = fitted.rows
    assert (rows.admitted <= rows.discharged).all()
    assert rows.theatre[~rows.operated].isna().all()


def test_conditions_are_met(fitted):
    rows = fitted.model.sample(200, where={"ward": "B", "age": [30, 70], "operated": False})
    assert len(rows) == 200
    assert (set(rows.ward), set(rows.age), set(rows.operated)) == ({"B"}, {30, 70}, {False})
    assert rows.theatre.isna().all()


def assert_survives_saving(model, path, where=None):
    model.save(path)
    loaded = dpsynth.load(path)
    assert loaded.receipt == model.receipt
    ours, theirs = (each.sample(200, where=where, seed=3) for each in (model, loaded))
    pd.testing.assert_frame_equal(ours, theirs, check_exact=True)


@pytest.mark.parametrize("where", [None, {"ward": "A"}], ids=["all", "some"])
def test_a_loaded_model_gives_the_same_rows(fitted, where, tmp_path):
    assert_survives_saving(fitted.model, tmp_path / "model", where)


@pytest.mark.parametrize("method", EVERY_FIT.values(), ids=EVERY_FIT)
def test_it_runs_without_privacy(method):
    model = fit(STAYS[["age", "ward", "cost"]][:300], math.inf, method, target="ward")
    assert (model.receipt.method, model.receipt.epsilon) == (name_on_receipt(method), math.inf)
    assert len(model.sample()) == 300


def odd_tables(count=600):
    """Each with its target."""
    random = np.random.default_rng(0)
    normal, labels = random.normal(size=(3, count)).round(2), random.choice(list("abc"), (3, count))
    spiky = random.choice([0, np.nan, 1], count) * random.lognormal(5, 2, count).round()
    plain = {"x": normal[0], "y": labels[0]}
    return {
        "all numbers": (dict(zip("xyz", normal, strict=True)), "z"),
        "all labels": (dict(zip("xyz", labels, strict=True)), "z"),
        "two columns": ({"x": normal[0] > 0, "y": normal[1] > 0}, None),
        "a nearly constant target": (plain | {"z": np.where(np.arange(count) < 30, 1, 7)}, "z"),
        "a constant target": (plain | {"z": "a", "empty": None}, "z"),
        "an empty target": (plain | {"z": None, "constant": 2.5}, "z"),
        "an artificial target": (plain | {"z": [f"name {n}" for n in range(count)]}, "z"),
        "gaps and spikes": (plain | {"z": spiky, "w": np.where(spiky > 0, labels[1], None)}, "z"),
    }


ODD = odd_tables()


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("table", ODD)
def test_a_network_on_an_odd_table(table, name, tmp_path):
    """Trainers and warm starts take turns, so that each table meets all of them."""
    (columns, target), turn = ODD[table], list(ODD).index(table) + list(NETWORKS).index(name)
    real, trainers = pd.DataFrame(columns), NETWORKS[name].trainers
    method = NETWORK_FITS[f"{name} {trainers[turn % len(trainers)]}"]
    model = fit(real, method=method | {"warm_start": 0.5 if turn % 3 == 0 else 0}, target=target)
    assert model.receipt.method == name
    rows = model.sample(2000)
    assert list(rows) == list(real)
    for column in real:
        assert rows[column].isna().mean() == pytest.approx(real[column].isna().mean(), abs=0.1)
        if real[column].nunique() <= 3:
            assert set(rows[column].dropna()) == set(real[column].dropna())
    assert_survives_saving(model, tmp_path / "model")


@pytest.mark.parametrize("table", ODD)
def test_histories_of_an_odd_table(table, tmp_path):
    (columns, target), turn = ODD[table], list(ODD).index(table)
    real = pd.DataFrame(columns).assign(who=lambda t: t.index // 3, when=lambda t: t.index % 3)
    method = HISTORY_FIT | {"warm_start": turn % 3 / 2}
    model = fit(real, math.inf, method, target=target, person="who", time="when")
    assert (model.receipt.method, model.receipt.epsilon) == ("timeautodiff", math.inf)
    rows = model.sample()
    assert list(rows) == list(real)
    assert rows.when.tolist() == real.when.tolist()
    assert_survives_saving(model, tmp_path / "model")
