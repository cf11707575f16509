"""`dpsynth audit` and `audit-method`, which attack a synthetic table and a method."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from dpsynth.cli.shared import (
    REJECTED,
    Json,
    print_json,
    progress_bars,
    say,
    show_table,
    with_options,
)
from dpsynth.io.paths import check_report_path, refuse_overlap
from dpsynth.registry import METHODS


@with_options("delta", "schema", "target", "person", "time", "encoding")
def audit(
    real: Annotated[Path, Option(help="The rows that the synthesizer was given.")],
    holdout: Annotated[Path, Option(help="Rows of other people, held back at random.")],
    synthetic: Annotated[Path, Option(help="The table to judge, from any tool.")],
    out: Annotated[Path, Option(help="The confidential report to write: .html or .json.")],
    model: Annotated[Path | None, Option(help="Its model, to draw the proven ceiling.")] = None,
    epsilon: Annotated[float | None, Option(help="Or the ε that another tool claims.")] = None,
    device: Annotated[
        str, Option(help="Where to search for neighbours: cuda, or cpu, which auto also means.")
    ] = "auto",
    *,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Attack and score a synthetic table. No budget is spent, and the report is confidential.

    It exits 4 if it finds a leak, once the report is written.
    """
    from dpsynth import auditing

    tables = {"the real table": real, "the holdout": holdout, "the synthetic table": synthetic}
    refuse_overlap(tables | {"the schema": options["schema"], "the model": model}, {"--out": out})
    check_report_path(out)
    options |= {"model": model, "epsilon": epsilon, "device": device}
    report = auditing.audit(real=real, holdout=holdout, synthetic=synthetic, **options)
    auditing.write_report(report, out)
    for finding in report.findings:
        say(finding)
    say(f"Wrote the confidential report to {out}")
    if as_json:
        print_json(report.to_dict())
    if report.leak_detected:
        raise Exit(REJECTED)


@with_options("delta", "privacy", "warm_start", "settings", "scheduler")
def audit_method(
    name: Annotated[str, Argument(help=f"One of: {', '.join(METHODS)}.")],
    epsilon: Annotated[float, Option(help="The ε to fit at, which is the claim to test.")],
    runs: Annotated[
        int | None, Option(help="How many fits to make. By default 1,500, or 16 of a network.")
    ] = None,
    jobs: Annotated[
        int | None, Option(help="How many fits to make at once. By default one a core, up to 8.")
    ] = None,
    *,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Attack a method on made-up tables, to try to refute its ε. No budget is spent."""
    from dpsynth import auditing

    with progress_bars() as progress:
        result = auditing.audit_method(
            name, epsilon=epsilon, runs=runs, jobs=jobs, progress=progress, **options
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
