"""The rows before a charge, which answer nothing, and the session that one charge opens."""

import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress

from accounting import Cost, Ledger
from accounting.ledger import Request
from dpsynth.io.parts import Parts
from dpsynth.private import noise
from dpsynth.private.mechanisms import Accountant
from dpsynth.private.rows import View, gather, with_coin_in
from dpsynth.private.table import PrivateTable
from dpsynth.schema.fields import Field

# With this much budget every noise rounds to zero, so ε=inf needs no code path of its own.
_UNLIMITED_MU_SQUARED = 1e12


class Source:
    """A table that has been read and checked. Only what is public about it can be seen."""

    def __init__(self, parts: Parts) -> None:
        self.names, self.stored_types, self.library = parts.names, parts.stored_types, parts.library
        self._parts = parts


class Session:
    """One charge to the ledger, and the only private tables that can spend it.

    Each person is held back with chance `held_back`, by a secret coin of their own. No one is both
    a member and held back, so each of the two tables may spend the whole charge.
    """

    def __init__(
        self,
        source: Source,
        fields: Sequence[Field],
        person: str | None,
        ledger: Ledger,
        request: Request,
        *,
        held_back: float = 0.0,
        audited: bool = False,
        most_epsilon: float = math.inf,
    ) -> None:
        # The people are divided before the charge, since a long table needs room on disk for it.
        self._sides = [everyone := gather(source._parts, View(fields, person))]
        if held_back:
            holdout = View(fields, person), noise.secret_key()
            spans = (held_back, 1), (0, held_back)
            self._sides = [with_coin_in(everyone, *holdout, *span) for span in spans]
        source._parts = everyone  # so that a long table is not kept twice
        self.charge = ledger.charge(most_epsilon=most_epsilon, **request)
        self.held_back_share, self._audited = held_back, audited
        if audited:
            ledger.note(self.charge.dataset, "audit")
        budget = Cost(min(self.charge.mu_squared, _UNLIMITED_MU_SQUARED), self.charge.slack)
        self._tables = [
            PrivateTable(side, View(fields, person), Accountant(budget)) for side in self._sides
        ]
        self.members = self._tables[0]
        """The people whom a model may learn from."""

    @property
    def held_back(self) -> PrivateTable:
        """The rest, if the session holds any back."""
        return self._tables[1]

    def audit(self, judge: Callable[[Parts, Parts], None]) -> None:
        """Show `judge` both tables without noise, which is outside the guarantee.

        The ledger has noted it. How it goes depends on the rows, so no result, warning or error
        comes back: all that `judge` finds must go into its confidential report.
        """
        if not self._audited:
            raise PermissionError("The ledger has noted no audit of this session.")
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            judge(*self._sides)
