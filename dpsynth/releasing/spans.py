"""A policy's conditions, in the terms in which a yardstick reads rows."""

import math

from dpsynth.private.partitions import FIRST_LABEL, Labels
from dpsynth.private.scores import Span, within
from dpsynth.releasing.rules import Conditions, Range
from dpsynth.releasing.yardstick import Yardstick, label_for


class UnmeasurableError(Exception):
    """The fit made something of a column that a criterion cannot measure."""


def place_of(name: str, yardstick: Yardstick) -> int:
    if (place := yardstick.place_of(name)) is None:
        raise UnmeasurableError(f"{name!r} was filled artificially. Declare its type or labels.")
    return place


def text_of(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def spans_of(conditions: Conditions, yardstick: Yardstick) -> list[Span]:
    spans = []
    for name, wanted in conditions.items():
        place = place_of(name, yardstick)
        if isinstance(wanted, Range) and not yardstick.holds_numbers(place):
            raise UnmeasurableError(f"{name!r} holds labels, which have no range. Name one.")
        low, high = (wanted.min, wanted.max) if isinstance(wanted, Range) else (wanted, wanted)
        spans.append(
            Span(
                place,
                -math.inf if low is None else _value(name, text_of(low), yardstick),
                math.inf if high is None else _value(name, text_of(high), yardstick),
            )
        )
    return spans


def unseen_label(conditions: Conditions, yardstick: Yardstick) -> str | None:
    """A condition on a label that neither the schema nor the synthetic rows vouch for."""
    for (name, wanted), span in zip(
        conditions.items(), spans_of(conditions, yardstick), strict=True
    ):
        is_open = yardstick.notations[name].type == "string" and not yardstick.declared_labels[name]
        if is_open and not within(yardstick.rows, [span]).any():
            return f"{name} = {text_of(wanted)!r}"
    return None


def _value(name: str, text: str, yardstick: Yardstick) -> float:
    part, notation = yardstick.reading[place_of(name, yardstick)], yardstick.notations[name]
    if isinstance(part, Labels):
        return FIRST_LABEL + part.labels.index(label_for(text, part.labels) or text)
    if (value := notation.read(text)) is None:
        raise UnmeasurableError(f"{text!r} is no {notation.type}, as {name!r} is. Correct it.")
    return value + FIRST_LABEL * (notation.type == "boolean")
