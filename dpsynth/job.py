"""Everything that a fit needs, checked as far as it can be before any budget is spent."""

import logging
import math
from dataclasses import dataclass, replace
from typing import Any

from accounting import Charge, Ledger
from accounting.ledger import Request
from dpsynth.errors import InputError
from dpsynth.overlap import Files
from dpsynth.private.dividing import gather, hold_back
from dpsynth.recipe import Recipe
from dpsynth.tables.declarations import require_column
from dpsynth.tables.fields import Field
from dpsynth.tables.parts import Parts
from dpsynth.tables.rules import in_order
from dpsynth.tables.schema import Schema
from dpsynth.unit import Unit

HELD_BACK = 0.2


@dataclass(frozen=True)
class Job:
    raw: Parts
    schema: Schema
    recipe: Recipe
    unit: Unit
    target: str | None
    rows: int | None
    ledger: Ledger
    dataset: str | None
    inputs: Files
    held_back: float = 0.0
    """The share of the people who are not in `raw`."""
    audited: bool = False
    """Whether an audit will look at the real rows without noise, which the ledger notes."""

    def __post_init__(self) -> None:
        if self.target is not None:
            require_column(self.target, self.raw.names, "--target names")
            if self.target == self.unit.column:
                raise InputError(
                    f"{self.target!r} identifies people, so is never learnt. Drop --target."
                )
        self.recipe.check_width(len(self.fields))
        if self.unit.time is not None:
            self._check_time(next(field for field in self.fields if field.name == self.unit.time))

    def _check_time(self, field: Field) -> None:
        if field.type in ("string", "boolean") or field.unique:
            raise InputError(
                f"The time {field.name!r} must hold numbers, dates or times, and not be unique. "
                "Change its declaration, or choose another column."
            )
        if any(rule.columns[1] == field.name for rule in in_order(self.schema.rules)):
            raise InputError(
                f"A rule makes the time {field.name!r} follow another column. Give that one as "
                "--time, or drop the rule."
            )

    @property
    def fields(self) -> list[Field]:
        roles: dict[str | None, dict[str, Any]] = {
            self.unit.column: {"unique": True, "required": True},
            self.unit.time: {"required": True},
        }
        return [
            replace(field, **roles.get(field.name, {}))
            for field in self.schema.fields_for(self.raw.names, self.raw.stored_types)
        ]

    def holding_back(self, audited: bool) -> tuple["Job", Parts]:
        """The same job on most of the people, and the rows of the rest."""
        members, others = hold_back(self.raw, self.fields, self.unit.column, HELD_BACK)
        return replace(self, raw=members, held_back=HELD_BACK, audited=audited), others

    def quote(self) -> Charge:
        return self.ledger.quote(**self._request)

    def gathered(self) -> "Job":
        """Done before the charge, since a long table needs room on disk for it."""
        return replace(self, raw=gather(self.raw, self.fields, self.unit.column))

    def charge(self, most_epsilon: float = math.inf) -> Charge:
        for note in self.schema.unkept(self.raw.names, self.raw.stored_types):
            logging.getLogger("dpsynth").warning("%s", note)
        charge = self.ledger.charge(most_epsilon=most_epsilon, **self._request)
        if charge.opens_account:
            # Not a note, which would be published, nor a warning, which a filter can make fatal.
            logging.getLogger("dpsynth").warning(
                "Opened a new account, %r, with a cap of ε = %g.",
                charge.dataset,
                charge.cap_epsilon,
            )
        if self.audited:
            self.ledger.note(charge.dataset, "audit")
        return charge

    @property
    def _request(self) -> Request:
        return Request(
            columns=self.raw.names,
            epsilon=self.recipe.epsilon,
            delta=self.recipe.delta,
            unit=self.unit.name,
            method=self.recipe.method,
            dataset=self.dataset,
        )
