"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dpsynth.errors import InputError
from dpsynth.registry import METHODS

DEFAULT_DELTA = 1e-6
"""As in `accounting`, which `--help` must not wait for."""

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
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", help="A text file's encoding, such as cp1252, if it is not Unicode."),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler, whose workers share the work.")
]
Schema = Annotated[Path | None, Option(help="Table Schema JSON: what is public about the columns.")]
Rows = Annotated[
    int | None, Option(help="How many rows to write. By default, about as many as went in.")
]
Method = Annotated[str, Option(help=f"One of: auto, {', '.join(METHODS)}.")]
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


def pairs(
    texts: list[str] | None, option: str, form: str = "KEY=VALUE", advice: str = ""
) -> list[tuple[str, str]]:
    """Split each at its first equals sign. `form` is as the option's help shows it."""
    parts = [text.partition("=") for text in texts or ()]
    for name, equals, _ in parts:
        if not equals:
            raise InputError(f"{option} takes {form}, not {name!r}. {advice}".strip())
    return [(name.strip(), value.strip()) for name, _, value in parts]
