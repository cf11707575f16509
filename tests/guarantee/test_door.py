"""The private table bounds each person's part itself, and never spends more than was charged."""

import math
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import accounting
from accounting import Cost, LaplaceVotes, Ledger, calibrate_noise
from dpsynth import BudgetExceededError, Synthesizer
from dpsynth.methods.neural import dpsgd
from dpsynth.private import noise, session
from dpsynth.private.expressions import (
    Apply,
    Crossed,
    GroupSize,
    Labels,
    Lagged,
    Lookup,
    Previous,
    Quantity,
    Ranges,
    Text,
    Whole,
)
from dpsynth.private.mechanisms import OverspendError
from dpsynth.private.table import PrivateTable
from dpsynth.private.vectors import Products, Stacked, Terms
from dpsynth.schema.notation import Notation
from tests.encoding.fits import fit
from tests.guarantee import replay
from tests.guarantee.methods import METHODS
from tests.guarantee.tables import bins, door, patients, visits
from tests.scale.shrinking import whole

EXACT = 1e14  # a cost at which the noise rounds to zero


def scores(*rows):
    """A row whose label is the nth letter has the nth of these vectors."""
    letters = bins("x", "abcdef"[: len(rows)])
    return Stacked([Lookup(letters, values) for values in np.array(rows, dtype=float).T])


