"""Refuses a job that the gate could not judge, from public facts alone and before any charge."""

from collections.abc import Sequence

from dpsynth.errors import InputError
from dpsynth.job import Job
from dpsynth.releasing.gate import FEWEST_ROWS, most_rows
from dpsynth.releasing.policy import Policy
from dpsynth.releasing.rules import Range, Rules
from dpsynth.releasing.spans import text_of
from dpsynth.releasing.yardstick import label_for
from dpsynth.tables.declarations import require_column
from dpsynth.tables.fields import Field


def require_judgeable(job: Job, policy: Policy) -> None:
    _check_names(policy.rules, job.fields)
    if policy.needs_time and job.unit.time is None:
        raise InputError(
            "The policy sets limits on histories, which only a release with --time has. "
            "Give --person and --time, or remove the policy's [histories]."
        )
    if job.rows is not None and not FEWEST_ROWS <= job.rows <= most_rows(job):
        raise InputError(
            f"The gate cannot judge fewer than {FEWEST_ROWS} rows, or more than "
            f"{most_rows(job):,} of these columns. Ask for a number between."
        )


def _check_names(rules: Rules, fields: Sequence[Field]) -> None:
    declared = {field.name: field for field in fields}
    for name in rules.columns:
        require_column(name, list(declared), "The policy names")
        if declared[name].unique:
            raise InputError(f"The policy measures {name!r}, an identifier. Name another column.")
    for statistic in rules.statistics:
        conditions: list[tuple[str, object]] = [*statistic.where.items(), *statistic.share.items()]
        if statistic.mean is not None:
            conditions.append((statistic.mean, None))
        for name, wanted in conditions:
            if problem := _conflict(declared[name], wanted):
                raise InputError(f"In the policy's {statistic.name!r}, {problem}. Correct it.")


def _conflict(field: Field, wanted: object) -> str | None:
    """`wanted` is a value, a range, or None for a mean."""
    is_value = not isinstance(wanted, Range | None)
    if field.type in ("string", "boolean") and not is_value:
        return f"{field.name!r} is a {field.type}, which has no range and no mean"
    if field.type in ("string", None):
        if is_value and field.labels and label_for(text_of(wanted), field.labels) is None:
            return f"{text_of(wanted)!r} is not among the labels of {field.name!r}"
        return None
    for value in (wanted.min, wanted.max) if isinstance(wanted, Range) else (wanted,):
        if value is not None and field.notation.read(text_of(value)) is None:
            return f"{text_of(value)!r} is no {field.type}, as {field.name!r} is"
    return None
