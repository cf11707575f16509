"""The `dpsynth` command, and what becomes of its errors."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from dpsynth.cli import (
    audit,
    audit_method,
    budget,
    demo,
    plan,
    release,
    sample,
    schema,
    signing,
    synthesize,
)
from dpsynth.cli.console import say
from dpsynth.cli.exits import BAD_INPUT, OVER_BUDGET
from dpsynth.errors import NOT_CHARGED, InputError, explaining_memory

app = typer.Typer(
    help="Differentially private synthetic tables, with a ledger of the budget spent.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, real cells among them
)
app.command()(demo.demo)
app.command()(synthesize.synthesize)
app.command()(sample.sample)
app.command()(audit.audit)
app.command()(audit_method.audit_method)
app.command()(signing.keygen)
app.command()(signing.approve)
app.command()(signing.verify)
app.command()(release.release)
app.command()(schema.schema)
app.command()(plan.plan)
app.add_typer(budget.app, name="budget")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"dpsynth {version('dpsynth')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    atexit.register(gc.freeze)  # or Python spends a fifth of a short run collecting its modules
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe or an ASCII locale has no ε
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with explaining_memory(NOT_CHARGED):
            app(arguments, prog_name="dpsynth")
    except InputError as error:  # first, since with no memory left an import could fail
        say(f"Error: {error}", style="red")
        sys.exit(BAD_INPUT)
    except Exception as error:
        from accounting import BudgetExceededError, LedgerError

        if not isinstance(error, LedgerError | BudgetExceededError):
            raise
        say(f"Error: {error}", style="red")
        sys.exit(OVER_BUDGET if isinstance(error, BudgetExceededError) else BAD_INPUT)