QUERIES = {
    "count": lambda table, cost: table.count(Whole(), cost),
    "keys": lambda table, cost: table.keys(Text("x"), Cost(cost, 1e-9)),
    "sum": lambda table, cost: table.sum(scores([1, 0]), 1, cost),
    "l1_error": lambda table, cost: table.l1_error(scores([1, 0]), np.zeros(2), 1, cost),
    "start_pate": lambda table, cost: table.start_pate(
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
    table.keys(Text("x"), Cost(0.1, 6e-7))
    with pytest.raises(OverspendError):
        table.keys(Text("x"), Cost(0.1, 6e-7))


@pytest.mark.parametrize("cost", [0.0, -1.0, math.nan, math.inf])
def test_a_senseless_cost_buys_nothing(cost, draws):
    table = door({"x": ["a"]}, Cost(1.0))
    with pytest.raises((ValueError, ZeroDivisionError, OverspendError)):
        table.count(Whole(), cost)
    assert (draws, table.spent) == ([], Cost(0.0))


def test_there_is_no_query_that_replay_does_not_watch():
    for kind, watched in replay.QUERIES.items():
        public = {name for name in vars(kind) if not name.startswith("_")}
        assert public - {"remaining", "spent", "events", "max_rows"} == set(watched)


def test_views_leave_their_table_as_it_was_and_share_its_budget():
    table = door({"who": ["p"] * 9, "day": range(9)}, Cost(2.5 * EXACT), person="who", max_rows=2)
    views = table.capped(5), table.ordered(Quantity("day", Notation("integer"))).thinned(0.5)
    assert views[0].count(Whole(), EXACT).values.tolist() == [5]
    assert table.count(Whole(), EXACT).values.tolist() == [2]
    for view in (table, *views, table.limited(Cost(9 * EXACT))):
        with pytest.raises(OverspendError):
            view.count(Whole(), EXACT)


def test_a_limited_view_spends_no_more_than_its_limit():
    table = door({"x": ["a"]}, Cost(1.0))
    table.limited(Cost(0.5)).count(Whole(), 0.4)
    with pytest.raises(OverspendError):
        table.limited(Cost(0.5)).count(Whole(), 0.55)
    assert table.spent.mu_squared == pytest.approx(0.4)


class Peeking(Whole):
    def evaluate(self, rows):
        raise AssertionError("It ran on real rows.")


@pytest.mark.parametrize(
    "query",
    [
        Peeking(),
        Crossed(Whole(), Peeking()),
        Labels("x", (print,)),
        Lookup(Whole(), np.array([print])),
        SimpleNamespace(size=1, evaluate=print),
    ],
)
def test_no_callers_code_can_be_sent_as_a_query(query):
    table = door({"x": ["a"]})
    with pytest.raises(TypeError, match="plain data"):
        table.count(query, 1)
    assert table.spent == Cost(0.0)


NUMBER = Quantity("x", Notation("number"))
MALFORMED = {
    "noise that overflows": lambda table: table.sum(Stacked([NUMBER]), 1, 1e-30),
    "a cap of no rows": lambda table: table.capped(0),
    "a cap of a fraction": lambda table: table.capped(1.01),
    "unsorted cuts": lambda table: table.count(Ranges(NUMBER, np.array([0, 4, 3])), 1),
    "several errors": lambda table: table.l1_error(Stacked([NUMBER]), np.zeros((9, 1)), 1, 1),
    "text in a sum": lambda table: table.sum(Stacked([Text("x")]), 1, 1),
    "an array as an operand": lambda table: table.keys(Apply("add", NUMBER, np.ones(3)), Cost(1)),
    "too few operands": lambda table: table.keys(Apply("where", NUMBER), Cost(1)),
}


@pytest.mark.parametrize("query", MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_query_fails_alike_on_any_table(query, draws):
    errors = []
    for cells in ([], ["1", "2", "3"], ["1", "secret"]):
        with pytest.raises((TypeError, ValueError)) as caught:
            query(door({"x": cells}))
        errors.append(str(caught.value))
    assert (len(set(errors)), draws) == (1, [])


def test_weights_that_change_between_queries_are_clipped_as_they_now_are():
    one, weights = np.ones(1, int), np.ones(1, np.float32)
    terms = Terms(0 * one, 0 * one, one, np.ones((1, 1), bool))
    query, table = (
        Products([bins("x", "a")], [np.ones((1, 1))], [terms], [weights]),
        door({"x": ["a"]}),
    )
    for _ in range(2):
        assert table.sum(query, 1, EXACT).values == pytest.approx([1], abs=1e-4)
        weights *= 100


@pytest.mark.parametrize("people", [124, 125, 126])
def test_no_depth_of_lags_reads_another_persons_row(people):
    table = door({"who": range(people), "x": range(1, people + 1)}, person="who").ordered(NUMBER)
    far_back = Stacked([Previous(Previous(Previous(NUMBER)))])
    assert table.sum(far_back, 1000, EXACT).values == pytest.approx([0], abs=0.01)


@pytest.mark.parametrize("bad", [math.inf, -math.inf, 1e200])
def test_a_person_whose_vector_has_no_length_counts_as_zero(bad):
    vector = scores([3, 0, -3], [1, bad, 2])
    alone, both = (door({"x": list(rows)}).sum(vector, 1, EXACT).values for rows in ("a", "ab"))
    assert alone == pytest.approx([0.5**0.5, 0, -(0.5**0.5)], abs=1e-5)
    assert both == pytest.approx(alone, abs=1e-5)


@pytest.mark.parametrize("size", [1e-300, 1e-23, 1e-3, 1.0, 1e17, 1e150, 1e307])
def test_no_persons_vector_is_longer_than_the_bound(size):
    vector = scores(*size * np.random.default_rng(0).uniform(-1, 1, size=(2, 50)))
    table = door({"who": ["p"] * 9, "x": list("aaaaabbbb")}, person="who", max_rows=9)
    length = np.linalg.norm(table.sum(vector, 3, EXACT).values)
    (error,) = table.l1_error(vector, np.zeros(50), 3, EXACT).values
    for found in (length, error):
        assert found == pytest.approx(3, abs=1e-4) if 1 <= size < 1e153 else abs(found) < 3


def test_expressions_compose():
    rows = {"who": list("ppq"), "day": [86_400 * day for day in (9, 2, 5)], "x": [8, 2, 4]}
    day, x = (Quantity(name, Notation("number")) for name in ("day", "x"))
    weekday = Apply("remainder", Apply("floor", Apply("divide", day, 86_400)), 7)
    growth = Apply("subtract", Apply("log", x), Previous(Apply("log", x)))
    table = door(rows, person="who", max_rows=2).ordered(day)
    sums = table.sum(Stacked([weekday, growth]), 100, EXACT).values
    assert sums == pytest.approx([2 + 2 + 5, math.log(4)], abs=1e-3)


def test_the_cap_keeps_rows_by_chance_and_not_by_position():
    columns = {"who": np.repeat(np.arange(2000), 4), "x": list("abcd") * 2000}
    counts = door(columns, person="who").count(Labels("x", tuple("abcd")), EXACT).values[2:]
    assert counts.sum() == 2000
    assert counts == pytest.approx(500, abs=130)


def test_rows_with_no_identifier_are_each_a_person():
    table = door({"who": ["a", None, "", "NA", " a "]}, person="who", max_rows=5)
    by_size = Ranges(GroupSize(), np.array([2, 3]))
    assert table.count(Whole(), EXACT).values.tolist() == [5]
    assert table.capped(1).count(by_size, EXACT).values.tolist() == [0, 3, 1, 0]


@pytest.mark.parametrize(
    ("name", "declared"), [("Null", {}), ("99", {"missingValues": ["99"], "fields": []})]
)
def test_a_person_whose_identifier_looks_missing_is_still_capped(name, declared):
    cells = {
        "who": [*map(str, range(100, 1100)), *[name] * 150],
        "dx": ["flu"] * 1000 + ["hiv"] * 150,
    }
    model = fit(cells, schema=declared or None, person="who", max_rows_per_person=1)
    assert set(model.sample(2000).dx) - {"(other)"} == {"flu"}


@pytest.fixture
def opened(monkeypatch):
    """Each private table that a fit opens, with the ledger's entries at that moment."""
    tables = []

    def open_table(*arguments):
        entries = Ledger().verify().entries
        tables.append((PrivateTable(*arguments), entries))
        return tables[-1][0]

    monkeypatch.setattr(session, "PrivateTable", open_table)
    return tables


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
@pytest.mark.parametrize(
    ("records", "epsilon"), [(patients(20), 0.01), (patients(1500), 1), (visits(500), 9)]
)
def test_a_fits_events_cost_no_more_than_the_ledger_was_charged(
    method, records, epsilon, opened, monkeypatch
):
    monkeypatch.setattr(dpsgd, "calibrate_noise", calibrate_noise)  # with none to spare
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
    table = table.ordered(Quantity("day", Notation("integer")))
    firsts = table.count(Lagged(bins("way", "ab"), 0), 1e12).values
    assert firsts[:2] / people == pytest.approx([0.5, 0.5], abs=0.05)


def test_no_coin_is_tossed_again_for_another_row_after_thinning(monkeypatch):
    keys, coins = [], noise.coins
    monkeypatch.setattr(noise, "coins", lambda count, *key: keys.append(key) or coins(count, *key))
    table = door({"who": np.repeat(np.arange(50), 4), "way": "a"}, person="who")
    for _ in range(2):
        table.count(bins("way", "ab"), 1)
        table = table.thinned(0.9)
    assert len(set(keys)) == len(keys) == 4


def test_a_session_shows_its_rows_only_to_an_audit_that_the_ledger_has_noted():
    config, seen = Synthesizer(epsilon=1).prepare(pd.DataFrame(patients(20))), []
    with pytest.raises(PermissionError):
        config.open_session(hold_back=True).audit(print)
    config.open_session(hold_back=True, audited=True).audit(
        lambda *rows: seen.extend(rows) or 1 / 0
    )
    assert sum(whole(parts).rows for parts in seen) == 20
    assert [entry.kind for entry in Ledger().accounts()[0].entries] == ["charge", "charge", "audit"]


def test_fingerprints_are_the_same_in_another_process():
    value = "[{'one', 'two', 'three', 'four'}, torch.nn.ReLU(), lambda: 0, Labels('x', ('a',))]"
    program = f"""import torch
from dpsynth.private.expressions import Labels
from tests.guarantee.replay import fingerprint
print(fingerprint({value}))"""
    command, root = [sys.executable, "-c", program], Path(__file__).parents[2]
    first, second = (
        subprocess.check_output(command, cwd=root, env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second != b""
