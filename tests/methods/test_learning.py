"""What the trainers must learn. Signals are dozens of times the noise, so chance plays no part."""

import numpy as np
import pandas as pd
import pytest

import dpsynth
from dpsynth import Synthesizer

ROWS = 20_000


def workers():
    random = np.random.default_rng(0)
    trade = random.integers(0, 24, ROWS)
    retired = random.random(ROWS) < 0.3
    skill, *coins = random.normal(size=(4, ROWS))
    return pd.DataFrame(
        {
            "trade": [f"trade {number:02}" for number in trade],
            "sector": [f"sector {number // 4}" for number in trade],
            "pay": np.where(retired, np.nan, np.exp(3 + 0.4 * skill).round(2)),
            "hours": np.where(retired, np.nan, random.integers(20, 50, ROWS)),
            "score": (50 + 10 * skill + 5 * coins[0]).round(),
            "band": np.where((trade % 2 == 0) ^ (random.random(ROWS) < 0.12), "even", "odd"),
            "first": coins[1] > 0,
            "second": coins[2] > 0,
            "differ": (coins[1] > 0) ^ (coins[2] > 0),
        }
    )


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    Synthesizer(epsilon=8).fit(workers(), ledger=folder / "ledger").save(folder / "model")
    return dpsynth.load(folder / "model")


def sector_follows_trade(rows):
    return (rows.trade.str[-2:].astype(int) // 4 == rows.sector.str[-1].astype(int)).all()


def test_a_column_that_another_determines_is_kept_exactly(fitted):
    assert sector_follows_trade(fitted.sample())


@pytest.mark.parametrize("where", [{"trade": "trade 05"}, {"sector": "sector 2"}])
def test_it_is_kept_under_a_condition_on_either(fitted, where):
    assert sector_follows_trade(fitted.sample(3000, where=where))


def test_columns_that_are_empty_together_stay_so(fitted):
    rows = fitted.sample()
    assert (rows.pay.isna() == rows.hours.isna()).all()
    assert rows.pay.isna().mean() == pytest.approx(0.3, abs=0.03)


def test_a_dependency_with_exceptions_keeps_them(fitted):
    rows = fitted.sample()
    even = rows.trade.str[-2:].astype(int) % 2 == 0
    assert (even != (rows.band == "even")).mean() == pytest.approx(0.12, abs=0.04)


def test_a_correlation_is_kept_and_none_is_invented(fitted):
    real, synthetic = (
        rows[["pay", "score", "hours"]].astype(float).corr("spearman")
        for rows in (workers(), fitted.sample())
    )
    assert synthetic.to_numpy() == pytest.approx(real.to_numpy(), abs=0.08)


def test_a_table_too_wide_to_pair_every_feature_keeps_each_columns_shares(monkeypatch):
    monkeypatch.setattr("dpsynth.methods.marginal.terms.MOST_PAIRED", 1)
    random = np.random.default_rng(0)
    values = random.normal(size=(ROWS, 1)) + 0.2 * random.normal(size=(ROWS, 6))
    real = pd.DataFrame(values.round(3)).add_prefix("x")
    synthetic = dpsynth.synthesize(real, epsilon=8)
    for name in real:
        counts, _ = np.histogram(synthetic[name], real[name].quantile(np.linspace(0, 1, 11)))
        assert counts / len(synthetic) == pytest.approx(0.1, abs=0.015)


def test_a_relation_that_no_pair_shows_is_learnt():
    rows = dpsynth.synthesize(workers()[["first", "second", "differ"]], epsilon=8)
    assert (rows["differ"] == (rows["first"] ^ rows["second"])).mean() > 0.9


@pytest.mark.parametrize("warm_start", [None, 1])
def test_a_warm_started_network_inherits_what_the_marginals_learnt(warm_start):
    real = workers()[["trade", "sector", "pay", "score"]]
    model = Synthesizer("pategan", epsilon=8, warm_start=warm_start, settings={"rounds": 2})
    rows = model.fit(real).sample()
    assert sector_follows_trade(rows)
    assert rows.pay.corr(rows.score, "spearman") > 0.7
    assert sum(stage.share for stage in model.receipt.stages) == pytest.approx(1)


def test_the_papers_teachers_learn_a_strong_dependency():
    coin = np.random.default_rng(0).choice(["heads", "tails"], ROWS)
    settings = {"aggregator": "laplace", "steps": 3}
    rows = dpsynth.synthesize(
        pd.DataFrame({"a": coin, "b": coin}), epsilon=8, warm_start=0, settings=settings
    )
    assert (rows.a == rows.b).mean() > 0.6


def test_a_target_draws_budget_to_its_own_pairs(monkeypatch):
    from dpsynth.private.table import PrivateTable

    queries, sum_products = [], PrivateTable.sum

    def recording(table, query, *rest):
        queries.append(query)
        return sum_products(table, query, *rest)

    monkeypatch.setattr(PrivateTable, "sum", recording)
    coins = pd.DataFrame(np.random.default_rng(0).random((ROWS, 5)) < 0.5, columns=list("abcde"))
    Synthesizer(epsilon=1, settings={"rounds": 1, "steps": 1}).fit(coins, target="c")
    about_target = (queries[0].terms[1].factors == 3).any(axis=0)
    weights = queries[0].weights[1]
    assert weights[about_target].min() > 1.3 * weights[~about_target].max()
