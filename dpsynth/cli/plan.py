"""`dpsynth plan`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from dpsynth.cli.console import print_json, say, show_table
from dpsynth.cli.options import DEFAULT_DELTA, Delta, Epsilon, Json


def plan(
    schema: Annotated[Path, Option(help="Table Schema JSON that lists every column.")],
    rows: Annotated[int, Option(help="Roughly how many rows the table has.")],
    epsilon: Epsilon,
    delta: Delta = DEFAULT_DELTA,
    max_rows_per_person: Annotated[int, Option(help="How many of a person's rows count.")] = 1,
    as_json: Json = False,
) -> None:
    """Show what a budget is likely to buy. This reads no data and spends nothing."""
    from dpsynth.fit import budget

    forecast = budget.plan(
        schema, rows=rows, epsilon=epsilon, delta=delta, max_rows_per_person=max_rows_per_person
    )
    for note in forecast.notes:
        say(note, "yellow")
    if as_json:
        print_json({key: value for key, value in asdict(forecast).items() if key != "notes"})
        return
    lines = [(c.name, f"{c.error:.2%}", f"{c.smallest_group:,}") for c in forecast.columns]
    show_table(("Column", "Expected error", "Smallest group"), lines, stderr=False)
    for text in (
        "The error is the share of rows likely to land in the wrong label or decile.",
        f"Groups of fewer than about {forecast.smallest_group:,} rows will be blurred or lost.",
        forecast.odds,
    ):
        say(text, stderr=False)
    if forecast.mostly_noise:
        say("The output would be mostly noise. Use fewer columns or a larger ε.", "yellow", False)
