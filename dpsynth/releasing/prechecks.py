"""The criteria that need no data. They are settled before anything is charged."""

import unicodedata
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from accounting import Charge
from dpsynth.errors import InputError
from dpsynth.fit.config import FitConfig
from dpsynth.releasing.criteria import Criterion
from dpsynth.releasing.gate import FEWEST_ROWS, most_rows
from dpsynth.releasing.policy import Policy, Range
from dpsynth.releasing.reference import label_for, text_of
from dpsynth.schema.fields import Field, require_column


def precheck(policy: Policy, config: FitConfig, quote: Charge, releaser: str) -> list[Criterion]:
    """Judge the options, the account's total after `quote`, and the releaser's public key."""
    method, budget, scope, unit = config.method.name, policy.budget, policy.scope, config.unit.name
    forbidden = [name for name in config.source.names if _matches(name, scope.forbidden_columns)]
    approvals, others = policy.approvals, len(set(policy.approvals.keys) - {releaser})
    return [
        _at_most("epsilon", "The ε of this release.", budget.max_epsilon, config.epsilon, "ε"),
        _at_most(
            "total epsilon",
            "All that the dataset has spent, this release included.",
            budget.max_total_epsilon,
            quote.spent_epsilon,
            "ε, if any is left",
        ),
        _at_most(
            "delta", "The chance that the guarantee fails.", budget.max_delta, config.delta, "δ"
        ),
        Criterion.of_fact(
            "privacy unit",
            "Whom the guarantee protects.",
            scope.unit in ("any", unit) or (scope.unit == "person" and config.unit.is_named),
            scope.unit,
            unit + " (guessed from its name)" * config.unit.guessed,
            "Give --person the column that the policy asks for.",
        ),
        Criterion.of_fact(
            "method",
            "How the rows were made.",
            _matches(method, scope.methods),
            ", ".join(scope.methods).replace("*", "any"),
            method,
            "Choose a --method that the policy allows.",
        ),
        Criterion.of_fact(
            "forbidden columns",
            "Columns that may not be in a release.",
            not forbidden,
            f"none of {', '.join(scope.forbidden_columns)}" if scope.forbidden_columns else "none",
            ", ".join(forbidden) or "none",
            "Remove those columns from the table.",
        ),
        Criterion.of_fact(
            "approvals",
            "The approvals that verification will demand, and who could give them.",
            not approvals.keys or others >= approvals.required,
            approvals.required,
            f"{others} listed beside the releaser" if approvals.keys else "anyone but the releaser",
            "List more approvers in the policy, or release with a key that is not one of theirs.",
        ),
    ]


def _matches(name: str, patterns: Iterable[str]) -> bool:
    """In any case. Only `*` is special, since names may hold brackets."""
    plain = (_folded(p).replace("[", "[[]").replace("?", "[?]") for p in patterns)
    return any(fnmatchcase(_folded(name), pattern) for pattern in plain)


def _folded(text: str) -> str:
    """A hard space from a web page must not let a forbidden column through."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def _at_most(name: str, description: str, limit: float, value: float, what: str) -> Criterion:
    remedy = f"Use a smaller {what}."
    return Criterion.of_fact(name, description, value <= limit, limit, float(value), remedy)


def require_judgeable(config: FitConfig, policy: Policy) -> None:
    """Refuse a policy that the gate could not measure on this table, with these options."""
    _check_names(policy, config.fields)
    if policy.needs_time and config.unit.time is None:
        raise InputError(
            "The policy sets limits on histories, which only a release with --time has. "
            "Give --person and --time, or remove the policy's [histories]."
        )
    if config.rows is not None and not FEWEST_ROWS <= config.rows <= most_rows(config):
        raise InputError(
            f"The gate cannot judge fewer than {FEWEST_ROWS} rows, or more than "
            f"{most_rows(config):,} of these columns. Ask for a number between."
        )


def _check_names(policy: Policy, fields: Sequence[Field]) -> None:
    declared = {field.name: field for field in fields}
    for name in policy.columns:
        require_column(name, list(declared), "The policy names")
        if declared[name].unique:
            raise InputError(f"The policy measures {name!r}, an identifier. Name another column.")
    for statistic in policy.statistics:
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
