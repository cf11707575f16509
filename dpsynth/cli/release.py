"""`dpsynth release`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from dpsynth.cli import options as o
from dpsynth.cli.console import print_json, progress_bars, say, show_table
from dpsynth.cli.exits import REJECTED

if TYPE_CHECKING:
    from dpsynth.releasing.criteria import Criterion
    from dpsynth.releasing.releaser import Release


def release(
    data: o.Data,
    epsilon: o.Epsilon,
    out: Annotated[Path, Option(help="The folder to create, if the release passes.")],
    policy: Annotated[Path | None, Option(help="A TOML policy, in place of the built-in.")] = None,
    key: Annotated[
        Path | None, Option(help="The key to sign with. By default $DPSYNTH_KEY, or your own.")
    ] = None,
    delta: o.Delta = o.DEFAULT_DELTA,
    schema: o.Schema = None,
    rows: o.Rows = None,
    model: Annotated[Path | None, Option(help="Also save the model, if it passes.")] = None,
    method: o.Method = "auto",
    privacy: o.Privacy = None,
    warm_start: o.WarmStart = None,
    settings: o.Settings = None,
    device: o.Device = "cpu",
    person: o.Person = None,
    max_rows_per_person: o.MaxRows = None,
    time: o.Time = None,
    target: o.Target = None,
    dataset: o.Dataset = None,
    audit: o.Audit = None,
    table: o.Table = None,
    encoding: o.Encoding = None,
    scheduler: o.Scheduler = None,
    ledger: o.LedgerLocation = None,
    as_json: o.Json = False,
) -> None:
    """Synthesize, judge by a policy and sign, all for one ε. Anything but a pass exits 4."""
    from dpsynth.releasing import releaser

    with progress_bars() as progress:
        outcome = releaser.release(
            data,
            epsilon=epsilon,
            out=out,
            policy=policy,
            key=key,
            audit=audit,
            model=model,
            delta=delta,
            method=method,
            privacy=privacy,
            warm_start=warm_start,
            settings=dict(o.pairs(settings, "--set")),
            device=device,
            progress=progress,
            schema=schema,
            dataset=dataset,
            ledger=ledger,
            person=person,
            max_rows_per_person=max_rows_per_person,
            time=time,
            target=target,
            rows=rows,
            table=table,
            encoding=encoding,
            scheduler=scheduler,
        )
    _show(outcome)
    if audit and outcome.charged:
        say(f"Wrote the confidential audit to {audit}")
    if as_json:
        print_json(outcome.to_dict())
    if not outcome:
        raise typer.Exit(REJECTED)


def _show(outcome: "Release") -> None:
    rows = ((c.name, c.verdict, _figure(c.threshold), _found(c)) for c in outcome.criteria)
    show_table(("Criterion", "Result", "Limit", "Found"), rows)
    for criterion in outcome.criteria:
        if criterion.remedy:
            say(f"{criterion.name}: {criterion.remedy}")
    spent = f"{outcome.dataset} has spent ε = {outcome.spent_epsilon:.4g}"
    say(f"{spent}." if outcome.charged else f"Nothing was charged: {spent}.")
    if outcome.folder:
        say(f"Verdict: pass. The release is in {outcome.folder}; its card is card.html.", "green")
        if needed := next(c.threshold for c in outcome.criteria if c.name == "approvals"):
            command = f"dpsynth approve {shlex.quote(str(outcome.folder))} --key THEIR.key"
            say(f"Approvals needed: {_figure(needed)}. Next, each approver runs `{command}`.")
    else:
        say(f"Verdict: {outcome.verdict}. No rows were written.", "red")


def _found(criterion: "Criterion") -> str:
    interval = " ({:.3g} to {:.3g})".format(*criterion.interval) if criterion.interval else ""
    return _figure(criterion.value) + interval


def _figure(value: float | str | None) -> str:
    return f"{value:.3g}" if isinstance(value, int | float) else value or ""
