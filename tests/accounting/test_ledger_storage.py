import multiprocessing
import os
import shutil
import signal
import sqlite3
import traceback
from contextlib import closing, suppress
from pathlib import Path

import pytest

from accounting import BudgetExceededError, Ledger, LedgerError, fit_epsilon
from accounting.location import Location
from accounting.store import Store
from tests.accounting.databases import File

FORK = multiprocessing.get_context("fork")
FIT = {"columns": ["age"], "delta": 1e-6, "unit": "row", "method": "m"}


def race(location, start):
    start.wait()
    try:
        Ledger(location).charge(epsilon=4, **FIT)
    except BudgetExceededError:
        os._exit(3)


@pytest.mark.parametrize("charged_before", [0, 1])
def test_sixteen_racing_processes_never_overspend(database, ledger, charged_before):
    """Four fits of ε=4 total 8.9, and a fifth would pass the cap of 10."""
    for _ in range(charged_before):
        ledger.charge(epsilon=4, **FIT)
    start = FORK.Barrier(16)
    racers = [FORK.Process(target=race, args=(database.location, start)) for _ in range(16)]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    winners = 4 - charged_before
    assert sorted(racer.exitcode for racer in racers) == [0] * winners + [3] * (16 - winners)
    (account,) = ledger.accounts()
    assert len(account.entries) == 4
    assert account.spent_epsilon <= 10


def test_a_killed_process_leaves_its_charge_and_no_lock(database, ledger):
    def charge_then_die_holding_the_lock():
        ledger.charge(epsilon=1, **FIT)
        Store(Location.parse(database.location)).extend(
            lambda _: os.kill(os.getpid(), signal.SIGKILL)
        )

    process = FORK.Process(target=charge_then_die_holding_the_lock)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert ledger.charge(epsilon=1, **FIT).spent_epsilon > 1.4


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        *(
            (f"UPDATE ledger_entries SET {change} WHERE position = 2", "Entry 2 was changed")
            for change in (
                "details = replace(details, '0.055', '0.005')",
                "details = {bytes}",
                "account = 'other'",
                "kind = 'note'",
                "time = '2000'",
                "hash = ''",
            )
        ),
        ("UPDATE ledger_entries SET details = '{}' WHERE position = 3", "Entry 3 was changed"),
        ("DELETE FROM ledger_entries WHERE position = 1", "Entry 1 is missing"),
        ("DELETE FROM ledger_entries WHERE position = 3", "entries is 2, not 3"),
        ("DELETE FROM ledger_entries", "entries is 0, not 3"),
        ("DROP TABLE ledger_entries", "entries is 0, not 3"),
        ("DELETE FROM ledger_entries; DELETE FROM ledger_head", "where the ledger ends"),
        ("DROP TABLE ledger_head", "where the ledger ends"),
        (
            "DELETE FROM ledger_entries WHERE position = 3; UPDATE ledger_head SET length = 2",
            "The last entry is not",
        ),
        (
            "UPDATE ledger_entries SET position = -position WHERE position > 1;"
            "UPDATE ledger_entries SET position = 5 + position WHERE position < 0",
            "Entry 2 was changed or moved",
        ),
    ],
)
def test_an_edit_fails_verification_and_stops_charges(database, ledger, charge, script, problem):
    ledger.set_budget("claims", 5)
    charge(dataset="claims"), charge(dataset="claims")
    sound = ledger.verify()
    assert (sound.ok, sound.entries) == (True, 3)
    assert sound.head == ledger.account("claims").entries[-1].hash
    database.execute(script.replace("{bytes}", database.BYTES))
    assert not ledger.verify().ok
    assert problem in ledger.verify().problems[0]
    for use in (charge, ledger.accounts, lambda: ledger.set_budget("claims", 9)):
        with pytest.raises(LedgerError, match=r"fails verification.*restore a backup"):
            use()


def test_an_unknown_kind_of_entry_is_shown_and_its_spending_counts(database, ledger, charge):
    paid = charge(dataset="claims")
    store = Store(Location.parse(database.location))
    store.extend(lambda chain: chain.append("claims", "verdict", passed=True))
    store.extend(lambda chain: chain.append("claims", "audit", mu_squared=paid.mu_squared))
    history = [(e.kind, round(e.spent_epsilon, 2)) for e in ledger.account("claims").entries]
    assert history == [("charge", 1), ("verdict", 1), ("audit", 1.45)]


def test_a_newer_format_is_refused(database, ledger, charge):
    charge()
    database.execute(
        "UPDATE ledger_head SET schema_version = 3; ALTER TABLE ledger_head DROP COLUMN length"
    )
    for use in (charge, ledger.verify):
        with pytest.raises(LedgerError, match=r"format version 3.*Upgrade dpsynth"):
            use()


