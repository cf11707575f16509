"""`dpsynth sample`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dpsynth.cli.console import print_json, say
from dpsynth.cli.options import Json, Out, Scheduler, pairs
from dpsynth.errors import NO_RANGES
from dpsynth.io.paths import refuse_overlap


def sample(
    model: Annotated[Path, Argument(help="A file that synthesize --model wrote.")],
    out: Out,
    rows: Annotated[
        int | None, Option(help="How many rows to write. By default, about as many as were fitted.")
    ] = None,
    where: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=VALUE", help="Only such rows. Repeat a column to allow several."),
    ] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same rows.")] = None,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Draw more rows from a saved model. This spends no budget."""
    from dpsynth.sampling.model_file import load_model

    refuse_overlap({"the model": model}, {"--out": out})
    conditions: dict[str, list[str]] = {}
    for column, value in pairs(where, "--where", "COLUMN=VALUE", NO_RANGES):
        conditions.setdefault(column, []).append(value)
    fitted = load_model(model)
    written = fitted.write(out, rows, conditions, seed, scheduler, replace=force)
    say(f"Wrote {written:,} rows to {out}. No budget was spent.")
    if as_json:
        print_json(fitted.receipt.to_dict() | {"rows": written})
