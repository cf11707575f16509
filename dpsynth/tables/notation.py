"""How a column's values are typed and spelled."""

import datetime
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from dpsynth.arrays import Floats

ValueType = Literal["string", "boolean", "integer", "number", "date", "datetime", "time"]
NUMBER_TYPES = ("integer", "number")
TIME_TYPES = ("date", "datetime", "time")
SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class Notation:
    """What is needed to read a column's cells, and to write new ones that look the same.

    Dates and times are read as seconds since 1970, in UTC when they carry an offset.
    """

    type: ValueType = "string"
    decimal_mark: str = "."
    """Settles `1,234` and `1.234`. Every other number speaks for itself."""
    places: int | None = None
    pattern: str | None = None
    """A strftime pattern. Its order of day and month settles `01/02/2024`."""
    zone: str | None = None
    truth: tuple[str, str] = ("false", "true")
    held_as_text: bool = False
    """The source could have typed these values, and kept them as text."""
    stored: str | None = None
    """The name of the Arrow type in which a Parquet file stored them."""

    @property
    def day_first(self) -> bool:
        return (self.pattern or "").startswith(("%d", "%-d"))

    def read(self, text: str) -> float | None:
        """The number for a value that the user wrote in a schema or a condition, if it has one."""
        if self.type == "boolean":
            false, true = (spelling.lower() for spelling in self.truth)
            return {"false": 0.0, "true": 1.0, false: 0.0, true: 1.0}.get(text.lower())
        with suppress(ValueError, OverflowError, re.error):
            number = self._seconds(text) if self.type in TIME_TYPES else float(text)
            return number if math.isfinite(number) else None
        return None

    def _seconds(self, text: str) -> float:
        try:
            moment = datetime.datetime.fromisoformat("1970-01-01T" * (self.type == "time") + text)
        except ValueError:
            moment = datetime.datetime.strptime(text, re.sub("%[-:3]", "%", self.pattern or ""))
        seconds = moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()
        return seconds % SECONDS_PER_DAY if self.type == "time" else seconds

    def arrow_field(self, name: str) -> pa.Field:
        """The column's Arrow type, with its spelling as the metadata that the writers read."""
        arrow_type = {
            "string": pa.string(),
            "boolean": pa.bool_(),
            "integer": pa.int64(),
            "number": pa.float64(),
            "date": pa.date32(),
            "datetime": pa.timestamp("us", self.zone),
            "time": pa.time64("us"),
        }[self.type]
        spelling: dict[str, object] = {"places": self.places, "format": self.pattern}
        if self.type == "boolean":
            spelling["false"], spelling["true"] = self.truth
        metadata = {key: str(value) for key, value in spelling.items() if value is not None}
        return pa.field(name, arrow_type, metadata=metadata)

    def array(self, values: Floats) -> pa.Array:
        """Numbers, NaN for missing, as an Arrow array of this type."""
        missing = np.isnan(values)
        arrow_type = self.arrow_field("").type
        if self.type == "number":
            return pa.array(values, mask=missing)
        scale = {"date": 1 / SECONDS_PER_DAY, "datetime": 1e6, "time": 1e6}.get(self.type, 1)
        whole = np.rint(np.where(missing, 0, values) * scale).clip(-(2.0**62), 2.0**62)
        integers = whole.astype(np.int32 if self.type == "date" else np.int64)
        return pa.array(integers, mask=missing).cast(arrow_type)
