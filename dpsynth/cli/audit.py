"""`dpsynth audit`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from dpsynth.cli.console import print_json, say
from dpsynth.cli.exits import REJECTED
from dpsynth.cli.options import DEFAULT_DELTA, Delta, Encoding, Json, Person, Schema, Target, Time
from dpsynth.io.paths import check_report_path, refuse_overlap


def audit(
    real: Annotated[Path, Option(help="The rows that the synthesizer was given.")],
    holdout: Annotated[Path, Option(help="Rows of other people, held back at random.")],
    synthetic: Annotated[Path, Option(help="The table to judge, from any tool.")],
    out: Annotated[Path, Option(help="The confidential report to write: .html or .json.")],
    schema: Schema = None,
    target: Target = None,
    person: Person = None,
    time: Time = None,
    model: Annotated[Path | None, Option(help="Its model, to draw the proven ceiling.")] = None,
    epsilon: Annotated[float | None, Option(help="Or the ε that another tool claims.")] = None,
    delta: Delta = DEFAULT_DELTA,
    device: Annotated[
        str, Option(help="Where to search for neighbours: cuda, or cpu, which auto also means.")
    ] = "auto",
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Attack and score a synthetic table. No budget is spent, and the report is confidential.

    It exits 4 if it finds a leak, once the report is written.
    """
    from dpsynth import auditing

    tables = {"the real table": real, "the holdout": holdout, "the synthetic table": synthetic}
    refuse_overlap(tables | {"the schema": schema, "the model": model}, {"--out": out})
    check_report_path(out)
    report = auditing.audit(
        real=real,
        holdout=holdout,
        synthetic=synthetic,
        schema=schema,
        target=target,
        person=person,
        time=time,
        model=model,
        epsilon=epsilon,
        delta=delta,
        device=device,
        encoding=encoding,
    )
    auditing.write_report(report, out)
    for finding in report.findings:
        say(finding)
    say(f"Wrote the confidential report to {out}")
    if as_json:
        print_json(report.to_dict())
    if report.leak_detected:
        raise Exit(REJECTED)
