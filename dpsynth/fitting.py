"""One fit, from the charge to the finished model."""

import math
from dataclasses import replace

import accounting
from accounting import Charge, Cost, Ledger
from dpsynth.budgeting import Outlook
from dpsynth.encoding.binning import BinnedColumn, Resolution, bin_column
from dpsynth.encoding.census import Census, take_census
from dpsynth.encoding.codebook import Codebook
from dpsynth.encoding.decoder import Decoder
from dpsynth.encoding.histograms import Placeholder
from dpsynth.encoding.obedience import comparable
from dpsynth.encoding.survey import Finding, Source, survey
from dpsynth.errors import InputError
from dpsynth.model import Model
from dpsynth.private.table import PrivateTable
from dpsynth.progress import Progress
from dpsynth.receipt import Receipt
from dpsynth.recipe import Recipe
from dpsynth.stages import Stages, train
from dpsynth.tables.declarations import require_column
from dpsynth.tables.reading import RawTable
from dpsynth.tables.rules import in_order
from dpsynth.tables.schema import Schema
from dpsynth.training.task import Task
from dpsynth.unit import Unit

# With this much budget every noise rounds to zero, so ε=inf needs no code path of its own.
_UNLIMITED_MU_SQUARED = 1e12


def fit(
    raw: RawTable,
    schema: Schema,
    recipe: Recipe,
    unit: Unit,
    target: str | None,
    ledger: Ledger,
    dataset: str | None,
    progress: Progress,
) -> Model:
    """Check all that can be checked, charge the ledger, and only then open the private table."""
    source = _describe(raw, schema, unit, target)
    recipe.check_width(len(raw.names))
    charge = ledger.charge(
        columns=raw.names,
        epsilon=recipe.epsilon,
        delta=recipe.delta,
        unit=unit.name,
        method=recipe.method,
        dataset=dataset,
    )
    budget = Cost(min(charge.mu_squared, _UNLIMITED_MU_SQUARED), charge.sliver)
    table = PrivateTable(raw, source.fields, budget, unit.column)
    stages = Stages(table)

    census = take_census(table, len(source.fields), unit.column is not None, unit.max_rows)
    outlook = Outlook(source.fields, census.kept_rows, table.remaining.mu_squared, table.max_rows)
    stages.close("counting people")

    survey_budget = Cost(outlook.survey_share * outlook.mu_squared, 0.8 * budget.delta)
    findings = survey(table, source, census, survey_budget, progress)
    decoder, columns = _encode(findings, outlook.resolution(recipe.neural))
    stages.close("column histograms")

    target_at = next((at for at, column in enumerate(columns) if column.name == target), None)
    task = Task(table, columns, census.kept_rows, census.people, target_at, progress)
    method, sampler, links = train(task, recipe, stages)
    decoder = replace(decoder, links=links)

    receipt = Receipt(
        method=method,
        epsilon=float(recipe.epsilon),
        delta=float(recipe.delta),
        moments_epsilon=_second_opinion(table, charge, recipe.delta),
        odds=accounting.attacker_odds(math.sqrt(charge.mu_squared)).sentence(),
        dataset=charge.dataset,
        spent_epsilon=charge.spent_epsilon,
        cap_epsilon=charge.cap_epsilon,
        unit=unit.name,
        max_rows_per_person=table.max_rows,
        estimated_rows=round(census.rows),
        stages=stages.closed,
        columns=tuple(finding.origin for finding in findings),
        notes=(*_trust(recipe), *_notes(unit, census, outlook, schema, decoder)),
    )
    return Model(decoder, sampler, schema.rules, receipt, raw.library or "pandas")


def _describe(raw: RawTable, schema: Schema, unit: Unit, target: str | None) -> Source:
    if target is not None:
        require_column(target, raw.names, "--target names")
        if target == unit.column:
            raise InputError(f"{target!r} identifies people, so is never learnt. Drop --target.")
    fields = [
        replace(field, unique=True, required=True) if field.name == unit.column else field
        for field in schema.fields_for(raw.names, raw.stored_types)
    ]
    return Source(fields, schema.rules, raw.stored_types, is_frame=raw.library is not None)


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


def _second_opinion(table: PrivateTable, charge: Charge, delta: float) -> float:
    if math.isinf(charge.mu_squared):
        return math.inf
    return accounting.moments_epsilon(table.events, delta)


def _trust(recipe: Recipe) -> list[str]:
    if recipe.custom is None:
        return []
    return [
        f"{recipe.custom.__name__} is your own code, which the guarantee takes on trust: it must "
        "keep nothing of the rows that it sees, and have learnt nothing from them beforehand."
    ]


def _notes(
    unit: Unit, census: Census, outlook: Outlook, schema: Schema, decoder: Decoder
) -> tuple[str, ...]:
    notes = []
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
