"""Nothing short of naming a new dataset opens a fresh budget for the same table."""

import pytest

from accounting import BudgetExceededError, LedgerError
from accounting.location import Location
from accounting.store import Store


def test_order_case_and_spacing_of_columns_reset_nothing(charge):
    first = charge(columns=["age", "sex", "zip code"])
    again = charge(columns=["Zip_Code ", "\ufeffAGE", "ｓｅｘ"])
    assert first.dataset == again.dataset
    assert first.dataset.startswith("age-sex-")
    assert again.spent_epsilon > 1


def test_case_and_spacing_of_a_name_reset_nothing(ledger, charge):
    charge(dataset="Claims 2024")
    assert charge(dataset=" claims  2024").dataset == "Claims 2024"
    assert len(ledger.account("CLAIMS 2024").entries) == 2


def test_an_account_remembers_every_column_set_it_has_seen(charge):
    charge(columns=["a", "b"], dataset="claims")
    charge(columns=["x", "y"], dataset="claims")
    assert charge(columns=["a", "b"]).dataset == charge(columns=["y", "x"]).dataset == "claims"
    with pytest.raises(LedgerError, match="--dataset is required"):
        charge(columns=["a", "x"])


@pytest.mark.parametrize("columns", ["a", "abc", "abcx", "abcdstuvwxyz"])
def test_a_mostly_shared_header_needs_a_name(charge, columns):
    name = charge(columns=list("abcd")).dataset
    with pytest.raises(LedgerError, match=f"--dataset is required.*'{name}' .mostly the same"):
        charge(columns=list(columns))
    assert charge(columns=list(columns), dataset=name).spent_epsilon > 1


def test_an_unrelated_table_gets_its_own_account(charge):
    charge(columns=list("abcd"))
    assert charge(columns=list("abxy")).spent_epsilon == 1


def test_two_populations_with_one_header_need_a_name(charge):
    charge(dataset="north"), charge(dataset="south")
    with pytest.raises(LedgerError, match=r"'north' .the same columns. or 'south'"):
        charge()


def test_a_budget_that_awaits_its_table_cannot_be_sidestepped(ledger, charge):
    ledger.set_budget("claims", 1)
    with pytest.raises(LedgerError, match=r"'claims' .has a budget, but no table yet"):
        charge()
    charge(dataset="claims")
    with pytest.raises(BudgetExceededError):
        charge()


def test_following_an_overspends_advice_works_without_a_name(ledger, charge):
    with pytest.raises(BudgetExceededError) as refusal:
        charge(20)
    name = str(refusal.value).split("budget set ")[1].split()[0]
    ledger.set_budget(name, 20)
    assert charge(20).dataset == name


@pytest.mark.parametrize("name", ["", "  ", "a\x1b[2J", "x" * 101, "\udcff"])
def test_a_bad_name_is_refused(ledger, charge, name):
    with pytest.raises(LedgerError, match="printable characters"):
        charge(dataset=name)
    with pytest.raises(LedgerError, match="printable characters"):
        ledger.set_budget(name, 1)


def test_an_unknown_account_lists_the_known_ones(ledger, charge):
    charge(dataset="claims")
    with pytest.raises(LedgerError, match=r"no account named 'clams' .it has 'claims'"):
        ledger.account("clams")


def test_a_slip_in_a_name_opens_no_account(ledger, charge):
    slips = {
        "bank": ["bnak", "bakn", "bnk", "ank", "banks", "bonk", "Ba-nk", "bank."],
        "claims 2024": ["claims_2024", "Calims2024"],
        "ICU": ["i.c.u."],
        "McDonald": ["mcdonlad"],
    }
    for name, misspelt in slips.items():
        ledger.set_budget(name, 3)
        for slip in misspelt:
            with pytest.raises(LedgerError, match=f"there is '{name}'.*budget set"):
                charge(dataset=slip)
    assert ledger.verify().entries == len(slips)
    ledger.set_budget("bonk", 3)
    assert not charge(dataset="bonk").opens_account


