"""A release policy, read strictly from TOML: a misspelt key must never loosen it."""

import difflib
import os
import tomllib
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dpsynth.errors import InputError
from dpsynth.releasing.rules import Rules, known_keys

_MOST_BYTES = 1_000_000


@dataclass(frozen=True)
class Policy:
    rules: Rules
    text: str
    """As it was written, to go into the release."""
    needs_time: bool = False
    """Whether it sets limits of its own on histories. A copy of the built-in ones does not."""


def load_policy(path: str | Path | None) -> Policy:
    if not isinstance(path, str | os.PathLike | None):
        raise InputError("policy must be the path of a TOML file. Write the policy to one.")
    built_in = resources.files(__package__).joinpath("default_policy.toml").read_text("utf-8")
    text = built_in if path is None else _read(Path(path))
    try:
        if not (document := tomllib.loads(text)):
            raise InputError(f"The policy {path} is empty. Leave it out to use the built-in one.")
        usual, own = tomllib.loads(built_in), document.get("histories", {})
        for name, defaults in usual.items():
            if isinstance(given := document.get(name, {}), dict):
                document[name] = defaults | given
        rules = Rules.model_validate(document)
        return Policy(rules, text, own != usual["histories"] and min(own.values(), default=1) < 1)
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
    known = known_keys()
    if (key := str(problem["loc"][-1])) in known:
        return f"{place} is in the wrong section. Move it."
    likely = difflib.get_close_matches(key, known, n=1)
    return f"there is no such key as {place}. " + (
        f"Did you mean {likely[0]}?" if likely else "Remove it."
    )
