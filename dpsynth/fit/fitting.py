"""One fit, from a charged session to the finished model."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import accounting
from accounting import Cost, Gaussian
from dpsynth.encoding.binning import BinnedColumn, Codebook, Resolution, bin_column
from dpsynth.encoding.calendar_counts import MeasuredCalendar, has_calendar, measure_calendar
from dpsynth.encoding.columns import MeasuredColumn, PublicFacts, measure_columns
from dpsynth.encoding.histograms import Placeholder
from dpsynth.encoding.losses import percent
from dpsynth.encoding.row_count import RowCount, count_rows
from dpsynth.errors import CHARGED, explaining_memory
from dpsynth.fit.budget import BudgetPlan
from dpsynth.fit.config import FitConfig
from dpsynth.fit.receipt import Receipt, Stage
from dpsynth.methods.base import Task
from dpsynth.private.session import Session
from dpsynth.private.table import PrivateTable
from dpsynth.progress import Progress
from dpsynth.sampling.constraints import comparable
from dpsynth.sampling.decoder import Decoder
from dpsynth.sampling.model import Model
from dpsynth.schema.rules import in_order
from dpsynth.schema.table_schema import Schema
from dpsynth.schema.unit import Unit

_KEYS_SLACK = 0.8
"""The share of the δ slack for thresholds on unknown labels. The rest is for a schedule."""
_NOTEWORTHY_DROPPED = 0.05
_FEW_RANGES = 5
# Training is post-processing, so its randomness is public. Fixing it makes the model a function
# of the noisy answers alone, which record and replay relies on.
_TRAINING_SEED = 0


@explaining_memory(CHARGED)
def fit(
    config: FitConfig,
    session: Session,
    progress: Progress,
    share: float = 1.0,
    most_dropped: float = 1.0,
) -> Model:
    """Spend `share` of the members' budget: count the rows, measure each column, and train.

    `most_dropped` is the share of the rows that the cap on each person's should keep to.
    """
    source, fields, unit, method = config.source, config.fields, config.unit, config.method
    left = session.members.remaining
    budget = Cost(share * left.mu_squared, left.delta)
    table = session.members.limited(budget)
    stages: list[Stage] = []

    def end_stage(name: str) -> None:
        spent = table.spent.mu_squared / budget.mu_squared
        stages.append(Stage(name, spent - sum(stage.share for stage in stages)))

    table, count = count_rows(table, len(fields), unit.column, unit.max_rows, most_dropped)
    end_stage("counting people")

    plan = BudgetPlan(fields, count.kept_rows, table.remaining.mu_squared, table.max_rows)
    is_frame = bool(source.library)
    facts = PublicFacts(fields, config.schema.rules, source.stored_types, is_frame, config.today)
    for_columns = Cost(plan.histogram_share * plan.mu_squared, _KEYS_SLACK * budget.delta)
    findings = measure_columns(table, facts, count, for_columns, progress)
    decoder, columns = _encode(table, findings, plan.resolution(method.neural), unit.time)
    end_stage("column histograms")

    target = next((at for at, column in enumerate(columns) if column.name == config.target), None)
    task = Task(
        table, columns, count.kept_rows, count.people, target, decoder, unit, progress, end_stage
    )
    task = task.thinned(plan.training_share(method.neural))
    trained = method.train(task, np.random.default_rng(_TRAINING_SEED))
    if table.spent.mu_squared / budget.mu_squared > sum(stage.share for stage in stages) + 1e-12:
        end_stage(trained.method)

    charge, max_rows = session.charge, trained.max_rows or table.max_rows
    unidentified, dropped = min(count.unidentified / count.rows, 1.0), count.dropped_share(max_rows)
    reserved = [Gaussian(((1 - share) * left.mu_squared) ** -0.5)] if share < 1 else []
    receipt = Receipt(
        method=trained.method,
        epsilon=float(config.epsilon),
        delta=float(config.delta),
        moments_epsilon=math.inf
        if math.isinf(config.epsilon)
        else accounting.moments_epsilon([*table.events, *reserved], config.delta),
        odds=accounting.attacker_odds(math.sqrt(charge.mu_squared)).sentence(),
        dataset=charge.dataset,
        spent_epsilon=charge.spent_epsilon,
        cap_epsilon=charge.cap_epsilon,
        unit=unit.name,
        max_rows_per_person=max_rows,
        estimated_rows=round(count.rows / (1 - session.held_back_share)),
        stages=tuple(stages),
        columns=tuple(finding.origin for finding in findings),
        notes=(
            *trained.notes,
            *_notes_on_people(unit, session.held_back_share, unidentified, dropped),
            *_notes(count, plan, config.schema, decoder),
        ),
        unidentified_share=unidentified,
        dropped_share=dropped,
    )
    decoder = replace(decoder, links=trained.links)
    return Model(decoder, trained.sampler, config.schema.rules, receipt, source.library or "pandas")


def _encode(
    table: PrivateTable, findings: list[MeasuredColumn], resolution: Resolution, time: str | None
) -> tuple[Decoder, list[BinnedColumn]]:
    """Measure the calendars and bin every column. A history's `time` is left to its timeline."""
    budget = table.remaining.mu_squared / len(findings)
    # Where bins are this few, noise or the table's width leaves no room for more columns.
    relate = time is None and resolution.ranges > _FEW_RANGES
    calendars = {}
    codebooks: dict[str, Codebook | Placeholder] = {}
    binned = {}
    for finding in findings:
        name = finding.field.name
        if isinstance(finding.measurement, Placeholder):
            codebooks[name] = finding.measurement
            continue
        found = MeasuredCalendar(finding.measurement)
        if name != time and has_calendar(finding.measurement):
            found = measure_calendar(table, finding.measurement, budget, resolution, relate)
        codebooks[name], binned[name] = bin_column(
            finding.field, found.measurement, resolution, found.cuts
        )
        binned |= {part.name: part for part in found.columns}
        if found.calendar:
            calendars[name] = found.calendar
    decoder = Decoder(codebooks, calendars=calendars)
    return decoder, [binned[name] for name in decoder.modelled]


