"""`dpsynth schema`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from dpsynth.cli.console import print_json


def schema(data: Annotated[Path, Argument(help="A table, of which the header is used.")]) -> None:
    """Print a schema template. Fill it in from a codebook, never from the private rows."""
    from dpsynth.tables.reading import read_header
    from dpsynth.tables.schema import template

    print_json(template(read_header(data)))
