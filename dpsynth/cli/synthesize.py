"""`dpsynth synthesize`, the `schema` and `plan` that come before it, and `sample` after it."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from dpsynth.cli.shared import (
    FIT_OPTIONS,
    Data,
    Epsilon,
    Json,
    pairs,
    print_json,
    progress_bars,
    say,
    show_table,
    with_options,
)
from dpsynth.errors import NO_RANGES, InputError
from dpsynth.io.paths import check_report_path, inputs_of_fit, refuse_overlap

if TYPE_CHECKING:
    from dpsynth.encoding.histograms import ColumnOrigin
    from dpsynth.fit.receipt import Receipt
    from dpsynth.synthesizer import Synthesizer

Out = Annotated[
    Path, Option(help="The file to write: .csv, .tsv, either with .gz, .parquet, .xlsx or .jsonl.")
]


@with_options(*FIT_OPTIONS)
def synthesize(
    data: Data,
    epsilon: Epsilon,
    out: Out,
    model: Annotated[Path | None, Option(help="Also save the model, to sample for free.")] = None,
    *,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Spend an ε budget on a private table, and write a synthetic one."""
    from accounting import Ledger
    from dpsynth.io.cluster import connected
    from dpsynth.io.writing import check_output
    from dpsynth.sampling.model_file import check_model_path
    from dpsynth.synthesizer import Synthesizer

    ledger, audit = Ledger(options.pop("ledger")), options.pop("audit")
    reads = inputs_of_fit(data, options["schema"], ledger.location)
    refuse_overlap(reads, {"--out": out, "--model": model, "--audit": audit})
    check_output(out, options["rows"])
    if model:
        check_model_path(model)
    if audit:
        check_report_path(audit)
    synthesizer, options = Synthesizer.from_options(epsilon=epsilon, **options)
    with connected(options.pop("scheduler")) as client:
        config = synthesizer.prepare(data, ledger=ledger, client=client, **options)
        session = config.open_session(hold_back=bool(audit), audited=bool(audit))
        with progress_bars() as progress:
            synthesizer.run(config, session, progress)
        written = _deliver(synthesizer, out, model, client)
        _show_receipt(synthesizer.receipt)
        say(f"Wrote {written:,} rows to {out}" + (f", and the model to {model}" if model else ""))
        if audit:
            from dpsynth.auditing import audit_own

            audit_own(config, session, synthesizer.model, out, audit)
            # Its findings stay in the file, since this log may go where the rows do.
            say(f"Wrote the confidential audit to {audit}")
    if as_json:
        print_json(synthesizer.receipt.to_dict() | {"rows": written})


def _deliver(synthesizer: "Synthesizer", out: Path, model: Path | None, client: object) -> int:
    """The budget is spent, so what it bought must not be lost with a file that fails."""
    from dpsynth.synthesizer import keep_elsewhere

    kept = None
    try:
        if model:
            synthesizer.save(model)
            kept = model
        return synthesizer.write(out, scheduler=client)
    except InputError as error:
        kept = kept or keep_elsewhere("model.dpsynth", synthesizer.save)
        fate = f"is kept: run dpsynth sample {kept}" if kept else "could not be kept either."
        raise InputError(f"{error} The model {fate}") from None


def _show_receipt(receipt: "Receipt") -> None:
    headings = "Column", "Type", "Declared", "Paid for", "Pooled", "Mean"
    show_table(headings, map(_row, receipt.columns))
    person = receipt.person
    protected = (
        f"each person in {person!r}, with up to {receipt.max_rows_per_person} of their rows used"
        if person
        else "each row; if a person can have several, name their identifier with --person"
    )
    if person and receipt.dropped_share is not None:
        protected += (
            f"; about {receipt.dropped_share:.0%} of the rows were past that, and "
            f"{receipt.unidentified_share:.0%} had no identifier"
        )
    stages = ", ".join(f"{stage.name} {stage.share:.1%}" for stage in receipt.stages)
    lines = {
        "Guarantee": f"ε = {receipt.epsilon:g}, δ = {receipt.delta:g}, by Gaussian accounting",
        "Cross-check": f"ε = {receipt.moments_epsilon:.3g} by the looser moments accountant",
        "Protects": protected,
        "Method": f"{receipt.method}: {stages}",
        "Dataset": f"{receipt.dataset} has now spent ε = {receipt.spent_epsilon:.4g} "
        f"of its cap of {receipt.cap_epsilon:g}",
        "Meaning": receipt.odds,
    }
    if math.isinf(receipt.epsilon):
        lines["Guarantee"] = "none: trained without privacy, so guard it like the real table"
        del lines["Cross-check"], lines["Protects"]
    for title, text in lines.items():
        say(f"{title:<12} {text}")
    for note in receipt.all_notes:
        say(f"{'Note':<12} {note}", style="yellow")


def _row(column: "ColumnOrigin") -> tuple[str, ...]:
    return (
        column.name,
        "artificial" if column.artificial else column.type,
        ", ".join(column.declared),
        ", ".join(column.paid_for),
        f"about {max(column.pooled_share, 0.01):.0%}" if column.pooled_share else "",
        "" if column.mean_error is None else f"± {_amount(column.mean_error, column.type)}",
    )


def _amount(size: float, value_type: str) -> str:
    """To two figures, and with a unit if it is a length of time."""
    days = value_type in ("date", "datetime")
    unit = " days" if days else " s" if value_type in ("time", "duration") else ""
    return f"{float(f'{size / 86_400 if days else size:.2g}'):,g}{unit}"


@with_options("scheduler")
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
    *,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Draw more rows from a saved model. This spends no budget."""
    from dpsynth.sampling.model_file import load_model

    refuse_overlap({"the model": model}, {"--out": out})
    conditions: dict[str, list[str]] = {}
    for column, value in pairs(where, "--where", "COLUMN=VALUE", NO_RANGES):
        conditions.setdefault(column, []).append(value)
    fitted = load_model(model)
    written = fitted.write(out, rows, conditions, seed, replace=force, **options)
    say(f"Wrote {written:,} rows to {out}. No budget was spent.")
    if as_json:
        print_json(fitted.receipt.to_dict() | {"rows": written})


@with_options("table", "encoding")
def schema(
    data: Annotated[str, Argument(help="A table, of which the header is used.")], **options: Any
) -> None:
    """Print a schema template. Fill it in from a codebook, never from the private rows."""
    from dpsynth.io.reading import column_names
    from dpsynth.schema.table_schema import template

    print_json(template(column_names(data, **options)))


@with_options("delta")
def plan(
    schema: Annotated[Path, Option(help="Table Schema JSON that lists every column.")],
    rows: Annotated[int, Option(help="Roughly how many rows the table has.")],
    epsilon: Epsilon,
    max_rows_per_person: Annotated[int, Option(help="How many of a person's rows count.")] = 1,
    *,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Show what a budget is likely to buy. This reads no data and spends nothing."""
    from dpsynth.fit import budget

    forecast = budget.plan(
        schema, rows=rows, epsilon=epsilon, max_rows_per_person=max_rows_per_person, **options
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
