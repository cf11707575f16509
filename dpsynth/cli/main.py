"""The `dpsynth` command, with what becomes of its errors, and `dpsynth demo`."""

import atexit
import gc
import io
import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Exit, Option, Typer

from dpsynth.cli import audit, budget, release, synthesize
from dpsynth.cli.shared import BAD_INPUT, OVER_BUDGET, say, show_table
from dpsynth.errors import NOT_CHARGED, InputError, explaining_memory

app = Typer(
    help="Differentially private synthetic tables, with a ledger of the budget spent.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, real cells among them
)
_DEMO_MARKER = "README.txt"
_DEMO_NOTICE = b"dpsynth demo wrote this folder. Every patient in it is simulated.\n"


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"dpsynth {version('dpsynth')}")
        raise Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Run a command line, and exit with its code. A user's error shows no traceback."""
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


def demo(
    out: Annotated[Path, Option(help="The folder for the demo's files and ledger.")] = Path("demo"),
) -> None:
    """Release a simulated patient table at ε = 2. Your own ledger and key are not touched."""
    from accounting import Ledger
    from dpsynth import simulated
    from dpsynth.io.writing import write_table
    from dpsynth.releasing.keys import keygen, load_key

    _claim(out)
    real, schema, policy = out / "patients.csv", out / "schema.json", out / "policy.toml"
    ledger, key, report = Ledger(out / "ledger.sqlite"), out / "demo.key", out / "audit.html"
    # Each run simulates new people, who are a new dataset, so no run meets an earlier one's cap.
    cohort = len(ledger.accounts())
    suffix = f"-{cohort + 1}" if cohort else ""
    folder = out / f"release{suffix}"
    write_table(simulated.patients(seed=cohort), real)
    schema.write_text(json.dumps(simulated.SCHEMA, indent=2))
    policy.write_text(simulated.POLICY)
    if not key.exists():
        keygen(key)
    say(f"Simulated {real}. Spending ε = 2 on it.")
    release.release(
        data=str(real),
        epsilon=2.0,
        out=folder,
        policy=policy,
        key=key,
        schema=schema,
        model=out / "model.dpsynth",
        dataset=f"demo-patients{suffix}",
        audit=report,
        ledger=ledger.location,
    )
    show_table(("", "Simulated", "Synthetic"), simulated.compare(real, folder / "synthetic.csv"))
    release.verify(folder, trust=[load_key(key).public])
    say(f"The card, to publish:            {folder / 'card.html'}", stderr=False)
    say(f"The audit report, confidential:  {report}", stderr=False)


def _claim(folder: Path) -> None:
    """Take a folder that is empty or an earlier demo's, and refuse any other."""
    marker = folder / _DEMO_MARKER
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()) and not (marker.is_file() and marker.read_bytes() == _DEMO_NOTICE):
            raise InputError(f"{folder} already holds other files. Give --out an empty folder.")
        marker.write_bytes(_DEMO_NOTICE)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another.") from None


for command in (
    demo,
    synthesize.synthesize,
    synthesize.sample,
    audit.audit,
    audit.audit_method,
    release.keygen,
    release.approve,
    release.verify,
    release.release,
    synthesize.schema,
    synthesize.plan,
):
    app.command()(command)
app.add_typer(budget.app, name="budget")
