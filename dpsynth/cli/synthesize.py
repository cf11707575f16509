"""`dpsynth synthesize`."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from dpsynth.cli.console import print_json, progress_bars, say
from dpsynth.cli.options import Delta, Epsilon, Json, LedgerLocation, Out, pairs, refuse_overlap
from dpsynth.cli.receipts import show_receipt
from dpsynth.errors import InputError

if TYPE_CHECKING:
    from dpsynth.synthesizer import Synthesizer


def synthesize(
    data: Annotated[Path, Argument(help="The private table.")],
    epsilon: Epsilon,
    out: Out,
    delta: Delta = 1e-6,
    schema: Annotated[
        Path | None, Option(help="Table Schema JSON. What it leaves out is learnt privately.")
    ] = None,
    rows: Annotated[
        int | None, Option(help="How many rows to write. By default, about as many as went in.")
    ] = None,
    model: Annotated[Path | None, Option(help="Also save the model, to sample for free.")] = None,
    method: Annotated[
        str,
        Option(
            help="auto, marginal, pategan, ctgan, ctabgan, ctabgan-plus, tablegan, medgan or tvae."
        ),
    ] = "auto",
    privacy: Annotated[str | None, Option(help="A network's trainer: pate or dpsgd.")] = None,
    warm_start: Annotated[
        float | None, Option(help="The share of a network's budget for marginals; 0 for none.")
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting of the method.")
    ] = None,
    person: Annotated[
        str | None, Option(help="The column that identifies a person, or none for each row.")
    ] = None,
    max_rows_per_person: Annotated[
        int | None, Option(help="How many of a person's rows count. By default, chosen privately.")
    ] = None,
    target: Annotated[str | None, Option(help="A column that analysts will predict.")] = None,
    dataset: Annotated[
        str | None, Option(help="The account to charge. By default the column names choose it.")
    ] = None,
    ledger: LedgerLocation = None,
    as_json: Json = False,
) -> None:
    """Spend an ε budget on a private table, and write a synthetic one."""
    from accounting import Ledger
    from dpsynth.synthesizer import Synthesizer
    from dpsynth.tables.atomic import check_writable
    from dpsynth.tables.writing import check_output

    books = Ledger(ledger)
    reads = {"the private table": data, "the schema": schema, "the ledger": Path(books.location)}
    refuse_overlap(reads, {"--out": out, "--model": model})
    check_output(out, rows)
    if model:
        check_writable(model)
    synthesizer = Synthesizer(
        method,
        epsilon=epsilon,
        delta=delta,
        privacy=privacy,
        warm_start=warm_start,
        settings=dict(pairs(settings, "--set")),
    )
    with progress_bars() as progress:
        synthesizer.fit(
            data,
            schema=schema,
            dataset=dataset,
            ledger=books,
            person=person,
            max_rows_per_person=max_rows_per_person,
            target=target,
            rows=rows,
            progress=progress,
        )
    written = _deliver(synthesizer, out, model)
    show_receipt(synthesizer.receipt)
    say(f"Wrote {written:,} rows to {out}" + (f", and the model to {model}" if model else ""))
    if as_json:
        print_json(synthesizer.receipt.to_dict() | {"rows": written})


def _deliver(synthesizer: "Synthesizer", out: Path, model: Path | None) -> int:
    """The budget is spent, so what it bought must not be lost with a file that fails."""
    kept = None
    try:
        if model:
            synthesizer.save(model)
            kept = model
        return synthesizer.write(out)
    except InputError as error:
        if not kept:
            kept = Path(tempfile.mkdtemp(prefix="dpsynth-"), "model.dpsynth")
            synthesizer.save(kept)
        raise InputError(f"{error} The model is kept: run dpsynth sample {kept}") from None
