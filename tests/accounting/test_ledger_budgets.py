import json
import math
import pickle
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accounting import BudgetExceededError, LedgerError, fit_mu
from accounting.balance import Balance
from accounting.reports import largest_epsilon


def test_charges_compose_in_gaussian_dp(ledger, charge):
    first, second = charge(), charge()
    assert (first.spent_epsilon, first.cap_epsilon) == (1.0, 10.0)
    assert first.mu_squared == fit_mu(1, 1e-6) ** 2
    assert second.spent_epsilon == pytest.approx(1.4543, abs=1e-3)
    (account,) = ledger.accounts()
    assert [entry.spent_epsilon for entry in account.entries] == [1.0, second.spent_epsilon]
    assert (account.name, account.unit) == (first.dataset, "row")


@pytest.mark.parametrize("epsilon", [1e-4, 0.3, 1, 7.77, 1e6])
def test_one_fit_fills_a_cap_of_its_own_size(ledger, charge, epsilon):
    assert ledger.set_budget("claims", epsilon).remaining_epsilon == epsilon
    assert charge(epsilon, dataset="claims").spent_epsilon == epsilon
    assert ledger.account("claims").remaining_epsilon == 0
    with pytest.raises(BudgetExceededError, match="No further fit fits"):
        charge(1e-6, dataset="claims")


def test_a_looser_delta_costs_more_of_the_accounts_epsilon(charge):
    assert charge(delta=1e-3).spent_epsilon > 1.5


def test_an_overspend_names_what_fits_and_writes_nothing(ledger, charge):
    ledger.set_budget("my claims", 1.2)
    charge(dataset="my claims")
    before = ledger.verify()
    with pytest.raises(BudgetExceededError) as refusal:
        charge(dataset="my claims")
    error = pickle.loads(pickle.dumps(refusal.value))
    assert not isinstance(error, LedgerError)
    assert f"The largest ε that still fits is {error.largest_epsilon}." in str(error)
    assert "dpsynth budget set 'my claims' --epsilon" in str(error)
    assert ledger.verify() == before
    assert charge(error.largest_epsilon, dataset="my claims").spent_epsilon <= 1.2


def test_a_refused_first_charge_creates_nothing(database, ledger, charge):
    with pytest.raises(BudgetExceededError, match=r"still fits is 10\."):
        charge(11)
    assert database.is_untouched()
    charge(columns=["other"])
    with pytest.raises(BudgetExceededError):
        charge(11)
    assert len(ledger.accounts()) == 1


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(cap=st.floats(0.05, 1e4), share=st.floats(0, 0.99), delta=st.floats(1e-12, 1e-5))
def test_the_largest_epsilon_fits_and_little_more_does(cap, share, delta):
    balance = Balance("a", cap, mu_squared=share * fit_mu(cap, 1e-6) ** 2)
    largest = largest_epsilon(balance, delta)
    assert balance.can_afford(float(f"{largest:g}"), delta)
    assert not balance.can_afford(largest * 1.0011, delta)


def test_a_slack_is_a_thousandth_of_the_smaller_delta(charge):
    slacks = [charge(delta=delta).slack for delta in (1e-6, 1e-8, 1e-4)]
    assert slacks == pytest.approx([1e-9, 1e-11, 9.8990e-10], rel=1e-6, abs=0)


def test_the_slack_never_runs_out():
    balance = Balance("a")
    for _ in range(20_000):
        slack = balance.next_slack(1e-6)
        assert slack > 0
        balance.slack += slack
    assert balance.slack <= 1e-7


def test_no_privacy_needs_no_cap_and_cannot_be_undone(ledger, charge):
    with pytest.raises(BudgetExceededError, match="budget set control --epsilon inf"):
        charge(math.inf, dataset="control")
    ledger.set_budget("control", math.inf)
    assert charge(math.inf, dataset="control").mu_squared == math.inf
    assert charge(1, dataset="control").spent_epsilon == math.inf
    shown = json.loads(json.dumps(ledger.account("control").to_dict(), allow_nan=False))
    assert shown["cap_epsilon"] == shown["entries"][1]["epsilon"] == "inf"
    with pytest.raises(LedgerError, match="already spent ε=inf"):
        ledger.set_budget("control", 1e6)


def test_a_raised_cap_stays_visible_and_keeps_its_delta(ledger):
    ledger.set_budget("claims", 1, delta=1e-8)
    account = ledger.set_budget("claims", 3)
    history = [(entry.kind, entry.epsilon, entry.delta) for entry in account.entries]
    assert history == [("budget", 1, 1e-8), ("budget", 3, 1e-8)]


def test_a_cap_must_hold_for_what_is_already_spent(ledger, charge):
    charge(dataset="claims"), charge(dataset="claims")
    with pytest.raises(LedgerError, match=r"false promise.*set it to 1\.455"):
        ledger.set_budget("claims", 1.4)
    with pytest.raises(LedgerError, match="δ can no longer change"):
        ledger.set_budget("claims", 10, delta=1e-5)
    assert ledger.set_budget("claims", 1.455, delta=1e-6).remaining_epsilon < 0.1


@pytest.mark.parametrize("other", ["row", "person:clerk_id"])
def test_an_account_of_people_keeps_its_unit(ledger, charge, other):
    charge(unit="person:patient_id"), charge(unit="person:PatientID")
    with pytest.raises(LedgerError, match=rf"per 'person:patient_id'.* per '{other}'.*--person"):
        charge(unit=other)
    assert ledger.accounts()[0].unit == "person:patient_id"


def test_an_account_of_rows_takes_any_unit_and_stays_one_of_rows(ledger, charge):
    for unit in ("row", "person:patient_id", "row", "person:household"):
        last = charge(unit=unit)
        assert ledger.accounts()[0].unit == "row"
    assert last.spent_epsilon == pytest.approx(2.12, abs=0.01)


def test_every_entry_has_a_date_and_no_time(ledger, charge):
    ledger.set_budget("a", 5), charge(dataset="a"), ledger.note("a", "audit")
    times = [entry.time for entry in ledger.merge("a", "b").entries]
    assert [date.fromisoformat(time).isoformat() for time in times] == times
    assert len(times) == 4


@pytest.mark.parametrize(
    ("epsilon", "delta"),
    [*((bad, 1e-6) for bad in (0, -1, math.nan)), *((1, bad) for bad in (0, -1, 1, math.nan))],
)
def test_a_meaningless_budget_is_refused(database, ledger, charge, epsilon, delta):
    with pytest.raises(LedgerError, match=r"must be a number above 0.*A common choice"):
        charge(epsilon, delta=delta)
    with pytest.raises(LedgerError, match="must be a number above 0"):
        ledger.set_budget("claims", epsilon, delta)
    assert database.is_untouched()
