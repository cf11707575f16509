"""Arrow timestamps and times, taken apart into what a wall clock shows."""

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpsynth.tables.notation import SECONDS_PER_DAY, YEAR_1, YEAR_10_000

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_YEAR_2037 = 2_114_380_800


@dataclass(frozen=True, repr=False)
class Clock:
    local: pa.Array
    """Whole seconds with no zone. Null outside the years 1 to 9999, which Python cannot hold."""
    nanoseconds: NDArray[np.int64]
    offsets: NDArray[np.int64]
    """Seconds ahead of UTC."""

    @classmethod
    def of(cls, moments: pa.Array) -> "Clock":
        """From dates, times of day or timestamps."""
        kind = moments.type
        stored = moments.view(pa.int32() if kind.bit_width == 32 else pa.int64())
        ticks = stored.fill_null(0).to_numpy().astype(np.int64)
        if pa.types.is_date32(kind):
            seconds, nanoseconds = ticks * SECONDS_PER_DAY, np.zeros_like(ticks)
        else:
            tick = _NANOSECONDS[getattr(kind, "unit", "ms")]
            seconds, rest = np.divmod(ticks, 10**9 // tick)
            nanoseconds = rest * tick
        zone = getattr(kind, "tz", None)
        offsets = _offsets(seconds, zone) if zone else np.zeros_like(ticks)
        local = seconds + offsets
        absent = moments.is_null().to_numpy(zero_copy_only=False)
        absent = absent | (local < YEAR_1) | (local >= YEAR_10_000)
        return cls(pa.array(local, pa.timestamp("s"), mask=absent), nanoseconds, offsets)


def spell_each(numbers: NDArray[np.int64], spell: Callable[[int], str]) -> pa.Array:
    """Apply `spell` once to each distinct number."""
    distinct = pa.array(numbers).dictionary_encode()
    texts = pa.array([spell(number) for number in distinct.dictionary.to_pylist()], pa.string())
    return texts.take(distinct.indices)


def _offsets(seconds: NDArray[np.int64], zone: str) -> NDArray[np.int64]:
    seconds = seconds.clip(YEAR_1 + SECONDS_PER_DAY, YEAR_10_000 - SECONDS_PER_DAY - 1)
    kind = pa.timestamp("s", zone)
    local = pc.local_timestamp(pa.array(seconds, kind)).cast(pa.int64())
    offsets: NDArray[np.int64] = local.to_numpy() - seconds
    # Arrow's tables stop in 2037, after which it forgets summer time.
    rules = pa.lib.string_to_tzinfo(zone)
    for row in np.flatnonzero(seconds >= _YEAR_2037):
        offset = dt.datetime.fromtimestamp(int(seconds[row]), rules).utcoffset()
        offsets[row] = offset.total_seconds() if offset else 0
    return offsets
