"""Gathers and divides a table by person. One more person only adds rows to one of the results."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from dpsynth.arrays import Ints
from dpsynth.private import noise
from dpsynth.private.columns import Columns
from dpsynth.private.keys import slices_of
from dpsynth.private.people import People
from dpsynth.tables.fields import Field
from dpsynth.tables.parts import Part, Parts
from dpsynth.tables.reading.raw import RawTable, taken


def gather(parts: Parts, fields: Sequence[Field], person: str | None) -> Parts:
    """Put all of a person's rows in one part, without which nothing could cap them."""
    if person is None or parts.gathered_by == person:
        return parts
    gathered = parts.regroup(partial(_home, fields, person))
    gathered.gathered_by = person
    return gathered


def _home(fields: Sequence[Field], person: str, part: Part, homes: int) -> Ints:
    cells = Columns(part.raw, fields)[person]
    # A row without an identifier is a person of its own, so can stay where it is.
    return np.where(cells.missing, part.number, slices_of(cells.texts, homes))[cells.index]


def hold_back(
    parts: Parts, fields: Sequence[Field], person: str | None, share: float
) -> tuple[Parts, Parts]:
    """The members and the held-back people, each chosen by a secret coin of their own."""
    parts, secret = gather(parts, fields, person), noise.secret_key()
    members, held = (
        _chosen(parts, fields, person, secret, span) for span in ((share, 1), (0, share))
    )
    return members, held


def thinned(parts: Parts, fields: Sequence[Field], person: str | None, rate: float) -> Parts:
    parts = gather(parts, fields, person)
    return _chosen(parts, fields, person, noise.secret_key(), (0, rate), is_paid=True)


def _chosen(
    parts: Parts,
    fields: Sequence[Field],
    person: str | None,
    secret: int,
    span: tuple[float, float],
    is_paid: bool = False,
) -> Parts:
    chosen = parts.transform(partial(_with_coin_in, fields, person, secret, *span), is_paid)
    chosen.gathered_by = person
    return chosen


def _with_coin_in(
    fields: Sequence[Field], person: str | None, secret: int, low: float, high: float, part: Part
) -> RawTable:
    columns = Columns(part.raw, fields, part.cached)
    people = People(columns.rows, columns[person] if person else None)
    coins = noise.coins(len(people.sizes), secret, part.number)
    return taken(part.raw, np.flatnonzero(people.rows_of((low <= coins) & (coins < high))))
