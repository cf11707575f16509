"""What a fit cost, and what that means. It holds public facts and noisy ones only."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from dpsynth.encoding.histograms import ColumnOrigin

_EPSILONS = ("epsilon", "moments_epsilon", "spent_epsilon", "cap_epsilon")


@dataclass(frozen=True)
class Stage:
    """One step of a fit, and what it spent."""

    name: str
    share: float
    """Of the fit's budget, in μ²."""


@dataclass(frozen=True)
class Receipt:
    """What a fit did and what it cost. docs/usage.md explains each field."""

    method: str
    epsilon: float
    delta: float
    moments_epsilon: float
    """The same queries by the moments accountant: an independent bound, and as a rule looser."""
    odds: str
    dataset: str
    spent_epsilon: float
    """The dataset's running total, this fit included."""
    cap_epsilon: float
    unit: str
    max_rows_per_person: int
    estimated_rows: int
    stages: tuple[Stage, ...]
    columns: tuple[ColumnOrigin, ...]
    notes: tuple[str, ...]
    unidentified_share: float | None = None
    """Of the rows, those with no identifier. Model files before version 3 lack both shares."""
    dropped_share: float | None = None
    """Of the rows, those past `max_rows_per_person`."""

    @property
    def person(self) -> str:
        """The column that identifies a person. It is empty if each row is one."""
        return self.unit.partition(":")[2]

    @property
    def all_notes(self) -> list[str]:
        """The fit's notes, and then each column's."""
        by_column = [f"{column.name}: {note}" for column in self.columns for note in column.notes]
        return [*self.notes, *by_column]

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON, in which an infinite ε is the string "inf"."""
        infinite = {name: "inf" for name in _EPSILONS if math.isinf(getattr(self, name))}
        return asdict(self) | infinite

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Receipt":
        """The inverse of `to_dict`."""
        nested: dict[str, Any] = {
            "stages": tuple(Stage(**stage) for stage in stored["stages"]),
            "columns": tuple(ColumnOrigin(**_frozen(column)) for column in stored["columns"]),
        }
        nested |= {name: float(stored[name]) for name in _EPSILONS}
        return cls(**_frozen(stored) | nested)


def _frozen(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()
    }
