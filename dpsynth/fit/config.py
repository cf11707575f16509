"""What a fit is to do, checked as far as it can be before any budget is spent."""

import datetime as dt
import logging
import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

from accounting import Ledger
from accounting.ledger import Request
from dpsynth.errors import NOT_CHARGED, InputError, explaining_memory
from dpsynth.io.paths import Files
from dpsynth.methods.base import Method
from dpsynth.private.session import Session, Source
from dpsynth.schema.fields import Field, require_column
from dpsynth.schema.table_schema import Schema
from dpsynth.schema.unit import Unit

HELD_BACK = 0.2
"""The share of the people whom a release or an audit holds back from the fit."""
LEAST_EPSILON = 1e-3
DELTA_RANGE = (1e-30, 1e-3)
# Not notes, which would be published, nor warnings, which a filter can make fatal.
_LOG = logging.getLogger("dpsynth")


def check_guarantee(epsilon: float, delta: float) -> None:
    """Refuse an ε or a δ outside the range that a fit takes."""
    if not isinstance(epsilon, Real) or not float(epsilon) >= LEAST_EPSILON:
        raise InputError(
            f"epsilon must be a number of at least {LEAST_EPSILON}, not {epsilon!r}. "
            "1 is a strong guarantee, and 10 a weak one."
        )
    low, high = DELTA_RANGE
    if not isinstance(delta, Real) or not low <= float(delta) <= high:
        raise InputError(
            f"delta must be from {low:g} to {high:g}, not {delta!r}. It is the chance that the "
            "guarantee fails, so keep it well below one over the number of people."
        )


@dataclass(frozen=True)
class FitConfig:
    """A table, what is public about it, and the user's choices. It gives no way to the rows."""

    source: Source
    schema: Schema
    unit: Unit
    method: Method
    epsilon: float
    delta: float
    target: str | None
    rows: int | None
    """How many rows to draw, if the user said."""
    ledger: Ledger
    dataset: str | None
    inputs: Files
    """The files that no output may replace."""
    today: dt.date
    """Read before the table is, so that it cannot show how long any work took."""

    def __post_init__(self) -> None:
        if self.target is not None:
            require_column(self.target, self.source.names, "--target names")
            if self.target == self.unit.column:
                raise InputError(
                    f"{self.target!r} identifies people, so is never learnt. Drop --target."
                )
        self.method.check(self.fields, self.schema.rules, self.unit)

    @cached_property
    def fields(self) -> list[Field]:
        """What is declared of each column, by the schema or by its role as the person or time."""
        fields = self.schema.fields_for(self.source.names, self.source.stored_types)
        return [self.unit.in_role(field, self.schema.missing) for field in fields]

    @property
    def request(self) -> Request:
        """What the ledger is asked to charge."""
        return Request(
            columns=self.source.names,
            epsilon=self.epsilon,
            delta=self.delta,
            unit=self.unit.name,
            method=self.method.name,
            dataset=self.dataset,
        )

    @explaining_memory(NOT_CHARGED)
    def open_session(
        self, *, hold_back: bool = False, audited: bool = False, most_epsilon: float = math.inf
    ) -> Session:
        """Charge the ledger, unless that would take the account's total past `most_epsilon`."""
        for note in self.schema.unkept(self.source.names, self.source.stored_types):
            _LOG.warning("%s", note)
        session = Session(
            self.source,
            self.fields,
            self.unit.column,
            self.ledger,
            self.request,
            held_back=HELD_BACK * hold_back,
            audited=audited,
            most_epsilon=most_epsilon,
        )
        if (charge := session.charge).opens_account:
            _LOG.warning(
                "Opened a new account, %r, with a cap of ε = %g.",
                charge.dataset,
                charge.cap_epsilon,
            )
        return session
