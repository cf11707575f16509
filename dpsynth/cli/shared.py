"""What the commands share: exit codes, options, and writing to the terminal."""

import functools
import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text
from typer import Argument, Option

from dpsynth.errors import InputError
from dpsynth.progress import Progress
from dpsynth.registry import METHODS

Command = Callable[..., None]
BAD_INPUT, OVER_BUDGET, REJECTED = 2, 3, 4
"""The exit codes. The last is for a no from the gate, a verification or an audit."""
DEFAULT_DELTA = 1e-6
"""As in `accounting`, which `--help` must not wait for."""

Data = Annotated[
    str, Argument(help="The private table: a file, a folder of Parquet files, or a database's URL.")
]
Epsilon = Annotated[float, Option(help="The privacy budget. 1 is strong; 10 is weak.")]
LedgerLocation = Annotated[
    str | None,
    Option(
        "--ledger",
        help="A file or database URL. By default $DPSYNTH_LEDGER, or your data directory.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object to standard output.")]


@dataclass
class _Options:
    """The options of a fit. Each has the name of the Python keyword that it is passed on as."""

    delta: Annotated[float, Option(help="The chance that the guarantee fails.")] = DEFAULT_DELTA
    schema: Annotated[
        Path | None, Option(help="Table Schema JSON: what is public about the columns.")
    ] = None
    rows: Annotated[
        int | None, Option(help="How many rows to write. By default, about as many as went in.")
    ] = None
    method: Annotated[str, Option(help=f"One of: auto, {', '.join(METHODS)}.")] = "auto"
    privacy: Annotated[str | None, Option(help="A network's trainer: pate or dpsgd.")] = None
    warm_start: Annotated[
        float | None, Option(help="The share of a network's budget for marginals; 0 for none.")
    ] = None
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting of the method.")
    ] = None
    device: Annotated[
        str, Option(help="Where a network trains: cpu, cuda, or auto for a GPU if there is one.")
    ] = "cpu"
    person: Annotated[
        str | None, Option(help="The column that identifies a person, or none for each row.")
    ] = None
    max_rows_per_person: Annotated[
        int | None, Option(help="How many of a person's rows count. By default, chosen privately.")
    ] = None
    time: Annotated[
        str | None, Option(help="The column that puts each person's rows in order, as a history.")
    ] = None
    target: Annotated[str | None, Option(help="A column that analysts will predict.")] = None
    dataset: Annotated[
        str | None, Option(help="The account to charge. By default the column names choose it.")
    ] = None
    audit: Annotated[
        Path | None,
        Option(help="Hold people back, and write a confidential audit: .html or .json."),
    ] = None
    table: Annotated[str | None, Option(help="The table to read, from a database.")] = None
    encoding: Annotated[
        str | None,
        Option(
            metavar="NAME", help="A text file's encoding, such as cp1252, if it is not Unicode."
        ),
    ] = None
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="A Dask scheduler, whose workers share the work."),
    ] = None
    ledger: LedgerLocation = None


FIT_OPTIONS = inspect.signature(_Options).parameters


def with_options(*names: str) -> Callable[[Command], Command]:
    """Give a command those of `FIT_OPTIONS`, which reach it in its `**options`.

    Typer reads them from the signature, where they go before the keyword-only parameters.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**options: Any) -> None:
            if "settings" in options:
                options["settings"] = dict(pairs(options["settings"], "--set"))
            command(**options)

        own = list(inspect.signature(command).parameters.values())[:-1]
        parameters = sorted([*own, *(FIT_OPTIONS[name] for name in names)], key=lambda p: p.kind)
        vars(run)["__signature__"] = inspect.Signature(parameters)
        return run

    return decorate


def pairs(
    texts: list[str] | None, option: str, form: str = "KEY=VALUE", advice: str = ""
) -> list[tuple[str, str]]:
    """Split each at its first equals sign. `form` is as the option's help shows it."""
    parts = [text.partition("=") for text in texts or ()]
    for name, equals, _ in parts:
        if not equals:
            raise InputError(f"{option} takes {form}, not {name!r}. {advice}".strip())
    return [(name.strip(), value.strip()) for name, _, value in parts]


def _plain(text: str) -> Text:
    """Users' text is shown as it is, never read as markup or control codes."""
    return Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text))


def say(text: str = "", style: str | None = None, stderr: bool = True) -> None:
    """Print one line, by default to standard error."""
    Console(stderr=stderr).print(_plain(text), style=style, soft_wrap=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[Any]], stderr: bool = True) -> None:
    """Print a table, by default to standard error. A float has four digits, and None is blank."""
    table = Table(box=box.SIMPLE_HEAD)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*(_plain(f"{c:.4g}" if isinstance(c, float) else c or "") for c in row))
    Console(stderr=stderr).print(table)


def print_json(document: dict[str, Any]) -> None:
    """Print strict JSON to standard output."""
    print(json.dumps(document, indent=2, allow_nan=False))


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """One bar a stage, with no clock: elapsed time would betray the row count."""
    display = bars.Progress(
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        console=Console(stderr=True),
    )
    tasks: dict[str, bars.TaskID] = {}

    def report(stage: str, done: int, total: int) -> None:
        if stage not in tasks:
            display.start()
            tasks[stage] = display.add_task(stage)
        display.update(tasks[stage], completed=done, total=total)

    try:
        yield report
    finally:
        if tasks:
            display.stop()
