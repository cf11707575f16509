"""`dpsynth schema`."""

from typing import Annotated

from typer import Argument

from dpsynth.cli.console import print_json
from dpsynth.cli.options import Encoding, Table


def schema(
    data: Annotated[str, Argument(help="A table, of which the header is used.")],
    table: Table = None,
    encoding: Encoding = None,
) -> None:
    """Print a schema template. Fill it in from a codebook, never from the private rows."""
    from dpsynth.io.reading.opening import column_names
    from dpsynth.schema.table_schema import template

    print_json(template(column_names(data, table, encoding)))
