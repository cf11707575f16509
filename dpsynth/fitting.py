"""One fit, from the charge to the finished model."""

import math
from collections.abc import Iterator
from dataclasses import replace

import accounting
from accounting import Charge, Cost, Gaussian
from dpsynth.budgeting import Outlook
from dpsynth.encoding.binning import BinnedColumn, Resolution, bin_column
from dpsynth.encoding.census import Census, take_census
from dpsynth.encoding.codebook import Codebook
from dpsynth.encoding.decoder import Decoder
from dpsynth.encoding.histograms import Placeholder
from dpsynth.encoding.obedience import comparable
from dpsynth.encoding.survey import Finding, Source, survey
from dpsynth.history_model import HistoryModel
from dpsynth.job import Job
from dpsynth.methods import CUSTOM, HISTORIES
from dpsynth.model import Model
from dpsynth.models.mixture import Stored
from dpsynth.private.table import PrivateTable
from dpsynth.progress import Progress
from dpsynth.receipt import Receipt
from dpsynth.stages import Stages, train, train_histories
from dpsynth.tables.rules import in_order
from dpsynth.tables.schema import Schema
from dpsynth.training.task import Course, Task
from dpsynth.unit import Unit

# With this much budget every noise rounds to zero, so ε=inf needs no code path of its own.
_UNLIMITED_MU_SQUARED = 1e12
_NOTEWORTHY_DROPPED = 0.05


def fit(
    job: Job, charge: Charge, progress: Progress, share: float = 1.0, most_dropped: float = 1.0
) -> Model:
    """Spend `share` of what the ledger has been charged. Only now is the private table opened."""
    raw, schema, recipe, unit = job.raw, job.schema, job.recipe, job.unit
    source = Source(job.fields, schema.rules, raw.stored_types, is_frame=raw.library is not None)
    budget = Cost(share * min(charge.mu_squared, _UNLIMITED_MU_SQUARED), charge.slack)
    table = PrivateTable(raw, source.fields, budget, unit.column)
    stages = Stages(table)

    census = take_census(
        table, len(source.fields), unit.column is not None, unit.max_rows, most_dropped
    )
    outlook = Outlook(source.fields, census.kept_rows, table.remaining.mu_squared, table.max_rows)
    stages.close("counting people")

    survey_budget = Cost(outlook.survey_share * outlook.mu_squared, 0.8 * budget.delta)
    findings = survey(table, source, census, survey_budget, progress)
    decoder, columns = _encode(findings, outlook.resolution(recipe.neural))
    stages.close("column histograms")

    target_at = next((at for at, column in enumerate(columns) if column.name == job.target), None)
    task = Task(table, columns, census.kept_rows, census.people, target_at, progress)
    task = task.thinned(outlook.training_share(recipe.neural))
    sampler: Stored
    notes = _notes(unit, census, outlook, schema, decoder)
    if course := _course(job, decoder):
        sampler, links, fixed, of_histories = train_histories(task, course, recipe, stages)
        method, notes = HISTORIES, (*of_histories, *notes)
    else:
        method, sampler, links = train(task, recipe, stages)
    decoder = replace(decoder, links=links)
    unidentified = min(census.unidentified / census.rows, 1.0)
    dropped = census.dropped_share(table.max_rows)

    receipt = Receipt(
        method=method,
        epsilon=float(recipe.epsilon),
        delta=float(recipe.delta),
        moments_epsilon=_second_opinion(table, charge, recipe.delta, share),
        odds=accounting.attacker_odds(math.sqrt(charge.mu_squared)).sentence(),
        dataset=charge.dataset,
        spent_epsilon=charge.spent_epsilon,
        cap_epsilon=charge.cap_epsilon,
        unit=unit.name,
        max_rows_per_person=table.max_rows,
        estimated_rows=round(census.rows / (1 - job.held_back)),
        stages=stages.closed,
        columns=tuple(finding.origin for finding in findings),
        notes=(*_conditions(job, method), *_losses(unit, unidentified, dropped), *notes),
        unidentified_share=unidentified,
        dropped_share=dropped,
    )
    parts = decoder, sampler, schema.rules, receipt, raw.library or "pandas"
    return HistoryModel(*parts, course.time, tuple(fixed)) if course else Model(*parts)


def _encode(findings: list[Finding], resolution: Resolution) -> tuple[Decoder, list[BinnedColumn]]:
    codebooks: dict[str, Codebook | Placeholder] = {}
    binned = {}
    for finding in findings:
        name = finding.field.name
        if isinstance(finding.found, Placeholder):
            codebooks[name] = finding.found
        else:
            codebooks[name], binned[name] = bin_column(finding.field, finding.found, resolution)
    decoder = Decoder(codebooks)
    return decoder, [binned[name] for name in decoder.modelled]


def _second_opinion(table: PrivateTable, charge: Charge, delta: float, share: float) -> float:
    if math.isinf(charge.mu_squared):
        return math.inf
    reserved = [Gaussian(((1 - share) * charge.mu_squared) ** -0.5)] if share < 1 else []
    return accounting.moments_epsilon([*table.events, *reserved], delta)


def _course(job: Job, decoder: Decoder) -> Course | None:
    """None unless histories were asked for, and the time turned out to be one."""
    person, time = job.unit.column, job.unit.time
    codebook = decoder.codebooks.get(time or "")
    if not (person and time and codebook and decoder.modelled):
        return None
    if codebook.histogram.notation.type in ("string", "boolean"):
        return None
    return Course(person, time, codebook, list(decoder.columns), job.unit.max_rows)


def _conditions(job: Job, method: str) -> Iterator[str]:
    if job.unit.time and method != HISTORIES:
        yield (
            f"These are single rows, not histories: {job.unit.time!r} did not turn out to hold "
            "numbers or times, or noise hid every column. Declare its type and bounds."
        )
    if job.held_back:
        yield f"A random {job.held_back:.0%} of the people were held back from the fit, to test it."
    if job.recipe.generator and job.recipe.method == CUSTOM:
        yield (
            f"{job.recipe.generator.__name__} is your own code, which the guarantee takes on "
            "trust: it must keep nothing of the rows that it sees, and have learnt nothing of them "
            "before."
        )


def _losses(unit: Unit, unidentified: float, dropped: float) -> Iterator[str]:
    if unidentified:
        yield (
            f"About {max(unidentified, 0.01):.0%} of the rows have no {unit.column!r}. Each is "
            "protected as a person of its own, so someone who has several is protected less."
        )
    if dropped >= _NOTEWORTHY_DROPPED:
        yield (
            f"About {dropped:.0%} of the rows were past the cap for each person, so people with "
            "many rows count for too little. A higher --max-rows-per-person keeps more, but adds "
            "noise."
        )


def _notes(
    unit: Unit, census: Census, outlook: Outlook, schema: Schema, decoder: Decoder
) -> tuple[str, ...]:
    notes = list(schema.notes)
    if unit.guessed:
        notes.append(
            f"{unit.column!r} was taken to identify a person, from its name. "
            "Use --person to choose another column, or --person none."
        )
    if outlook.mostly_noise:
        needed = float(f"{outlook.rows_needed * min(census.people / census.kept_rows, 1):.2g}")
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
