"""Hand a table back in the library that it came from."""

from typing import Any

import pyarrow as pa

from dpsynth.io.reading import Library


def to_frame(table: pa.Table, library: Library) -> Any:
    """Labels come back as plain text, however the table stores them."""
    # pandas holds text with 64-bit offsets, and would otherwise copy all of it to get them.
    table = with_plain_labels(table, pa.large_string() if library == "pandas" else pa.string())
    match library:
        case "arrow":
            return table
        case "polars":
            import polars as pl

            return pl.from_arrow(table)
        case "pandas":
            import pandas as pd

            return pd.DataFrame(
                {name: _series(table[name]) for name in table.column_names}, copy=False
            )


def with_plain_labels(table: pa.Table, text: pa.DataType) -> pa.Table:
    labels = pa.dictionary(pa.int32(), text)
    columns = [
        column.cast(labels).cast(text) if pa.types.is_dictionary(column.type) else column
        for column in table.columns
    ]
    return pa.table(columns, names=table.column_names)


def _series(column: pa.ChunkedArray) -> Any:
    import pandas as pd

    kind = column.type
    if column.null_count and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        nullable = pd.array(pa.array([], kind).to_numpy(zero_copy_only=False)).dtype
        return column.to_pandas(types_mapper={kind: nullable}.get)
    return column.to_pandas(date_as_object=False)
