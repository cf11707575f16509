"""What all tests of a mechanism share: the table that goes in, the output, and the bound."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from audits.arrays import Floats, Ints
from audits.errors import AuditError

FitAndSample = Callable[..., pd.DataFrame]
"""Takes a frame, fits afresh and returns synthetic rows. If it has parameters of these names, it
is also given `schema`, the public domain as a Table Schema dict, and `rows`, how many to draw."""


@dataclass(frozen=True)
class Bound:
    """One test's lower bound on ε."""

    name: str
    kind: Literal["canaries", "shadows"]
    runs: int
    epsilon: float
    """The true ε is at least this. All of an audit's bounds hold together at its confidence."""
    reach: float
    """The bound that this test would have given, had every guess been right."""
    evidence: str


@dataclass(frozen=True)
class Column:
    """A column of a made-up table."""

    name: str
    values: Any
    labels: Sequence[str] | None = None
    """Declared to the mechanism. Without them, only the column's type is."""

    @classmethod
    def coded(cls, name: str, codes: Ints, size: int) -> "Column":
        """A column of `size` declared labels, from their numbers."""
        return cls(name, np.array(_labels(size))[codes], _labels(size))

    @property
    def field(self) -> dict[str, Any]:
        """Its declaration in a Table Schema."""
        listed = {"enum": list(self.labels)} if self.labels else {}
        kind = "number" if self.values.dtype.kind == "f" else "string"
        return {"name": self.name, "type": kind, "constraints": {"required": True, **listed}}


def _labels(size: int) -> list[str]:
    return [f"v{code}" for code in range(size)]


class Subject:
    """The mechanism under audit."""

    def __init__(self, fit_and_sample: FitAndSample) -> None:
        self._call = fit_and_sample
        try:
            self._takes = set(inspect.signature(fit_and_sample).parameters)
        except ValueError:  # compiled functions may have no signature
            self._takes = set()

    def run(
        self, columns: Sequence[Column], rows: int, random: np.random.Generator
    ) -> pd.DataFrame:
        """Fit it on these columns, shuffled, and return its output of about `rows` rows."""
        order = random.permutation(len(columns[0].values))
        frame = pd.DataFrame({column.name: column.values[order] for column in columns})
        offered = {"schema": {"fields": [column.field for column in columns]}, "rows": rows}
        try:
            output = self._call(
                frame, **{name: offered[name] for name in offered.keys() & self._takes}
            )
        except Exception as error:
            remedy = (
                "Mend that first."
                if all(column.labels for column in columns)
                else "If it needs every label and bound declared, pass undeclared=False."
            )
            raise AuditError(
                f"The mechanism failed on a made-up table of {len(order):,} rows. {remedy} "
                f"{type(error).__name__}: {error}"
            ) from error
        if not isinstance(output, pd.DataFrame):
            raise AuditError(
                f"The mechanism returned {type(output).__name__}. "
                "Have it return its synthetic rows as a pandas data frame."
            )
        for column in columns:
            if list(output.columns).count(column.name) != 1:
                raise AuditError(
                    f"The mechanism's output lacks the column {column.name!r}, or repeats it. "
                    "Have it return the columns that it was given."
                )
        return output


def codes_in(cells: "pd.Series[Any]", known: Sequence[str]) -> Ints:
    """Each cell's place among the `known` labels, or -1."""
    codes, distinct = pd.factorize(cells)
    return np.append(pd.Index(known).get_indexer(distinct.astype(str)), -1)[codes]


def shares(output: pd.DataFrame, names: Sequence[str], size: int) -> Floats:
    """The share of the rows in each combination of these columns' declared labels."""
    codes = np.array([codes_in(output[name], _labels(size)) for name in names])
    shape = (size,) * len(names)
    cells = np.ravel_multi_index(tuple(codes[:, (codes >= 0).all(axis=0)]), shape)
    return np.bincount(cells, minlength=size ** len(names)).reshape(shape) / max(len(output), 1)
