"""Scales, and round values to mark on them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from audits.page.formats import number

_DAY = 86_400
# The longest span that each unit suits, in seconds, and the steps to try in that unit.
_TIME_UNITS = (
    (180, "s", (1, 5, 15, 30, 60)),
    (2 * _DAY, "m", (1, 5, 15, 30, 60, 180, 360, 720, 1440)),
    (75 * _DAY, "D", (1, 2, 7, 14, 28)),
    (900 * _DAY, "M", (1, 2, 3, 6, 12)),
    (math.inf, "Y", (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 5000, 10**6)),
)


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: list[tuple[float, str]]
    title: str = ""
    is_log: bool = False

    @classmethod
    def linear(
        cls,
        low: float,
        high: float,
        title: str = "",
        label: Callable[[float], str] | None = None,
        most_ticks: int = 5,
        least_step: float = 0,
    ) -> "Axis":
        high = high if high > low else low + max(1, abs(low))
        rough = max((high - low) / most_ticks, least_step, 1e-300)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * times for times in (1, 2, 5, 10) if power * times >= rough * 0.999)
        counts = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
        values = [count * step for count in counts]
        labels = [label(value) for value in values] if label else _distinct(values, step)
        return cls(low, high, list(zip(values, labels, strict=True)), title)

    @classmethod
    def logarithmic(
        cls, low: float, high: float, title: str = "", label: Callable[[float], str] = number
    ) -> "Axis":
        """Widened to whole powers of ten."""
        last = math.ceil(math.log10(high))
        first = min(math.floor(math.log10(low)), last - 1)
        values = [10.0**power for power in range(first, last + 1)]
        return cls(values[0], values[-1], [(v, label(v)) for v in values], title, is_log=True)

    @classmethod
    def time(cls, low: float, high: float, title: str = "", most_ticks: int = 3) -> "Axis":
        """Of seconds since 1970, shown as dates in UTC."""
        high = max(high, low + 1)
        unit, steps = next((u, s) for longest, u, s in _TIME_UNITS if high - low <= longest)
        kind = f"datetime64[{unit}]"
        ends = np.array([math.ceil(low) - 1, math.floor(high)], "datetime64[s]")
        before, last = ends.astype(kind).astype(np.int64).tolist()
        most = min(most_ticks, 2) if unit in "sm" else most_ticks  # their labels are long
        step = next((s for s in steps if last // s - before // s <= most), steps[-1])
        moments = (np.arange(before // step + 1, last // step + 1) * step).astype(kind)
        seconds = moments.astype("datetime64[s]").astype(np.int64).tolist()
        labels = [str(moment).replace("T", " ") for moment in moments]
        if unit in "sm":
            labels[1:] = [label.partition(" ")[2] for label in labels[1:]]
        return cls(low, high, list(zip(seconds, labels, strict=True)), title)

    def place(self, value: float) -> float:
        """From 0 to 1. What lies outside is drawn at the edge."""
        value = min(max(value, self.low), self.high)
        if self.is_log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


def _distinct(values: list[float], step: float) -> list[str]:
    """Short labels, with digits enough to tell neighbours apart."""
    largest = max(map(abs, values), default=0)
    units = ((1e9, "bn"), (1e6, "M"), (1e3, "k"))
    size, suffix = next((u for u in units if step >= u[0] / 2 and 1e4 <= largest < 1e12), (1, ""))
    labels = [f"{value / size:z.12g}{suffix if value else ''}" for value in values]
    return [label.replace("-", "−") for label in labels]
