"""Spends part of a fit's budget on one noisy histogram for each column."""

import datetime as dt
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from accounting import Cost
from dpsynth.encoding.discovery import Discovery
from dpsynth.encoding.histograms import ColumnOrigin, Measurement, Placeholder
from dpsynth.encoding.losses import mean_error, notes_on_losses, percent
from dpsynth.encoding.noisy_counts import ColumnBudget, Reserve
from dpsynth.encoding.notations import KindCounts, count_kinds
from dpsynth.encoding.quantizer import MOST_UNIT_CELLS
from dpsynth.encoding.row_count import RowCount
from dpsynth.private.expressions import MISSING, OTHER, Labels, Quantity
from dpsynth.private.table import PrivateTable
from dpsynth.progress import Progress
from dpsynth.schema.fields import Field, value_type_of
from dpsynth.schema.notation import Notation
from dpsynth.schema.rules import Rule, in_order

STAGE = "Measuring each column"
_RESERVE = 0.1
"""The share of the training budget that heavy tails may take. Tuned on the benchmark tables."""
_FRAME_SPELLINGS = ("%Y-%m-%d", "%H:%M:%S")


@dataclass(frozen=True)
class PublicFacts:
    """What is public about a table."""

    fields: Sequence[Field]
    rules: Sequence[Rule]
    stored_types: Mapping[str, pa.DataType]
    is_frame: bool
    today: dt.date


@dataclass(frozen=True)
class MeasuredColumn:
    """A column's declaration, what was measured of it, and the receipt's account of that."""

    field: Field
    measurement: Measurement | Placeholder
    origin: ColumnOrigin


def budget_weight(field: Field) -> float:
    """A column's relative need for budget, where one whose labels are listed has 1."""
    if field.unique:
        return 0.1
    if field.labels or field.type == "boolean":
        return 1.0
    if field.minimum is None or field.maximum is None:
        return 3.0
    narrow = field.type == "integer" and field.maximum - field.minimum < MOST_UNIT_CELLS
    return 1.5 if narrow else 2.5


def measure_columns(
    table: PrivateTable, source: PublicFacts, count: RowCount, budget: Cost, progress: Progress
) -> list[MeasuredColumn]:
    """Spend `budget` on the columns, and more on heavy tails. Returns them in the table's order.

    A column is measured after the one that a rule puts before it, to try their difference.
    """
    fields = source.fields
    unit = budget.mu_squared / sum(map(budget_weight, fields))
    costs = {f: Cost(unit * budget_weight(f), budget.delta / len(fields)) for f in fields}
    reserve = Reserve(_RESERVE * (table.remaining.mu_squared - budget.mu_squared))
    budgets = {
        f: ColumnBudget(table, costs[f], count.kept_rows, count.sigma, reserve) for f in fields
    }
    kinds = {field: count_kinds(field, budgets[field]) for field in fields}
    table_kinds = KindCounts.pooled(kinds.values())
    starts = {rule.columns[1]: rule.columns[0] for rule in in_order(source.rules)}
    place = {name: place for place, name in enumerate(starts)}
    measured: dict[str, MeasuredColumn] = {}
    quantities: dict[str | None, Quantity | None] = {}
    for field in sorted(fields, key=lambda field: place.get(field.name, -1)):
        discovery = Discovery(field, budgets[field], kinds[field], table_kinds, source.today)
        found = discovery.measure(since=quantities.get(starts.get(field.name)))
        quantities[field.name] = found.quantity if isinstance(found, Measurement) else None
        origin = _origin(field, found, discovery.notes)
        measured[field.name] = MeasuredColumn(field, _typed_as_source(found, field, source), origin)
        progress(STAGE, len(measured), len(fields))
    return [measured[field.name] for field in fields]


def _typed_as_source(
    found: Measurement | Placeholder, field: Field, source: PublicFacts
) -> Measurement | Placeholder:
    """Keep the source's storage types, as far as those are public or have been paid for."""
    notation = found.notation if isinstance(found, Placeholder) else found.histogram.notation
    if (stored := source.stored_types.get(field.name)) is not None:
        as_declared = field.type and field.type == value_type_of(stored)
        kept = str(stored) if as_declared else None
        notation = replace(notation, held_as_text=not field.type, stored=kept)
    elif source.is_frame and notation.pattern and not field.type:
        # A frame's own dates and times are in ISO order, so any other was an integer or text.
        stored_as = "int64" if re.fullmatch("(%[YmdHMS])+", notation.pattern) else None
        is_text = not (stored_as or notation.pattern.startswith(_FRAME_SPELLINGS))
        notation = replace(notation, held_as_text=is_text, stored=stored_as)
    if isinstance(found, Placeholder):
        return replace(found, notation=Notation() if notation.held_as_text else notation)
    return replace(found, histogram=replace(found.histogram, notation=notation))


def _origin(field: Field, found: Measurement | Placeholder, notes: list[str]) -> ColumnOrigin:
    facts = {"type": bool(field.type)}
    if isinstance(found, Placeholder):
        return ColumnOrigin(field.name, found.notation.type, *_split(facts), 0, True, tuple(notes))
    mass = found.histogram.mass
    if isinstance(found.partition, Labels):
        facts["labels"] = bool(field.labels) or field.type == "boolean"
    else:
        facts["bounds"] = field.minimum is not None and field.maximum is not None
        facts["format"] = bool(field.pattern)
    facts |= {"gaps": field.required, "counts": False}
    total = max(mass.sum(), 1e-9)
    notes += notes_on_losses(found)
    if field.unique:
        notes.append("It is declared unique, but its synthetic values may repeat.")
    if field.required and mass[MISSING]:
        notes.append(
            f"It is required, but about {percent(mass[MISSING] / total)} of its cells are missing "
            "or unreadable. They are filled from the rest of the column."
        )
    pooled = float(mass[OTHER] / total) if isinstance(found.partition, Labels) else 0.0
    value_type = found.histogram.notation.type
    origin = ColumnOrigin(field.name, value_type, *_split(facts), pooled, False, tuple(notes))
    if found.quantity and found.quantity.since:  # its figures would be those of a difference
        return origin
    return replace(origin, beyond=found.beyond, mean_error=mean_error(found))


def _split(facts: Mapping[str, bool]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The facts that were declared, and those that were paid for."""
    return tuple(f for f in facts if facts[f]), tuple(f for f in facts if not facts[f])
