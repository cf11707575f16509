"""`dpsynth budget`: the ledger's accounts."""

import csv
import io
import re
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from dpsynth.cli.shared import REJECTED, Json, LedgerLocation, print_json, say, show_table
from dpsynth.errors import InputError

if TYPE_CHECKING:
    from accounting import Account

_ENTRY_COLUMNS = ("time", "kind", "method", "verdict", "epsilon", "delta", "spent_epsilon", "hash")
# As in dpsynth.io.writing, which would bring in Arrow and pandas for a few lines.
_FORMULA_START = re.compile(r"\s*[-+=@]|[\t\r]")

app = Typer(help="Set and inspect each dataset's cumulative ε.", no_args_is_help=True)


@app.command("set")
def set_budget(
    name: Annotated[str, Argument(help="The dataset's account.")],
    epsilon: Annotated[float, Option(help="The most that all its fits together may spend.")],
    delta: Annotated[float | None, Option(help="The account's δ; 1e-6 for a new one.")] = None,
    location: LedgerLocation = None,
    as_json: Json = False,
) -> None:
    """Set a dataset's cap, and open its account if it has none."""
    from accounting import Ledger

    _show_account(Ledger(location).set_budget(name, epsilon, delta), as_json)


@app.command()
def merge(
    source: Annotated[str, Argument(help="The account whose entries move.")],
    into: Annotated[str, Argument(help="The account of the same people, or a new name.")],
    location: LedgerLocation = None,
    as_json: Json = False,
) -> None:
    """Count one account's spending in another, or rename it. This cannot be undone.

    The merged account has the lower of the two caps, and the lower δ.
    """
    from accounting import Ledger

    _show_account(Ledger(location).merge(source, into), as_json)


@app.command()
def show(
    name: Annotated[str | None, Argument(help="One account. By default, all are listed.")] = None,
    location: LedgerLocation = None,
    as_json: Json = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV, with a row for each entry.")] = False,
) -> None:
    """Show what each dataset has spent, and what is left."""
    from accounting import Ledger

    if as_csv and as_json:
        raise InputError("--csv and --json both write to standard output. Choose one.")
    ledger = Ledger(location)
    if as_csv:
        _print_csv(ledger.accounts() if name is None else [ledger.account(name)])
    elif name is not None:
        _show_account(ledger.account(name), as_json)
    elif as_json:
        print_json({"accounts": [account.to_dict() for account in ledger.accounts()]})
    elif accounts := ledger.accounts():
        _show_totals(accounts)
    else:
        say(f"The ledger at {ledger.location} has no accounts yet.", stderr=False)


@app.command()
def verify(location: LedgerLocation = None, as_json: Json = False) -> None:
    """Check that no entry has been edited, removed or reordered."""
    from accounting import Ledger

    ledger = Ledger(location)
    result = ledger.verify()
    if as_json:
        print_json(asdict(result) | {"ok": result.ok})
    elif result.ok and not result.entries:
        say(f"The ledger at {ledger.location} has no entries to verify.", stderr=False)
    elif result.ok:
        say(f"The ledger is sound. Entries: {result.entries}. Head: {result.head}", stderr=False)
    for problem in result.problems:
        say(problem, style="red")
    if not result.ok:
        raise Exit(REJECTED)


def _show_totals(accounts: list["Account"]) -> None:
    rows = (
        (a.name, a.unit, a.spent_epsilon, a.cap_epsilon, a.delta, f"{a.remaining_epsilon:g}")
        for a in accounts
    )
    show_table(("Dataset", "Unit", "Spent ε", "Cap ε", "δ", "Largest next ε"), rows, stderr=False)


def _show_account(account: "Account", as_json: bool) -> None:
    if as_json:
        print_json(account.to_dict())
        return
    _show_totals([account])
    rows = (
        (e.time[:10], e.kind, e.method, e.verdict, e.epsilon, e.spent_epsilon)
        for e in account.entries
    )
    show_table(("Date", "Entry", "Method", "Verdict", "ε", "Total ε"), rows, stderr=False)


def _print_csv(accounts: list["Account"]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(("dataset", "unit", "cap_epsilon", *_ENTRY_COLUMNS))
    for account in accounts:
        for entry in account.entries:
            cells = (getattr(entry, column) for column in _ENTRY_COLUMNS)
            writer.writerow(map(_inert, (account.name, account.unit, account.cap_epsilon, *cells)))
    sys.stdout.buffer.write(text.getvalue().encode(errors="backslashreplace"))  # always UTF-8


def _inert(cell: object) -> object:
    """A leading apostrophe makes a spreadsheet show a cell instead of running it."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_START.match(cell) else cell
