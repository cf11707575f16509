"""What `--set` can change. What is left as `None` follows from the budget and the noisy size."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from dpsynth.errors import InputError

S = TypeVar("S")


def _within(low: float, high: float, default: float | None = None) -> Any:
    return dataclasses.field(default=default, metadata={"range": (low, high)})


def _one_of(*choices: str) -> Any:
    return dataclasses.field(default=choices[0], metadata={"choices": choices})


@dataclass(frozen=True)
class NoSettings:
    """Of a method that has none."""


@dataclass(frozen=True)
class PateSettings:
    aggregator: str = _one_of("gaussian", "laplace")
    rounds: int | None = _within(1, 1000)
    queries: int | None = _within(2, 8192)
    steps: int | None = _within(1, 10_000)
    batch_size: int | None = _within(2, 16_384)
    teachers: int | None = _within(1, 100_000)
    inverse_scale: float | None = _within(1e-6, 10.0)

    def __post_init__(self) -> None:
        if self.aggregator != "laplace" and (self.teachers or self.inverse_scale):
            raise InputError("teachers and inverse_scale are settings of aggregator=laplace.")


@dataclass(frozen=True)
class DpsgdSettings:
    steps: int | None = _within(1, 100_000)
    batch_size: int | None = _within(1, 65_536)
    learning_rate: float | None = _within(1e-6, 1.0)


@dataclass(frozen=True)
class MarginalSettings:
    rounds: int = _within(1, 50, default=4)
    components: int | None = _within(1, 8192)
    steps: int | None = _within(1, 10_000)


def read_settings(
    kind: type[S],
    given: Mapping[str, object],
    method: str,
    choices: Mapping[str, Sequence[str]] | None = None,
) -> S:
    """`choices` are the model's own settings, which are checked here but left to it."""
    own = {field.name: field.metadata for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    limits = own | {name: {"choices": values} for name, values in (choices or {}).items()}
    for name in given.keys() - limits.keys():
        raise InputError(
            f"{method} has no setting {name!r}. It has: {', '.join(limits) or 'none'}."
        )
    values = {name: _read(name, str(value), limits[name]) for name, value in given.items()}
    return kind(**{name: value for name, value in values.items() if name in own})


def _read(name: str, text: str, limits: Mapping[str, Any]) -> object:
    if "choices" in limits:
        if text not in limits["choices"]:
            raise InputError(f"{name} must be {' or '.join(limits['choices'])}, not {text!r}.")
        return text
    low, high = limits["range"]
    try:
        if low <= (value := type(low)(text)) <= high:
            return value
    except ValueError:
        pass
    wanted = "a whole number" if isinstance(low, int) else "a number"
    raise InputError(f"{name} must be {wanted} from {low:g} to {high:g}, not {text!r}.")
