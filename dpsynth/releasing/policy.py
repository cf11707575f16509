"""A release policy: its sections, the values that their keys allow, and how it is read."""

import datetime
import difflib
import os
import re
import tomllib
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from dpsynth.errors import InputError
from dpsynth.releasing.keys import parse_public_key

_MOST_STATISTICS, _MOST_BYTES = 100, 1_000_000
_BUILT_IN = resources.files(__package__).joinpath("default_policy.toml").read_text("utf-8")
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(gt=0, le=1)]


def _checked_unit(unit: str) -> str:
    if not re.fullmatch("any|row|person|person:.+", unit):
        raise ValueError("it must be any, row, person or person:COLUMN")
    return unit


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)

    def measured(self, names: Sequence[str]) -> dict[str, float]:
        """Of a section of limits on shares: those below 1, by these names for its keys."""
        limits = zip(names, self.model_dump().values(), strict=True)
        return {name: limit for name, limit in limits if limit < 1}


class Budget(_Section):
    """The most ε and δ for this release, and the most ε for its dataset in all."""

    max_epsilon: Positive
    max_total_epsilon: Positive
    max_delta: Share


class Scope(_Section):
    """The privacy unit, the methods and the columns that a release may have."""

    unit: Annotated[str, AfterValidator(_checked_unit)]
    methods: Annotated[list[str], Field(min_length=1)]
    forbidden_columns: list[str]


class Approvals(_Section):
    """How many others must sign a release, and their keys. With no keys, anyone may."""

    required: Annotated[int, Field(ge=0)]
    keys: list[Annotated[str, AfterValidator(parse_public_key)]]


class Privacy(_Section):
    """How much closer members may be to the synthetic rows than held-back people are."""

    max_membership_advantage: Share
    max_closeness_excess: Share
    max_copy_excess: Share


class Accuracy(_Section):
    """The most mean total variation in the marginals of each order."""

    max_one_way_error: Share
    max_two_way_error: Share
    max_three_way_error: Share


class People(_Section):
    """The largest shares of rows that have no identifier, and that are past the cap."""

    max_unidentified_rows: Share
    max_dropped_rows: Share


class Histories(_Section):
    """The most error in the histories' lengths, transitions and lag-1 correlations."""

    max_length_error: Share
    max_transition_error: Share
    max_lag_correlation_error: Share


def _spelled(value: object) -> object:
    """TOML's own dates and times count as their ISO texts."""
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else value


class Range(_Section):
    """A condition that a value lies between two ends, either of which may be left out."""

    min: Annotated[float | str | None, BeforeValidator(_spelled)] = None
    max: Annotated[float | str | None, BeforeValidator(_spelled)] = None

    @model_validator(mode="after")
    def _holds_something(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both")
        if isinstance(self.min, float) and isinstance(self.max, float) and self.min > self.max:
            raise ValueError("min is above max")
        return self


Conditions = dict[str, Annotated[Range | bool | int | float | str, BeforeValidator(_spelled)]]


class Statistic(_Section):
    """The `mean` of a column, or the `share` that meets some conditions, among the rows `where`."""

    name: Annotated[str, Field(pattern=r"\S")]
    where: Conditions = {}
    mean: str | None = None
    share: Conditions = {}
    max_error: Positive

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> Self:
        if (self.mean is None) == (not self.share):
            raise ValueError("give either mean or share")
        return self


class Prediction(_Section):
    """How well a model trained on the synthetic rows must predict for held-back people."""

    target: str
    min_accuracy: Share
    within: Positive | None = None
    """For a number: how near a guess must be to count as right."""


class About(_Section):
    """The releaser's own words for the card."""

    curator: str = ""
    intended_use: str = ""
    justification: str = ""


class Policy(_Section):
    """What a release must meet. A limit of 1 on a share is not measured."""

    budget: Budget
    scope: Scope
    approvals: Approvals
    privacy: Privacy
    accuracy: Accuracy
    people: People
    histories: Histories
    statistics: Annotated[list[Statistic], Field(max_length=_MOST_STATISTICS)] = []
    prediction: Prediction | None = None
    card: About = About()
    _text: str = ""

    @field_validator("statistics")
    @classmethod
    def _are_told_apart(cls, statistics: list[Statistic]) -> list[Statistic]:
        if len({statistic.name for statistic in statistics}) < len(statistics):
            raise ValueError("two have the same name")
        return statistics

    @property
    def text(self) -> str:
        """The policy as it was written, to go into the release."""
        return self._text

    @property
    def needs_time(self) -> bool:
        """Whether it sets limits of its own on histories. A copy of the built-in ones does not."""
        own, usual = (tomllib.loads(text).get("histories", {}) for text in (self.text, _BUILT_IN))
        return bool(own != usual and min(own.values(), default=1) < 1)

    @property
    def columns(self) -> list[str]:
        """The columns that its statistics and its prediction name."""
        named = [name for s in self.statistics for name in (*s.where, *s.share)]
        named += [s.mean for s in self.statistics if s.mean is not None]
        return named + ([self.prediction.target] if self.prediction else [])


def load_policy(path: str | Path | None) -> Policy:
    """The policy in a TOML file, filled in from the built-in one; for None, that one alone."""
    if not isinstance(path, str | os.PathLike | None):
        raise InputError("policy must be the path of a TOML file. Write the policy to one.")
    text = _BUILT_IN if path is None else _read(Path(path))
    try:
        if not (document := tomllib.loads(text)):
            raise InputError(f"The policy {path} is empty. Leave it out to use the built-in one.")
        for name, defaults in tomllib.loads(_BUILT_IN).items():
            if isinstance(given := document.get(name, {}), dict):
                document[name] = defaults | given
        policy = Policy.model_validate(document)
        policy._text = text
        return policy
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"The policy {path} is not valid TOML: {error}. Correct it.") from None
    except ValidationError as error:
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError(f"In the policy {path}, {_explain(problems[0])}") from None


def _read(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the policy {path}: {error.strerror}. Check it.") from None
    except UnicodeDecodeError:
        raise InputError(f"The policy {path} is not UTF-8, as TOML must be. Save it so.") from None
    if len(text) > _MOST_BYTES:
        raise InputError(f"{path} is too large to be a policy. Check that it is the right file.")
    return text


def _explain(problem: Any) -> str:
    parts = list(problem["loc"])
    if parts[2:3] in (["where"], ["share"]):  # pydantic also names each type of a union it tried
        parts = parts[:4] + parts[5:6]
    place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in parts)
    if problem["type"] == "model_type" and len(parts) == 4:
        return f"{place}: give one value, or a range such as {{ min = 1, max = 2 }}."
    if problem["type"] != "extra_forbidden":
        return f"{place}: {problem['msg'].removeprefix('Value error, ').rstrip('.')}. Correct it."
    known = {name for section in _Section.__subclasses__() for name in section.model_fields}
    if (key := str(problem["loc"][-1])) in known:
        return f"{place} is in the wrong section. Move it."
    likely = difflib.get_close_matches(key, known, n=1)
    return f"there is no such key as {place}. " + (
        f"Did you mean {likely[0]}?" if likely else "Remove it."
    )