def _notes_on_people(
    unit: Unit, held_back: float, unidentified: float, dropped: float
) -> Iterator[str]:
    if held_back:
        yield f"A random {held_back:.0%} of the people were held back from the fit, to test it."
    if unit.guessed:
        yield (
            f"{unit.column!r} was taken to identify a person, from its name. "
            "Use --person to choose another column, or --person none."
        )
    if unidentified:
        yield (
            f"About {percent(unidentified)} of the rows have no {unit.column!r}. Each is "
            "protected as a person of its own, so someone who has several is protected less."
        )
    if dropped >= _NOTEWORTHY_DROPPED:
        yield (
            f"About {dropped:.0%} of the rows were past the cap for each person, so people with "
            "many rows count for too little. A higher --max-rows-per-person keeps more, but adds "
            "noise."
        )


def _notes(count: RowCount, plan: BudgetPlan, schema: Schema, decoder: Decoder) -> tuple[str, ...]:
    notes = list(schema.notes)
    if plan.mostly_noise:
        needed = float(f"{plan.rows_needed * min(count.people / count.kept_rows, 1):.2g}")
        notes.append(
            "There are too few people for this ε, so the output is mostly noise. It needs about "
            f"{needed:,.0f}. Fewer columns, a larger ε or a schema that declares types, bounds "
            "and labels would also help."
        )
    notes += [
        f"The rule that {rule.columns[0]!r} is not after {rule.columns[1]!r} was not applied: "
        "they did not both turn out to hold numbers or times. Declare their types."
        for rule in in_order(schema.rules)
        if not comparable(rule, decoder)
    ]
    return tuple(notes)
