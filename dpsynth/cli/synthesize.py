"""`dpsynth synthesize`."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from dpsynth.cli import options as o
from dpsynth.cli.console import print_json, progress_bars, say
from dpsynth.cli.receipts import show_receipt
from dpsynth.errors import InputError
from dpsynth.io.paths import check_report_path, inputs_of_fit, refuse_overlap

if TYPE_CHECKING:
    from dpsynth.synthesizer import Synthesizer


def synthesize(
    data: o.Data,
    epsilon: o.Epsilon,
    out: o.Out,
    delta: o.Delta = o.DEFAULT_DELTA,
    schema: o.Schema = None,
    rows: o.Rows = None,
    model: Annotated[Path | None, Option(help="Also save the model, to sample for free.")] = None,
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
    """Spend an ε budget on a private table, and write a synthetic one."""
    from accounting import Ledger
    from dpsynth.io.cluster import connected
    from dpsynth.io.writing import check_output
    from dpsynth.sampling.model_file import check_model_path
    from dpsynth.synthesizer import Synthesizer

    books = Ledger(ledger)
    reads = inputs_of_fit(data, schema, books.location)
    refuse_overlap(reads, {"--out": out, "--model": model, "--audit": audit})
    check_output(out, rows)
    if model:
        check_model_path(model)
    if audit:
        check_report_path(audit)
    synthesizer = Synthesizer(
        method,
        epsilon=epsilon,
        delta=delta,
        privacy=privacy,
        warm_start=warm_start,
        settings=dict(o.pairs(settings, "--set")),
        device=device,
    )
    with connected(scheduler) as client:
        config = synthesizer.prepare(
            data,
            schema=schema,
            dataset=dataset,
            ledger=books,
            person=person,
            max_rows_per_person=max_rows_per_person,
            time=time,
            target=target,
            rows=rows,
            table=table,
            encoding=encoding,
            client=client,
        )
        session = config.open_session(hold_back=bool(audit), audited=bool(audit))
        with progress_bars() as progress:
            synthesizer.run(config, session, progress)
        written = _deliver(synthesizer, out, model, client)
        show_receipt(synthesizer.receipt)
        say(f"Wrote {written:,} rows to {out}" + (f", and the model to {model}" if model else ""))
        if audit:
            from dpsynth.auditing import audit_own

            audit_own(config, session, synthesizer._fitted, out, audit)
            # Its findings stay in the file, since this log may go where the rows do.
            say(f"Wrote the confidential audit to {audit}")
    if as_json:
        print_json(synthesizer.receipt.to_dict() | {"rows": written})


def _deliver(synthesizer: "Synthesizer", out: Path, model: Path | None, client: object) -> int:
    """The budget is spent, so what it bought must not be lost with a file that fails."""
    kept = None
    try:
        if model:
            synthesizer.save(model)
            kept = model
        return synthesizer.write(out, scheduler=client)
    except InputError as error:
        if not kept:
            kept = Path(tempfile.mkdtemp(prefix="dpsynth-"), "model.dpsynth")
            synthesizer.save(kept)
        raise InputError(f"{error} The model is kept: run dpsynth sample {kept}") from None
