"""Takes values out of a schema's JSON, and says which one is of the wrong kind."""

import difflib
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from dpsynth.errors import InputError

T = TypeVar("T")


def get_labels(holder: Mapping[str, Any], key: str, place: str) -> tuple[str, ...] | None:
    values = get(holder, key, list, place)
    if values is None:
        return None
    values = [value.get("value") if isinstance(value, dict) else value for value in values]
    return tuple(dict.fromkeys(filter(None, map(label_of, values))))


def label_of(value: object) -> str:
    """A JSON value as a cell would spell it."""
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else unicodedata.normalize("NFC", str(value).strip())


def get(holder: Mapping[str, Any], key: str, kind: type[T], place: str) -> T | None:
    value = holder.get(key)
    if value is None or isinstance(value, kind):
        return value
    names: dict[type, str] = {list: "a list", dict: "an object", str: "text", bool: "true or false"}
    raise InputError(f'In {place}, "{key}" must be {names[kind]}.')


def require_column(name: str, names: Sequence[str], who_asks: str) -> None:
    if not isinstance(name, str):  # not quoted: it may be the column itself
        raise InputError(
            f"{who_asks} one column, so give its name as text, not as {type(name).__name__}."
        )
    if name not in names:
        close = [known for known in names if known.casefold() == name.casefold()]
        close = close or difflib.get_close_matches(name, names, n=1)
        remedy = f"Did you mean {close[0]!r}?" if close else "Correct the name, or leave it out."
        raise InputError(f"{who_asks} the column {name!r}, which the table lacks. {remedy}")