def test_names_that_differ_on_purpose_open_accounts(charge):
    names = "site site1 site2 site12 site_a site_b siteC claims2024 claims2042 east west icu ccu"
    for name in [*names.split(), "sales uk", "sales us"]:
        assert charge(dataset=name).opens_account
    assert not charge(dataset="east").opens_account


def test_a_refused_release_makes_no_slip_legal_and_blocks_no_name(ledger, charge):
    ledger.note("bnak", "release", verdict="fail")
    charge(dataset="bank")
    with pytest.raises(LedgerError, match="there is 'bank'"):
        charge(dataset="bnak")


TWO_FITS = pytest.approx(1.4543, abs=1e-3)


@pytest.mark.parametrize("columns", [["patient_id", "age"], ["PatientID", "drug", "dose"]])
def test_a_name_given_later_forgets_nothing(ledger, charge, columns):
    unnamed = charge(columns=["patient_id", "age"], unit="person:patient_id").dataset
    ledger.set_budget("patients", 3)
    again = {"columns": columns, "unit": f"person:{columns[0]}"}
    with pytest.raises(LedgerError, match=f"ε=1 .*`dpsynth budget merge {unnamed} patients`"):
        charge(dataset="patients", **again)
    assert ledger.merge(unnamed, "patients").spent_epsilon == 1
    second = charge(dataset="patients", **again)
    assert (second.spent_epsilon, second.cap_epsilon) == (TWO_FITS, 3)
    assert charge(**again).dataset == charge(dataset=unnamed, **again).dataset == "patients"
    assert [account.name for account in ledger.accounts()] == ["patients"]


def test_other_people_with_the_same_columns_keep_their_own_budget(ledger, charge, caplog):
    unnamed = charge().dataset
    with pytest.raises(LedgerError, match=f"merge {unnamed} NEW_NAME"):
        charge(dataset="site2")
    ledger.merge(unnamed, "site1")
    assert charge(dataset="site2").spent_epsilon == 1
    assert charge(dataset="site1").spent_epsilon == charge(dataset="site2").spent_epsilon
    (told,) = caplog.messages
    assert "'site2' does not count what was spent as 'site1' (the same columns)" in told


def test_a_similar_table_under_a_new_name_is_told_of_the_earlier_spending(charge, caplog):
    unnamed = charge(columns=list("abcd")).dataset
    charge(columns=list("abc"), dataset="patients")
    assert f"{unnamed!r} (mostly the same columns)" in caplog.text


def test_tables_keyed_by_one_person_column_share_an_account(ledger, charge):
    for key, *rest in (["patient_id", *"abc"], ["PatientID", *"def"], ["Patient ID", *"ghi"]):
        charge(columns=[key, *rest], unit=f"person:{key}")
    (account,) = ledger.accounts()
    assert account.spent_epsilon == pytest.approx(1.813, abs=1e-3)
    assert charge(columns=["customer_id", *"jk"], unit="person:customer_id").spent_epsilon == 1


@pytest.mark.parametrize(
    ("key", "first", "second"),
    [("mrn", "row", "person:mrn"), ("mrn", "person:mrn", "row"), ("id", "person:id", "person:id")],
)
def test_a_doubtful_person_column_is_pointed_out(charge, caplog, key, first, second):
    earlier = charge(columns=[key, *"abc"], unit=first).dataset
    assert charge(columns=[key, *"xyz"], unit=second).spent_epsilon == 1
    assert f"spent as {earlier!r} (a person column in common)" in caplog.text


def test_merges_add_up_every_entry_once(ledger, charge):
    ledger.set_budget("a", 50)
    charge(dataset="a", unit="person:age"), charge(dataset="b"), charge(dataset="c")
    ledger.note("a", "audit")
    merged = ledger.merge("a", "b")
    assert (merged.spent_epsilon, merged.cap_epsilon, merged.unit) == (TWO_FITS, 10, "row")
    ledger.set_budget("c", 4)
    merged = ledger.merge("a", "c")
    assert (merged.spent_epsilon, merged.cap_epsilon) == (pytest.approx(1.813, abs=1e-3), 4)
    assert [entry.kind for entry in merged.entries].count("audit") == 1
    assert ledger.accounts() == [merged] == [ledger.account("a")] == [ledger.account("b")]
    with pytest.raises(LedgerError, match="already one account"):
        ledger.merge("c", "a")


