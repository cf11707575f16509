"""`dpsynth demo`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from dpsynth.cli.console import say, show_table
from dpsynth.cli.synthesize import synthesize
from dpsynth.errors import InputError

_MARKER = "README.txt"
_ABOUT = "dpsynth demo wrote this folder. Every patient in it is simulated.\n"


def demo(
    out: Annotated[Path, Option(help="The folder for the demo's files and ledger.")] = Path("demo"),
) -> None:
    """Synthesize a simulated patient table at ε = 1. Your own ledger is not touched."""
    from accounting import Ledger
    from dpsynth import simulated
    from dpsynth.tables.writing import write_table

    _claim(out)
    real, fake, schema = out / "patients.csv", out / "synthetic.csv", out / "schema.json"
    ledger = Ledger(out / "ledger.sqlite")
    # Each run simulates new people, who are a new dataset, so no run meets an earlier one's cap.
    cohort = len(ledger.accounts())
    write_table(simulated.patients(seed=cohort), real)
    schema.write_text(json.dumps(simulated.SCHEMA, indent=2))
    say(f"Simulated {real}. Spending ε = 1 on it.")
    synthesize(
        real,
        epsilon=1.0,
        out=fake,
        schema=schema,
        model=out / "model.dpsynth",
        dataset=f"demo-patients-{cohort + 1}" if cohort else "demo-patients",
        ledger=ledger.location,
    )
    show_table(("", "Simulated", "Synthetic"), simulated.compare(real, fake))


def _claim(folder: Path) -> None:
    """Take a folder that is empty or an earlier demo's, and refuse any other."""
    marker = folder / _MARKER
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()) and not (
            marker.is_file() and marker.read_bytes() == _ABOUT.encode()
        ):
            raise InputError(f"{folder} already holds other files. Give --out an empty folder.")
        marker.write_bytes(_ABOUT.encode())
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another.") from None
