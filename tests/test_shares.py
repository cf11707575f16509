"""Every method's shares follow the noisy histograms, whatever the schema."""

import numpy as np
import pytest

from tests.encoding.fits import field, fit, schema, written
from tests.guarantee.methods import EVERY_FIT, shorten
from tests.releasing.attempts import fix_noise

ROWS = 6000


def _column(name, kind, random):
    """Cells, and a declaration that they break in some way."""
    words = [f"{name}{at}" for at in range(random.integers(2, 6))]
    odd = random.random(ROWS) < random.uniform(0.15, 0.45)
    common = random.choice(words, ROWS, p=random.dirichlet(np.full(len(words), 3)))
    required = bool(random.integers(2))
    if kind == "unlisted":
        declared = field(name, "string", enum=[*words, "unused"], required=required)
        return np.where(odd, "unknown", common), declared
    if kind == "gaps":
        declared = field(name, "string", enum=[*words, "unused"], required=True)
        return np.where(odd, "", common), declared
    if kind == "boolean":
        return np.where(odd, "maybe", "false"), field(name, "boolean", required=required)
    if kind == "pooled":  # whole numbers have no label for a pool
        rare = random.integers(10**4, 10**6, ROWS)
        return np.where(odd, rare, random.choice([300, 400, 500], ROWS)), field(name, "integer")
    numbers = random.integers(-3, 8, ROWS).astype(str)
    declared = field(name, "integer", minimum=0, maximum=5, required=required)
    return np.where(odd, "n/k", numbers), declared


def _fitted(seed, method):
    random = np.random.default_rng(seed)
    kinds = ["unlisted", "pooled", *random.choice(["unlisted", "gaps", "boolean", "numbers"], 2)]
    made = {f"c{at}_id": _column(f"c{at}_id", kind, random) for at, kind in enumerate(kinds)}
    cells = {name: column for name, (column, _) in made.items()}
    return fit(cells, 8, method, schema=schema(*(declared for _, declared in made.values())))


def _assert_shares_follow(model):
    decoder = model.model.decoder
    random = np.random.default_rng(0)
    codes = model.model.sampler.mixture(random, 20_000).sample(20_000, random)
    for (name, codebook), drawn in zip(decoder.modelled.items(), codes.T, strict=True):
        mass = np.bincount(codebook.bin_of_cell, codebook.histogram.mass)
        shares = np.bincount(drawn, minlength=len(mass)) / len(drawn)
        assert shares == pytest.approx(mass / mass.sum(), abs=0.025), name


@pytest.mark.parametrize("seed", range(6))
def test_the_default_methods_shares_follow_the_histograms(seed, monkeypatch):
    fix_noise(monkeypatch)
    _assert_shares_follow(_fitted(seed, {"settings": {"components": 64}}))


@pytest.mark.parametrize("name", EVERY_FIT)
def test_every_methods_shares_follow_the_histograms(name, monkeypatch):
    fix_noise(monkeypatch)
    shorten(monkeypatch)
    _assert_shares_follow(_fitted(list(EVERY_FIT).index(name), EVERY_FIT[name]))


def test_unlisted_labels_become_gaps_and_keep_their_relations(monkeypatch):
    fix_noise(monkeypatch)
    abroad = np.random.default_rng(0).random(20_000) < 0.4
    cells = {"status": np.where(abroad, "unknown", "alive"), "abroad": np.where(abroad, "y", "n")}
    rows = written(fit(cells, 1, schema=schema(field("status", enum=["alive", "dead"]))))
    assert (rows.status == "dead").mean() < 0.005
    assert (rows.status == "alive").mean() == pytest.approx(0.6, abs=0.02)
    assert (rows.status[rows.abroad == "y"] == "").mean() > 0.95
