"""A Parquet or SQL column's stored type, which is public, and which its synthetic column keeps."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpsynth.schema.notation import ValueType

_VALUE_TYPES: dict[str, ValueType] = {
    "bool": "boolean",
    "u?int": "integer",
    "(half)?float|double|decimal": "number",
    "date": "date",
    "timestamp": "datetime",
    "time": "time",
    "duration": "duration",
}


def value_type_of(stored: pa.DataType) -> ValueType | None:
    """`None` for text, which may yet spell numbers or dates."""
    matches = (name for start, name in _VALUE_TYPES.items() if re.match(start, str(stored)))
    return next(matches, None)


def public_type(kind: pa.DataType) -> pa.DataType:
    """A Parquet column's type, without the parts that writers work out from the cells.

    Those are a decimal's precision and scale, the width of a dictionary's indices, and whatever a
    list or a struct holds.
    """
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if pa.types.is_decimal(kind):
        return pa.float64()
    return kind if value_type_of(kind) else pa.string()


def restore(values: pa.Array, stored: str) -> pa.Array:
    """Cast to the type named `stored`, clamping what it cannot hold."""
    if decimal := re.fullmatch(r"decimal\d+\((\d+), (\d+)\)", stored):
        precision, scale = map(int, decimal.groups())
        most = min(
            10.0 ** (precision - scale) - 10.0**-scale, 0.999999 * 10.0 ** (precision - scale)
        )
        wanted = (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)
        rounded = _clamp(values, -most, most).cast(wanted, safe=False).cast(pa.string())
        # Through the float's shortest text, or 0.1 would be 0.100000000000000006.
        return rounded.cast(pa.float64()).cast(pa.string()).cast(wanted, safe=False)
    if stamp := re.fullmatch(r"timestamp\[(\w+)(?:, tz=(.+))?\]", stored):
        if stamp[1] == "ns":
            most = (2**63 - 1) // 1000
            values = _clamp(values.cast(pa.int64()), -most, most).cast(values.type)
        return values.cast(pa.timestamp(*stamp.groups()), safe=False)
    if re.fullmatch(r"u?int\d+", stored):
        limits = np.iinfo(stored)
        values = _clamp(values, limits.min, min(limits.max, 2**63 - 1))
    return values.cast(pa.type_for_alias(stored), safe=False)


def _clamp(values: pa.Array, low: float, high: float) -> pa.Array:
    raised = pc.max_element_wise(values, low, skip_nulls=False)
    return pc.min_element_wise(raised, high, skip_nulls=False)
