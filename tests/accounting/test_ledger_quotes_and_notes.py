import pytest

from accounting import BudgetExceededError, LedgerError

FIT = {"columns": ["age", "sex"], "delta": 1e-6, "unit": "row", "method": "m"}


def test_a_quote_is_the_charge_to_come_and_writes_nothing(database, ledger):
    quote = ledger.quote(epsilon=1, **FIT)
    assert database.is_untouched()
    assert ledger.charge(epsilon=1, **FIT) == quote
    quote = ledger.quote(epsilon=1, **FIT)
    assert (round(quote.spent_epsilon, 2), ledger.verify().entries) == (1.45, 1)
    assert ledger.charge(epsilon=1, **FIT) == quote


def test_a_quote_may_pass_the_cap_but_breaks_no_other_rule(ledger):
    quote = ledger.quote(epsilon=11, **FIT)
    assert (quote.spent_epsilon, quote.cap_epsilon) == (11, 10)
    ledger.charge(epsilon=1, **FIT | {"unit": "person:age"})
    with pytest.raises(LedgerError, match="no longer hold for a person"):
        ledger.quote(epsilon=1, **FIT)
    with pytest.raises(LedgerError, match="must be a number above 0"):
        ledger.quote(epsilon=0, **FIT)


def test_a_limit_on_the_total_refuses_before_anything_is_stored(database, ledger, charge):
    with pytest.raises(BudgetExceededError, match=r"past the limit of 0\.9"):
        charge(1, most_epsilon=0.9)
    assert database.is_untouched()
    assert charge(1, most_epsilon=1).spent_epsilon == 1
    before = ledger.verify()
    with pytest.raises(BudgetExceededError, match=r"ε = 1\.45.*limit of 1\.4\."):
        charge(1, most_epsilon=1.4)
    assert ledger.verify() == before
    assert charge(1, most_epsilon=1.5).spent_epsilon < 1.5


def test_a_limit_does_not_raise_the_cap(charge):
    with pytest.raises(BudgetExceededError, match="cap of ε=10"):
        charge(11, most_epsilon=20)


def test_a_note_spends_nothing_and_returns_the_new_head(ledger, charge):
    charge(dataset="Clínica")
    end = ledger.note(" CLÍNICA ", "release", verdict="fail")
    assert end == ledger.verify()
    (account,) = ledger.accounts()
    note = account.entries[-1]
    assert (account.name, end.ok, end.entries) == ("Clínica", True, 2)
    assert (note.kind, note.verdict, note.spent_epsilon, note.hash) == (
        "release",
        "fail",
        1,
        end.head,
    )


def test_a_note_with_columns_opens_an_account_that_fits_find(ledger):
    ledger.note("claims", "release", ["Sex", "Age"], verdict="fail")
    assert ledger.account("claims").unit is None
    assert ledger.charge(epsilon=1, **FIT).dataset == "claims"


def test_a_note_never_extends_a_broken_chain(database, ledger, charge):
    charge(dataset="claims")
    database.execute("UPDATE ledger_entries SET time = '2000'")
    with pytest.raises(LedgerError, match="fails verification"):
        ledger.note("claims", "audit")
