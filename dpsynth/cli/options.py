"""Options that several commands share."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dpsynth.errors import InputError
from dpsynth.methods import METHODS

Epsilon = Annotated[float, Option(help="The privacy budget. 1 is strong; 10 is weak.")]
Delta = Annotated[float, Option(help="The chance that the guarantee fails.")]
Out = Annotated[
    Path, Option(help="The file to write: .csv, .tsv, either with .gz, .parquet, .xlsx or .jsonl.")
]
LedgerLocation = Annotated[
    str | None,
    Option(
        "--ledger",
        help="A file or database URL. By default $DPSYNTH_LEDGER, or your data directory.",
    ),
]
Data = Annotated[
    str, Argument(help="The private table: a file, a folder of Parquet files, or a database's URL.")
]
Table = Annotated[str | None, Option(help="The table to read, from a database.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler, whose workers share the work.")
]
Schema = Annotated[Path | None, Option(help="Table Schema JSON: what is public about the columns.")]
Rows = Annotated[
    int | None, Option(help="How many rows to write. By default, about as many as went in.")
]
Method = Annotated[str, Option(help=f"One of: {', '.join(METHODS)}.")]
Privacy = Annotated[str | None, Option(help="A network's trainer: pate or dpsgd.")]
WarmStart = Annotated[
    float | None, Option(help="The share of a network's budget for marginals; 0 for none.")
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting of the method.")
]
Device = Annotated[
    str, Option(help="Where a network trains: cpu, cuda, or auto for a GPU if there is one.")
]
Person = Annotated[
    str | None, Option(help="The column that identifies a person, or none for each row.")
]
MaxRows = Annotated[
    int | None, Option(help="How many of a person's rows count. By default, chosen privately.")
]
Time = Annotated[
    str | None, Option(help="The column that puts each person's rows in order, as a history.")
]
Target = Annotated[str | None, Option(help="A column that analysts will predict.")]
Dataset = Annotated[
    str | None, Option(help="The account to charge. By default the column names choose it.")
]
Audit = Annotated[
    Path | None, Option(help="Hold people back, and write a confidential audit: .html or .json.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object to standard output.")]


def pairs(texts: list[str] | None, option: str) -> list[tuple[str, str]]:
    """Split each `NAME=VALUE` at its first equals sign."""
    parts = [text.partition("=") for text in texts or ()]
    for name, equals, _ in parts:
        if not equals:
            raise InputError(f"{option} takes NAME=VALUE, not {name!r}.")
    return [(name.strip(), value.strip()) for name, _, value in parts]


def file_of(data: str) -> Path:
    """Where the private table lies, if it is on disk at all."""
    return Path(data.removeprefix("sqlite:///"))


def inputs_of_fit(data: str, schema: Path | None, ledger: str | Path) -> dict[str, Path | None]:
    return {"the private table": file_of(data), "the schema": schema, "the ledger": Path(ledger)}


def refuse_overlap(reads: dict[str, Path | None], writes: dict[str, Path | None]) -> None:
    """Refuse to write over an input, or two outputs to one file."""
    taken = {role: path for role, path in reads.items() if path}
    for role, path in writes.items():
        if path is None:
            continue
        for other, known in taken.items():
            if _same_file(path, known):
                raise InputError(f"{role} would overwrite {other}, {path}. Choose another file.")
            if Path(os.path.realpath(known)) in Path(os.path.realpath(path)).parents:
                raise InputError(
                    f"{role} would join the files of {other}, {known}. Choose another folder."
                )
        taken[role] = path


def _same_file(first: Path, second: Path) -> bool:
    with suppress(OSError):  # one is still to be written, or will be refused when it is opened
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)
