"""What `--set` can change. What is left as `None` follows from the budget and the noisy size."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar, get_args

from dpsynth.errors import InputError


def within(low: float, high: float, default: float | None = None) -> Any:
    """A dataclass field for a number from `low` to `high`."""
    kind = "a whole number" if isinstance(low, int) else "a number"
    limits = {"ge": low, "le": high, "description": f"{kind} from {low:g} to {high:g}"}
    return dataclasses.field(default=default, metadata=limits)


@dataclass(frozen=True)
class Settings:
    """What every method takes. A subclass adds fields, each a `Literal` or `within` a range."""

    effort: float = within(0.001, 1.0, default=1.0)
    """A factor on the default amounts of training. The budget spent is the same."""

    def scaled(self, count: int, least: int = 1) -> int:
        """A default count of steps or of generated rows, scaled by `effort`."""
        return max(round(self.effort * count), least)


@dataclass(frozen=True)
class MarginalSettings(Settings):
    """The default method's settings."""

    rounds: int = within(1, 50, default=4)
    components: int | None = within(1, 8192)
    steps: int | None = within(1, 10_000)


@dataclass(frozen=True)
class PateSettings(Settings):
    """The settings of a network under PATE."""

    aggregator: Literal["gaussian", "laplace"] = "gaussian"
    rounds: int | None = within(1, 1000)
    queries: int | None = within(2, 8192)
    steps: int | None = within(1, 10_000)
    batch_size: int | None = within(2, 16_384)
    teachers: int | None = within(1, 100_000)
    inverse_scale: float | None = within(1e-6, 10.0)

    def __post_init__(self) -> None:
        if self.aggregator != "laplace" and (self.teachers or self.inverse_scale):
            raise InputError("teachers and inverse_scale are settings of aggregator=laplace.")


@dataclass(frozen=True)
class DpsgdSettings(Settings):
    """The settings of a network under DP-SGD."""

    steps: int | None = within(1, 100_000)
    batch_size: int | None = within(1, 65_536)
    learning_rate: float | None = within(1e-6, 1.0)


S = TypeVar("S", bound=Settings)


def read_settings(kind: type[S], given: Mapping[str, object], method: str) -> S:
    """A `kind` with the `given` values, which may be text. Errors call the method `method`."""
    fields = {field.name: field for field in dataclasses.fields(kind)}
    for name in given.keys() - fields.keys():
        raise InputError(f"{method} has no setting {name!r}. It has: {', '.join(fields)}.")
    return kind(**{name: _parse(fields[name], str(value)) for name, value in given.items()})


def _parse(field: dataclasses.Field[Any], text: str) -> Any:
    import pydantic  # slow to load, and most fits set nothing

    limited: Any = Annotated[field.type, pydantic.Field(**field.metadata)]
    try:
        return pydantic.TypeAdapter(limited).validate_python(text)
    except pydantic.ValidationError:
        wanted = field.metadata.get("description") or " or ".join(get_args(field.type))
        raise InputError(f"{field.name} must be {wanted}, not {text!r}.") from None
