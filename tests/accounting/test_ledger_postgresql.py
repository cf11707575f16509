"""What only a server can do to a ledger. The other ledger tests run on one too."""

import socket
import sys
import traceback
from pathlib import Path
from urllib.parse import quote

import pytest

from accounting import Ledger, LedgerError, store
from accounting.location import LOCK, TIMEOUTS, Location, lock_server, server_engine
from tests.postgres import PASSWORD, SECRET

FIT = {"columns": ["age"], "epsilon": 1, "delta": 1e-6, "unit": "row", "method": "m"}


def refusal(action, match):
    with pytest.raises(LedgerError, match=match) as caught:
        action()
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_every_spelling_of_the_url_is_one_ledger(postgres):
    urls = [postgres.url(s) for s in ("postgres", "postgresql", "postgresql+psycopg2")]
    urls.append(f"{postgres.url(password=None)}?password={quote(PASSWORD, safe='')}")
    for url in urls:
        Ledger(url).charge(**FIT)
        assert SECRET not in repr(Ledger(url))
    assert Ledger(postgres.location).verify().entries == len(urls)


@pytest.mark.parametrize(
    "location", [Path("postgresql://me@127.0.0.1/db"), "host=127.0.0.1 dbname=db", "service=db"]
)
def test_a_mangled_url_does_not_become_a_file_with_a_fresh_budget(location):
    refusal(lambda: Ledger(location), "URL cannot be read")


@pytest.mark.parametrize("character", ["%00", "\0", "\udcff"], ids=ascii)
def test_a_url_that_the_driver_would_cut_short_or_choke_on_is_refused(character):
    refusal(lambda: Ledger(f"postgresql://me:{SECRET}{character}@127.0.0.1/db"), "unprintable")


@pytest.mark.parametrize("name", ["postgresql.sqlite", "postgres/ledger", "host=a/ledger"])
def test_a_file_may_have_a_servers_name(name):
    assert Ledger(name).location == str(Path(name).absolute())


def test_a_missing_driver_names_the_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    refusal(Ledger(f"postgresql:///db?host={tmp_path}").accounts, r"dpsynth\[postgresql\]")


def test_a_wrong_password_is_explained_and_not_shown(postgres):
    refusal(Ledger(postgres.url(password=SECRET)).accounts, "authentication failed.*credentials")


def test_a_server_stopped_during_a_transaction_stores_none_of_it(postgres, caplog):
    ledger = Ledger(postgres.location)
    ledger.charge(**FIT)
    before = ledger.verify()

    def crash(chain):
        chain.append("claims", "audit")
        postgres.server.stop()

    books = store.Store(Location.parse(postgres.location))
    refusal(lambda: books.extend(crash), "Cannot write to the ledger.*connection was lost")
    assert not caplog.records
    refusal(ledger.accounts, "Cannot read the ledger.*server is running")
    postgres.server.start()
    assert Ledger(postgres.location).verify() == before


def test_waiting_for_the_lock_ends(postgres, monkeypatch):
    monkeypatch.setattr(store, "LOCK_WAIT_SECONDS", 0.2)
    with postgres.connect() as holder:
        holder.execute(f"SELECT pg_advisory_lock({LOCK})")
        refusal(lambda: Ledger(postgres.location).charge(**FIT), "held the ledger's lock")
    assert postgres.is_untouched()


def test_waiting_for_a_silent_server_ends(monkeypatch):
    monkeypatch.delenv("PGCONNECT_TIMEOUT", raising=False)
    monkeypatch.setitem(TIMEOUTS, "connect_timeout", "2")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ledger = Ledger(f"postgresql://me:{SECRET}@127.0.0.1:{silent.getsockname()[1]}/db")
        refusal(ledger.accounts, "timeout expired")


def test_a_charge_is_durable_even_where_commits_are_not(postgres):
    url = Location.parse(f"{postgres.location}?options=-csynchronous_commit%3Doff").url
    with server_engine(url).begin() as connection:
        lock_server(connection, exclusive=True, wait_seconds=60)
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"


def test_a_colleague_needs_just_the_grants_that_the_refusal_names(postgres):
    Ledger(postgres.location).charge(**FIT)
    postgres.execute(
        f"DROP ROLE IF EXISTS colleague; CREATE ROLE colleague LOGIN PASSWORD '{PASSWORD}';"
        "GRANT USAGE ON SCHEMA public TO colleague"
    )
    ledger = Ledger(postgres.url(user="colleague"))
    refusal(lambda: ledger.charge(**FIT), "needs SELECT and INSERT on ledger_entries")
    postgres.execute(
        "GRANT SELECT, INSERT ON ledger_entries TO colleague;"
        "GRANT SELECT, UPDATE ON ledger_head TO colleague"
    )
    assert ledger.charge(**FIT).spent_epsilon > 1.4


def test_another_search_path_does_not_open_a_second_budget(postgres):
    postgres.execute("CREATE SCHEMA other; CREATE TABLE patients (age integer)")
    Ledger(f"{postgres.location}?options=-csearch_path%3Dother").charge(**FIT)
    refusal(lambda: Ledger(postgres.location).charge(**FIT), "search_path%3Dother")
