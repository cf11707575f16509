"""`dpsynth demo`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from dpsynth.cli.console import say, show_table
from dpsynth.cli.release import release
from dpsynth.cli.signing import verify
from dpsynth.errors import InputError

_MARKER = "README.txt"
_ABOUT = "dpsynth demo wrote this folder. Every patient in it is simulated.\n"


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
    release(
        str(real),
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
    verify(folder, trust=[load_key(key).public])
    say(f"The card, to publish:            {folder / 'card.html'}", stderr=False)
    say(f"The audit report, confidential:  {report}", stderr=False)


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