def test_a_merge_that_would_break_a_promise_writes_nothing(ledger, charge):
    charge(dataset="a")
    ledger.set_budget("low", 0.5), ledger.set_budget("strict", 10, delta=1e-9)
    before = ledger.verify()
    for source, into, reason in [
        ("a", "low", "past the cap of 0.5.*budget set low"),
        ("low", "a", "past the cap of 0.5.*budget set low"),
        ("a", "strict", "too small to cover"),
        ("strict", "a", "too small to cover"),
        ("nobody", "a", "no account named 'nobody'"),
    ]:
        with pytest.raises(LedgerError, match=reason):
            ledger.merge(source, into)
    assert ledger.verify() == before


EITHER_WAY = pytest.mark.parametrize("names", [("a", "b"), ("b", "a")])


@EITHER_WAY
def test_a_merge_keeps_the_lower_cap_and_the_lower_delta(ledger, charge, caplog, names):
    ledger.set_budget("a", 2, delta=1e-5), ledger.set_budget("b", 9, delta=1e-6)
    charge(dataset="a"), charge(dataset="b", columns=["other"])
    merged = ledger.merge(*names)
    assert (merged.cap_epsilon, merged.delta, merged.cap_raises) == (2, 1e-6, ())
    assert [e.spent_epsilon for e in merged.entries if e.kind == "charge"] == [1, TWO_FITS]
    assert merged == ledger.account("a")
    assert "ε=2 at δ=1e-06" in caplog.text
    with pytest.raises(BudgetExceededError):
        charge(2, dataset="b")
    assert ledger.set_budget("b", 9).cap_raises == ((2, 9),)


@EITHER_WAY
@pytest.mark.parametrize("other", ["row", "person:mrn"])
def test_a_merge_admits_no_fit_by_row_to_an_account_of_people(ledger, charge, caplog, names, other):
    charge(dataset="a", unit="person:pid"), charge(dataset="b", unit=other, columns=["other"])
    assert ledger.merge(*names).unit == "row"
    assert "holds only for each row" in caplog.text
    ledger.merge("a", "renamed")
    for unit in ("row", "person:clerk"):
        with pytest.raises(LedgerError, match=f"this fit is per '{unit}'"):
            charge(dataset="renamed", unit=unit)
    assert charge(dataset="renamed", unit="person:pid").spent_epsilon > 1.8


@EITHER_WAY
def test_a_raised_cap_stays_visible_through_merges(ledger, charge, names):
    ledger.set_budget("a", 1), charge(dataset="a"), ledger.set_budget("a", 8)
    ledger.set_budget("b", 2), ledger.set_budget("b", 8)  # before any charge, so no raise
    ledger.merge(*names)
    merged = ledger.merge("a", "renamed")
    assert merged.to_dict()["cap_raises"] == [{"from": 1, "to": 8}]
    assert [entry.epsilon for entry in merged.entries if entry.kind == "budget"] == [1, 8, 2, 8]


@EITHER_WAY
def test_an_account_of_notes_alone_brings_no_cap_to_a_merge(ledger, charge, caplog, names):
    ledger.set_budget("a", 50), charge(dataset="a"), ledger.note("b", "release", verdict="fail")
    merged = ledger.merge(*names)
    assert (merged.cap_epsilon, merged.cap_raises, caplog.messages) == (50, (), [])


def test_a_stored_merge_into_a_higher_cap_keeps_it_and_shows_the_raise(database, ledger, charge):
    ledger.set_budget("a", 1), charge(dataset="a"), ledger.set_budget("b", 9)
    Store(Location.parse(database.location)).extend(lambda c: c.append("b", "merge", source="a"))
    merged = ledger.account("b")
    assert (merged.cap_epsilon, merged.cap_raises) == (9, ((1, 9),))
