"""pandas, Polars and Arrow frames. A dtype chooses only how fast a column is read, never how."""

import re
import sys
import warnings
from contextlib import suppress
from typing import Any

import pyarrow as pa

from dpsynth.errors import InputError
from dpsynth.io.reading import columns
from dpsynth.io.reading.raw import RawTable, checked_names

_STORED_INDEX = re.compile(r"__index_level_\d+__")


def read_frame(frame: Any) -> RawTable:
    with warnings.catch_warnings(action="ignore"):
        if isinstance(frame, pa.Table | pa.RecordBatch):
            kept = data_positions(frame.schema)
            names = checked_names(frame.schema.names[at] for at in kept)
            return RawTable.of(
                names, (columns.from_arrow(frame.column(at)) for at in kept), "arrow"
            )
        if _is_frame_of("pandas", frame):
            names = checked_names(frame.columns)
            return RawTable.of(names, (_from_pandas(each) for _, each in frame.items()), "pandas")
        if _is_frame_of("polars", frame):
            names = checked_names(frame.columns)
            return RawTable.of(names, map(_from_polars, frame.iter_columns()), "polars")
    raise InputError(
        f"Cannot read a table from an object of type {type(frame).__name__}. Give the path of a "
        "file, a pandas or Polars DataFrame, or an Arrow Table."
    )


def data_positions(schema: pa.Schema) -> list[int]:
    """Every column but the unnamed index that pandas stores beside the data."""
    return [at for at, name in enumerate(schema.names) if not _STORED_INDEX.fullmatch(name)]


def _is_frame_of(library: str, frame: object) -> bool:
    """Whoever holds a library's frame has imported the library already."""
    module = sys.modules.get(library)
    return module is not None and isinstance(frame, module.DataFrame)


def _from_pandas(series: Any) -> pa.DictionaryArray:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = series.cat.codes.to_numpy()
        return columns.take(_from_pandas(dtype.categories), pa.array(codes, mask=codes < 0))
    if dtype.kind in "biufM" or isinstance(dtype, pd.StringDtype | pd.ArrowDtype):
        with suppress(pa.ArrowException, TypeError, ValueError):  # Arrow lacks some dtypes
            return columns.from_arrow(pa.array(series.array))
    return columns.from_objects(series.to_numpy(dtype=object).tolist())


def _from_polars(series: Any) -> pa.DictionaryArray:
    if not series.dtype.is_object():
        with suppress(pa.ArrowException):  # Arrow lacks 128-bit integers
            return columns.from_arrow(series.to_arrow())
    return columns.from_objects(series.to_list())
