"""The private table bounds each person's part itself, and never spends more than was charged."""

import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import accounting
from accounting import Cost, LaplaceVotes, Ledger, calibrate_noise
from dpsynth import BudgetExceededError, Synthesizer, fitting
from dpsynth.private import noise
from dpsynth.private.columns import Quantity
from dpsynth.private.keys import Texts
from dpsynth.private.lags import Lagged
from dpsynth.private.mechanisms import OverspendError
from dpsynth.private.partitions import Labels, Whole
from dpsynth.private.table import PrivateTable
from dpsynth.tables.notation import Notation
from dpsynth.training import real_gradients
from tests.guarantee.methods import METHODS
from tests.guarantee.tables import bins, door, patients, visits

EXACT = 1e14  # a cost at which the noise rounds to zero


def teachers_who_score(*scores):
    """A row whose label is the nth letter gives the nth scores."""
    table = np.array(scores, dtype=np.float32)
    columns = [bins("x", "abcdef"[: len(table)])]
    return SimpleNamespace(
        columns=columns, queries=table.shape[1], score=lambda codes: table[codes[:, 0]]
    )


QUERIES = {
    "count": lambda table, cost: table.count(Whole(), cost),
    "count_losses": lambda table, cost: table.count_losses(3, cost),
    "count_people": lambda table, cost: table.count_people([1, 2], cost),
    "keys": lambda table, cost: table.keys(Texts("x"), Cost(cost, 1e-9)),
    "vote": lambda table, cost: table.vote(teachers_who_score([1, 0]), cost),
    "convene": lambda table, cost: table.convene(
        [bins("x", "a")], 2, LaplaceVotes(math.sqrt(cost) / 20, 100)
    ),
}


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_an_overspend_is_refused_before_anything_is_drawn(query, draws):
    table = door({"x": ["a"]}, Cost(1.0, 1e-6))
    query(table, 0.6)
    assert draws
    draws.clear()
    spent, events = table.spent, table.events
    with pytest.raises(OverspendError):
        query(table, 0.6)
    assert (draws, table.spent, table.events) == ([], spent, events)


def test_delta_cannot_be_overspent_either():
    table = door({"x": ["a"]}, Cost(1.0, 1e-6))
    table.keys(Texts("x"), Cost(0.1, 6e-7))
    with pytest.raises(OverspendError):
        table.keys(Texts("x"), Cost(0.1, 6e-7))


@pytest.mark.parametrize("cost", [0.0, -1.0, math.nan, math.inf])
def test_a_senseless_cost_buys_nothing(cost, draws):
    table = door({"x": ["a"]}, Cost(1.0))
    with pytest.raises((ValueError, ZeroDivisionError, OverspendError)):
        table.count(Whole(), cost)
    assert (draws, table.spent) == ([], Cost(0.0))


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf, 3e38])
def test_a_teacher_whose_score_is_no_number_counts_as_zero(bad):
    teachers = teachers_who_score([3, 0, -3], [1, bad, 2])
    alone, both = (door({"x": list(rows)}).vote(teachers, EXACT).values for rows in ("a", "ab"))
    assert alone == pytest.approx([0.5**0.5, 0, -(0.5**0.5)], abs=0.002)
    assert both.tolist() == alone.tolist()


@pytest.mark.parametrize("size", [1e-44, 1e-23, 1e-11, 1e-3, 1.0, 1e17, 1e30])
def test_no_persons_vote_is_longer_than_one(size):
    scores = size * np.random.default_rng(0).standard_t(2, size=(2, 8192))
    table = door({"who": ["p"] * 9, "x": list("aaaaabbbb")}, person="who", max_rows=9)
    length = np.linalg.norm(table.vote(teachers_who_score(*scores), EXACT).values)
    assert length == 0 or 0.99 < length <= 1
    assert length > 0 or not 1e-9 < size < 1e9


def test_the_cap_keeps_rows_by_chance_and_not_by_position():
    columns = {"who": np.repeat(np.arange(2000), 4), "x": list("abcd") * 2000}
    counts = door(columns, person="who").count(Labels("x", tuple("abcd")), EXACT).values[2:]
    assert counts.sum() == 2000
    assert counts == pytest.approx(500, abs=130)


def test_rows_with_no_identifier_are_each_a_person():
    table = door({"who": ["a", None, "", "NA", " a "]}, person="who", max_rows=5)
    assert table.count(Whole(), EXACT).values.tolist() == [5]
    assert table.count_people([1, 2, 3], EXACT).values.tolist() == [3, 1, 0]


@pytest.fixture
def opened(monkeypatch):
    """Each private table that a fit opens, with the ledger's entries at that moment."""
    tables = []

    def open_table(*arguments):
        entries = Ledger().verify().entries
        tables.append((PrivateTable(*arguments), entries))
        return tables[-1][0]

    monkeypatch.setattr(fitting, "PrivateTable", open_table)
    return tables


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
@pytest.mark.parametrize(
    ("records", "epsilon"), [(patients(20), 0.01), (patients(1500), 1), (visits(500), 9)]
)
def test_a_fits_events_cost_no_more_than_the_ledger_was_charged(
    method, records, epsilon, opened, monkeypatch
):
    monkeypatch.setattr(real_gradients, "calibrate_noise", calibrate_noise)  # with none to spare
    receipt = Synthesizer(epsilon=epsilon, **method).fit(pd.DataFrame(records)).receipt
    [(table, entries)] = opened
    assert entries == 1
    assert Ledger().account(receipt.dataset).spent_epsilon == pytest.approx(epsilon)

    # Costed afresh from the events, with no help from the table's own meter.
    slack = receipt.delta / 1000
    for_keys = sum(getattr(event, "delta", 0) for event in table.events)
    assert for_keys <= slack
    left = (slack - for_keys) * (1 - 1e-9)
    mu_squared = sum(accounting.cost(event, left).mu_squared for event in table.events)
    assert mu_squared <= accounting.fit_mu(epsilon, receipt.delta) ** 2
    assert sum(stage.share for stage in receipt.stages) <= 1 + 1e-6


def test_a_fit_that_the_ledger_refuses_draws_nothing(opened, draws):
    with pytest.raises(BudgetExceededError):
        Synthesizer(epsilon=11).fit(pd.DataFrame(patients(20)))
    assert (opened, draws) == ([], [])


def test_the_order_of_rows_that_share_a_time_says_nothing():
    """An unstable sort lets one person change it for everyone."""
    people = 4000
    rows = {"who": np.repeat(np.arange(people), 2), "day": 1, "way": ["a", "b"] * people}
    table = door(rows, person="who")
    table.follow(Quantity("day", Notation("integer")))
    firsts = table.count(Lagged(bins("way", "ab"), 0), 1e12).values
    assert firsts[:2] / people == pytest.approx([0.5, 0.5], abs=0.05)


def test_no_coin_is_tossed_again_for_another_row_after_thinning(monkeypatch):
    keys, coins = [], noise.coins
    monkeypatch.setattr(noise, "coins", lambda count, *key: keys.append(key) or coins(count, *key))
    table = door({"who": np.repeat(np.arange(50), 4), "way": "a"}, person="who")
    for _ in range(2):
        table.count(bins("way", "ab"), 1)
        table.thin(0.9)
    assert len(set(keys)) == len(keys) == 4
