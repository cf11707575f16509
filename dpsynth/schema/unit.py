"""The privacy unit: whom the guarantee protects, settled from options and column names alone."""

import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from dpsynth.errors import InputError
from dpsynth.schema.fields import USUAL_MISSING, Field, require_column
from dpsynth.schema.names import may_name_a_person, names_a_person, names_the_subject

MOST_ROWS_PER_PERSON = 10_000
_POSSIBLE_IDENTIFIER = re.compile(r"\d+|Null|NAN|NaT")


@dataclass(frozen=True)
class Unit:
    """A person is all the rows that share a value of `column`, or one row if there is none."""

    column: str | None
    max_rows: int | None = None
    guessed: bool = False
    time: str | None = None
    """The column that puts a person's rows in order, if their histories are wanted."""

    @property
    def name(self) -> str:
        """The unit as a receipt writes it."""
        return "row" if self.column is None else f"person:{self.column}"

    @property
    def is_named(self) -> bool:
        """Whether the user said which column identifies a person."""
        return self.column is not None and not self.guessed

    def in_role(self, field: Field, table_missing: tuple[str, ...] | None) -> Field:
        """The field, with what follows from its being the person or the time.

        Rows whose identifier is missing are not capped together. So a spelling that could be
        someone's (`Null`, or a table's `99`) is missing only if the field itself declares it.
        """
        if field.name != self.column:
            return replace(field, required=True) if field.name == self.time else field
        missing = field.missing
        if missing is None or missing is table_missing:
            inherited = USUAL_MISSING if missing is None else missing
            missing = tuple(text for text in inherited if not _POSSIBLE_IDENTIFIER.fullmatch(text))
        return replace(field, unique=True, required=True, missing=missing)


def check_max_rows(max_rows: int | None) -> None:
    """Refuse a cap on each person's rows that is out of range."""
    if max_rows is not None and max_rows not in range(1, MOST_ROWS_PER_PERSON + 1):
        raise InputError(
            f"The most rows for each person must be a whole number from 1 to "
            f"{MOST_ROWS_PER_PERSON:,}, not {max_rows!r}."
        )


def _guess(names: Sequence[str], unique: Collection[str]) -> str | None:
    """The one column that surely identifies the people, or None if none might. Otherwise asks."""
    likely = [name for name in names if names_a_person(name)]
    likely = likely or [name for name in names if may_name_a_person(name) and name not in unique]
    if len(likely) > 1:
        raise InputError(
            f"Several columns could identify a person: {', '.join(map(repr, likely))}. Name "
            "the one to protect with --person, or give --person none if each row is a person."
        )
    for name in likely:
        if not (names_the_subject(name) or name in unique):
            raise InputError(
                f"Its name does not tell whether {name!r} identifies the people whom the table is "
                f"about. If it does, give --person {shlex.quote(name)}. If not, name the column "
                "that does, or give --person none if each row is a person."
            )
    return likely[0] if likely else None


def choose_unit(
    names: Sequence[str],
    person: str | None,
    max_rows: int | None,
    time: str | None = None,
    unique: Collection[str] = (),
) -> Unit:
    """The unit for a table with these column `names`. Refuses if the person is in doubt.

    `unique` holds the columns that the schema says never repeat.
    """
    check_max_rows(max_rows)
    if time is not None:
        require_column(time, names, "--time names")
    guessed = person is None
    if person is None:
        person = _guess(names, unique)
    elif isinstance(person, str) and person.lower() == "none" and person not in names:
        person = None
    if person is None:
        if time is not None:
            raise InputError(
                "--time needs --person, to say whose history each row is part of. Nothing can be "
                "learnt privately of one long series. To protect each day or week of it instead, "
                "add a column that names that window, and give it as --person."
            )
        if max_rows not in (None, 1):
            raise InputError("A limit on each person's rows needs --person to say whose they are.")
        return Unit(None)
    require_column(person, names, "--person names")
    if time == person:
        raise InputError(f"{time!r} cannot be both the person and the time. Choose another.")
    return Unit(person, max_rows and int(max_rows), guessed, time)
