"""Numbers the texts that match a regular expression, so that identifiers can follow one.

A pattern is expanded into *templates*, each of which lists the characters allowed at each place.
No text fits two templates, so different numbers give different texts.
"""

import itertools
import math
import re
import string
from dataclasses import dataclass
from functools import cache
from re import _parser  # type: ignore[attr-defined]
from typing import Any

import numpy as np
import pyarrow as pa

from dpsynth.arrays import Ints
from dpsynth.schema.notation import LARGEST_INTEGER

Template = tuple[str, ...]
_ALPHABET = string.digits + string.ascii_letters + "_-." + string.punctuation + " "
"""What `.` and a negated class choose from, in order of preference."""
_CATEGORIES = {"DIGIT": r"\d", "WORD": r"\w", "SPACE": r"\s"}
# Limits on time and memory.
_MOST_TEMPLATES, _MOST_EXTRA_REPEATS, _LONGEST, _WIDEST_RANGE = 64, 10, 1000, 256


class _UnsupportedError(Exception):
    """The pattern looks around, refers back, or asks for too long a text."""


@dataclass(frozen=True)
class Enumeration:
    """Distinct texts that all match one pattern, in a fixed order."""

    templates: tuple[Template, ...]

    @property
    def size(self) -> int:
        """How many texts there are, as far as serial numbers reach."""
        return min(sum(map(_size, self.templates)), LARGEST_INTEGER)

    def texts(self, numbers: Ints) -> pa.Array:
        """The text with each of these numbers. They start over past `size`."""
        numbers, found = numbers % self.size, np.empty(len(numbers), object)
        for template in self.templates:
            size = min(_size(template), LARGEST_INTEGER)
            inside = (numbers >= 0) & (numbers < size)
            found[inside] = _filled(template, numbers[inside])
            numbers = np.maximum(numbers - size, -1)
        return pa.array(found, pa.string())


@cache
def enumerate_matches(pattern: str) -> Enumeration | None:
    """Texts that match the whole of a pattern, or None if it is invalid or cannot be followed."""
    try:
        expression, kept = re.compile(pattern), list[Template]()
        for template in _expand(_parser.parse(pattern)):
            # The ends show what the expansion ignores, such as an anchor in the middle.
            ends = ("".join(place[at] for place in template) for at in (0, -1))
            fits = all(text and expression.fullmatch(text) for text in ends)
            if fits and not any(_overlap(template, other) for other in kept):
                kept.append(template)
    except (re.error, _UnsupportedError, OverflowError, RecursionError):
        return None
    return Enumeration(tuple(kept)) if kept else None


def _size(template: Template) -> int:
    return math.prod(map(len, template))


def _overlap(first: Template, second: Template) -> bool:
    places = zip(first, second, strict=True)
    return len(first) == len(second) and all(set(ours) & set(theirs) for ours, theirs in places)


def _filled(template: Template, numbers: Ints) -> Any:
    """Each number in the mixed radix whose digits are the template's characters."""
    characters = np.empty((len(numbers), len(template)), "U1")
    for at, allowed in reversed(list(enumerate(template))):
        numbers, digits = np.divmod(numbers, len(allowed))
        characters[:, at] = np.array(list(allowed))[digits]
    return characters.view(f"U{len(template)}")[:, 0]


def _expand(items: Any) -> list[Template]:
    templates: list[Template] = [()]
    for operation, argument in items:
        templates = _joined(templates, _alternatives(str(operation), argument))
    return templates


def _joined(heads: list[Template], tails: list[Template]) -> list[Template]:
    joined = _roomiest([head + tail for head, tail in itertools.product(heads, tails)])
    if max(map(len, joined), default=0) > _LONGEST:
        raise _UnsupportedError
    return joined


def _roomiest(templates: list[Template]) -> list[Template]:
    """Those that hold the most texts. Of any that hold enough, the shortest come first."""
    ranked = sorted(dict.fromkeys(templates), key=lambda t: (-min(_size(t), 10**9), len(t)))
    return ranked[:_MOST_TEMPLATES]


def _alternatives(operation: str, argument: Any) -> list[Template]:
    match operation:
        case "LITERAL":
            return [(chr(argument),)]
        case "NOT_LITERAL":
            return _one_of([("NEGATE", None), ("LITERAL", argument)])
        case "ANY":
            return _one_of([("NEGATE", None)])
        case "IN":
            return _one_of(argument)
        case "AT" if "BOUNDARY" not in str(argument):
            return [()]
        case "SUBPATTERN":
            return _expand(argument[-1])
        case "BRANCH":
            return _roomiest([template for branch in argument[1] for template in _expand(branch)])
        case "MAX_REPEAT" | "MIN_REPEAT" if argument[0] <= _LONGEST:
            least, most, items = argument
            once, repeated = _expand(items), [[Template()]]
            for _ in range(min(most, least + _MOST_EXTRA_REPEATS)):
                if len(repeated) > least and max(map(_size, repeated[-1]), default=0) >= 10**12:
                    break
                repeated.append(_joined(repeated[-1], once))
            return _roomiest(list(itertools.chain(*repeated[least:])))
    raise _UnsupportedError


def _one_of(members: Any) -> list[Template]:
    """A character class: its letters and digits if it has any, which no reader trims or guards."""
    listed, ranges, negated = "", [], False
    for operation, argument in members:
        match str(operation):
            case "NEGATE":
                negated = True
            case "LITERAL":
                listed += chr(argument)
            case "RANGE":
                ranges.append(range(argument[0], argument[1] + 1))
                listed += "".join(map(chr, ranges[-1][:_WIDEST_RANGE]))
            case _:
                category = _CATEGORIES[str(argument).rsplit("_", 1)[1]]
                category = category.upper() if "_NOT_" in str(argument) else category
                listed += "".join(re.findall(category, _ALPHABET))
    allowed = [
        character
        for character in dict.fromkeys(_ALPHABET + listed)
        if character.isprintable()
        and (character in listed or any(ord(character) in each for each in ranges)) != negated
    ]
    plain = [character for character in allowed if character.isalnum()]
    return [("".join(plain or allowed),)] if allowed else []
