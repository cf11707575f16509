"""`dpsynth audit-method`."""

from typing import Annotated

from typer import Argument, Exit, Option

from dpsynth.cli.console import print_json, progress_bars, say, show_table
from dpsynth.cli.exits import REJECTED
from dpsynth.cli.options import (
    DEFAULT_DELTA,
    Delta,
    Json,
    Privacy,
    Scheduler,
    Settings,
    WarmStart,
    pairs,
)
from dpsynth.registry import METHODS


def audit_method(
    name: Annotated[str, Argument(help=f"One of: {', '.join(METHODS)}.")],
    epsilon: Annotated[float, Option(help="The ε to fit at, which is the claim to test.")],
    delta: Delta = DEFAULT_DELTA,
    privacy: Privacy = None,
    warm_start: WarmStart = None,
    settings: Settings = None,
    runs: Annotated[
        int | None, Option(help="How many fits to make. By default 1,500, or 16 of a network.")
    ] = None,
    jobs: Annotated[
        int | None, Option(help="How many fits to make at once. By default one a core, up to 8.")
    ] = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Attack a method on made-up tables, to try to refute its ε. No budget is spent."""
    from dpsynth import auditing

    with progress_bars() as progress:
        result = auditing.audit_method(
            name,
            epsilon=epsilon,
            delta=delta,
            privacy=privacy,
            warm_start=warm_start,
            settings=dict(pairs(settings, "--set")),
            runs=runs,
            jobs=jobs,
            progress=progress,
            scheduler=scheduler,
        )
    show_table(
        ("Test", "By", "Fits", "ε is at least", "Could show", "Evidence"),
        (
            (b.name, b.kind, f"{b.runs:,}", f"{b.epsilon:.2f}", f"{b.reach:.2f}", b.evidence)
            for b in result.bounds
        ),
    )
    for finding in result.findings:
        say(finding, style="red" if result.refuted else None)
    if as_json:
        print_json(result.to_dict())
    if result.refuted:
        raise Exit(REJECTED)
