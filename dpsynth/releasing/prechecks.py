"""The criteria that need no data. They are settled before anything is charged."""

import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase

from accounting import Charge
from dpsynth.job import Job
from dpsynth.releasing.criteria import Criterion
from dpsynth.releasing.rules import Approvals, Rules


def precheck(rules: Rules, job: Job, quote: Charge, releaser: str) -> list[Criterion]:
    recipe, budget, scope, unit = job.recipe, rules.budget, rules.scope, job.unit.name
    forbidden = [name for name in job.raw.names if _matches(name, scope.forbidden_columns)]
    return [
        _at_most("epsilon", "The ε of this release.", budget.max_epsilon, recipe.epsilon, "ε"),
        _at_most(
            "total epsilon",
            "All that the dataset has spent, this release included.",
            budget.max_total_epsilon,
            quote.spent_epsilon,
            "ε, if any is left",
        ),
        _at_most(
            "delta", "The chance that the guarantee fails.", budget.max_delta, recipe.delta, "δ"
        ),
        Criterion.of_fact(
            "privacy unit",
            "Whom the guarantee protects.",
            scope.unit in ("any", unit) or (scope.unit == "person" and job.unit.is_named),
            scope.unit,
            unit + " (guessed from its name)" * job.unit.guessed,
            "Give --person the column that the policy asks for.",
        ),
        Criterion.of_fact(
            "method",
            "How the rows were made.",
            _matches(recipe.method, scope.methods),
            ", ".join(scope.methods).replace("*", "any"),
            recipe.method,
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
        _approvable(rules.approvals, releaser),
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


def _approvable(approvals: Approvals, releaser: str) -> Criterion:
    others = len(set(approvals.keys) - {releaser})
    return Criterion.of_fact(
        "approvals",
        "The approvals that verification will demand, and who could give them.",
        not approvals.keys or others >= approvals.required,
        approvals.required,
        f"{others} listed beside the releaser" if approvals.keys else "anyone but the releaser",
        "List more approvers in the policy, or release with a key that is not one of theirs.",
    )