def test_format_one_opens_whole_and_is_renumbered_by_the_next_write(tmp_path):
    path = shutil.copy(Path(__file__).parents[1] / "stored/v1/ledger.sqlite", tmp_path)

    def version():
        with closing(sqlite3.connect(path)) as database:
            return database.execute("SELECT schema_version FROM ledger_head").fetchone()[0]

    ledger = Ledger(path)
    before = ledger.account("stays")
    assert ledger.verify().head.startswith("314a115b9b379b8e")
    assert (version(), before.cap_epsilon, before.unit) == (1, 20, "person:patient_id")
    assert before.spent_epsilon == pytest.approx(fit_epsilon((2 * 2.3290382135) ** 0.5, 1e-6))
    after = ledger.merge("stays", "patients")
    assert (version(), ledger.verify().ok, after.entries[:3]) == (2, True, before.entries)
    assert (after.cap_epsilon, after.spent_epsilon) == (20, before.spent_epsilon)


@pytest.mark.parametrize("blank", ["", " ", "\n"])
def test_a_blank_location_is_refused(blank, tmp_path, monkeypatch):
    with pytest.raises(LedgerError, match="--ledger is empty"):
        Ledger(blank)
    monkeypatch.setenv("DPSYNTH_LEDGER", blank)
    with pytest.raises(LedgerError, match="DPSYNTH_LEDGER is empty"):
        Ledger()
    assert Ledger(tmp_path / "named").location == str(tmp_path / "named")


def test_reading_creates_nothing(database, ledger):
    assert ledger.accounts() == []
    with suppress(LedgerError):  # a file must exist, and a server's tables need not
        assert ledger.verify().entries == 0
    with pytest.raises(LedgerError, match="none yet"):
        ledger.account("claims")
    assert database.is_untouched()


def test_other_files_are_refused_and_left_alone(tmp_path):
    (tmp_path / "table.csv").write_text("age,sex\n" * 50)
    File(tmp_path / "other.sqlite").execute("CREATE TABLE patients (age)")
    for file in list(tmp_path.iterdir()):
        before = file.read_bytes()
        with pytest.raises(LedgerError, match="is not a dpsynth ledger"):
            Ledger(file).set_budget("claims", 1)
        assert file.read_bytes() == before


def test_an_unwritable_place_is_explained(tmp_path):
    (tmp_path / "file").touch()
    for place in (tmp_path, tmp_path / "file" / "ledger"):
        with pytest.raises(LedgerError, match=r"Cannot write to the ledger at .*--ledger"):
            Ledger(place).set_budget("claims", 1)


def test_where_the_ledger_lives(tmp_path, monkeypatch):
    monkeypatch.setenv("DPSYNTH_LEDGER", str(tmp_path / "a?b"))
    Ledger().set_budget("claims", 1)
    assert (tmp_path / "a?b").exists()
    assert Ledger(f"sqlite:///{tmp_path}/c").location == str(tmp_path / "c")
    monkeypatch.delenv("DPSYNTH_LEDGER")
    assert Ledger().location.endswith("dpsynth/ledger.sqlite")


@pytest.mark.parametrize("location", [":memory:", "sqlite://", "sqlite:///:memory:"])
def test_a_ledger_that_would_forget_is_refused(location):
    with pytest.raises(LedgerError, match="would forget"):
        Ledger(location)


@pytest.mark.parametrize(
    "url",
    [
        "postgres://me:{password}@/db?host={folder}",
        "postgresql://me@/db?host={folder}&password=a&{password}=b",
        "postgresql://me@/db?host={folder}&sslpassword={password}",
        "postgresql://:5432/db?host={folder}&password=p@{password}",
        "postgresql:/me:{password}@/db?host={folder}",
        "host={folder} user=me password={password}",
        "postgresql+psycopg://me:{password}@/db?host={folder}",
        "postgresql+psycopg://me@/db?host={folder}&password={password}",
        "postgresql+nodriver://me:{password}@/db?host={folder}",
        "postgresql://me:p@{password}@/db?host={folder}",
        "postgresql://me:{password}@:port/db?host={folder}",
        "mysql://me:{password}@/db?unix_socket={folder}",
    ],
)
def test_a_failing_url_never_shows_its_password(url, tmp_path):
    location = url.format(password="hunter2", folder=tmp_path)  # no server listens in the folder
    with pytest.raises(LedgerError) as refusal:
        Ledger(location).accounts()
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


def test_a_drivers_message_loses_the_password():
    location = Location.parse("postgresql://me:hunter2@/db?password=swordfish")
    assert location.redact("bad hunter2, bad swordfish") == "bad ***, bad ***"
