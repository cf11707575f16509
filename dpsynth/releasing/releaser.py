"""From a private table to a signed folder, or to a verdict that says why not."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from accounting import DEFAULT_DELTA, BudgetExceededError, Charge, Verification
from accounting.ledger.chain import spell_infinities
from dpsynth import fitting
from dpsynth.errors import InputError
from dpsynth.job import Job
from dpsynth.model_file import save_model
from dpsynth.progress import Progress, check_progress, silent
from dpsynth.releasing import gate
from dpsynth.releasing.card import card_html, make_card
from dpsynth.releasing.criteria import Criterion, Verdict, verdict_of
from dpsynth.releasing.folder import check_destination, publish
from dpsynth.releasing.keys import Key, load_key
from dpsynth.releasing.manifest import Facts
from dpsynth.releasing.policy import Policy, load_policy
from dpsynth.releasing.prechecks import precheck
from dpsynth.releasing.spans import check_names
from dpsynth.report_files import check_report_path
from dpsynth.synthesizer import Frame, Synthesizer
from dpsynth.tables.atomic import check_writable
from dpsynth.tables.cluster import Client, connected
from dpsynth.tables.writing import write_table

if TYPE_CHECKING:
    from dpsynth.models.generator import Generator

_FEWEST_ROWS = 100
_MOST_CELLS = 30_000_000


@dataclass(frozen=True)
class Release:
    """The outcome of one attempt. It holds public facts and noisy ones only."""

    verdict: Verdict
    criteria: list[Criterion]
    dataset: str
    charged: bool
    spent_epsilon: float
    """The dataset's running total."""
    folder: Path | None
    """None unless the verdict is `pass`."""

    def to_dict(self) -> dict[str, Any]:
        return spell_infinities(asdict(self)) | {"folder": self.folder and str(self.folder)}


def release(
    data: Frame | str | Path,
    *,
    epsilon: float,
    out: str | Path,
    policy: str | Path | None = None,
    key: str | Path | None = None,
    audit: str | Path | None = None,
    model: str | Path | None = None,
    delta: float = DEFAULT_DELTA,
    method: "str | type[Generator]" = "auto",
    privacy: str | None = None,
    warm_start: float | None = None,
    settings: Mapping[str, object] | None = None,
    device: str = "cpu",
    progress: Progress = silent,
    scheduler: str | Client = None,
    **options: Any,
) -> Release:
    """Fit, sample and judge by the policy, all for one ε. Only a pass writes to the folder `out`.

    `audit` names a file for the confidential report, and `model` one for the model if it passes.
    `options` are those of `Synthesizer.prepare`.
    """
    check_progress(progress)
    outputs = _Outputs(
        Path(out), *(None if path is None else Path(path) for path in (audit, model))
    )
    outputs.check()
    loaded = load_policy(policy)
    synthesizer = Synthesizer(
        method,
        epsilon=epsilon,
        delta=delta,
        privacy=privacy,
        warm_start=warm_start,
        settings=settings,
        device=device,
    )
    with connected(scheduler) as client:
        job = synthesizer.prepare(data, client=client, **options)
        check_names(loaded.rules, job.fields)
        if loaded.needs_time and job.unit.time is None:
            raise InputError(
                "The policy sets limits on histories, which only a release with --time has. "
                "Give --person and --time, or remove the policy's [histories]."
            )
        if job.rows is not None and not _FEWEST_ROWS <= job.rows <= _most_rows(job):
            raise InputError(
                f"The gate cannot judge fewer than {_FEWEST_ROWS} rows, or more than "
                f"{_most_rows(job):,} of these columns. Ask for a number between."
            )
        outputs.require_outside("The ledger", Path(job.ledger.location))
        return _attempt(
            job, loaded, load_key(None if key is None else Path(key)), outputs, progress
        )


def _most_rows(job: Job) -> int:
    """The gate holds the synthetic rows in memory, and searches them all."""
    return _MOST_CELLS // len(job.raw.names)


@dataclass(frozen=True)
class _Outputs:
    folder: Path
    audit: Path | None
    model: Path | None

    def require_outside(self, what: str, path: Path | None) -> None:
        if path and Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.folder)):
            raise InputError(f"{what} is no part of a release. Write it outside {self.folder}.")

    def check(self) -> None:
        self.require_outside("The audit report", self.audit)
        self.require_outside("The model", self.model)
        if (
            self.audit
            and self.model
            and os.path.realpath(self.audit) == os.path.realpath(self.model)
        ):
            raise InputError("The audit report would overwrite the model. Choose another file.")
        if self.audit:
            check_report_path(self.audit)
        if self.model:
            check_writable(self.model)
        check_destination(self.folder)


def _attempt(job: Job, policy: Policy, key: Key, outputs: _Outputs, progress: Progress) -> Release:
    rules, quote = policy.rules, job.quote()
    criteria = precheck(rules, job, quote, key.public)
    if verdict_of(criteria) != "pass":
        _note(job, quote, "fail", criteria)
        spent = job.ledger.account(quote.dataset).spent_epsilon
        return Release("fail", criteria, quote.dataset, False, spent, None)

    job, held = job.holding_back(audited=outputs.audit is not None)
    try:
        charge = job.charge(most_epsilon=rules.budget.max_total_epsilon)
    except BudgetExceededError:
        _note(job, quote, "over budget", [])
        raise
    model = fitting.fit(job, charge, progress, share=1 - gate.GATE_SHARE)
    rows = job.rows or min(max(model.default_rows, _FEWEST_ROWS), _most_rows(job))
    synthetic = model.sample(rows, None, None)
    criteria = precheck(rules, job, charge, key.public)  # others may have spent since the quote
    criteria += gate.measure(rules, job, held, model, synthetic, charge.mu_squared)
    progress("The gate", 1, 1)
    verdict = verdict_of(criteria)
    head = _note(job, charge, verdict, criteria)

    if verdict == "pass":
        account = job.ledger.account(charge.dataset)
        card = make_card(rules, job, model.receipt, criteria, account, len(synthetic))
        texts = {
            "card.json": json.dumps(card, indent=2, allow_nan=False),
            "card.html": card_html(card),
            "policy.toml": policy.text,
        }
        files = {name: partial(_write_text, text) for name, text in texts.items()}
        approvals = rules.approvals.required, tuple(rules.approvals.keys)
        facts = Facts(charge.dataset, head.head, head.entries, *approvals)
        publish(
            outputs.folder, {"synthetic.csv": partial(write_table, synthetic), **files}, key, facts
        )
        if outputs.model:
            save_model(model, outputs.model)
    if outputs.audit:
        from dpsynth.auditing import audit_own

        # The released file itself, so that the report has the hash that the manifest has.
        judged = outputs.folder / "synthetic.csv" if verdict == "pass" else synthetic
        audit_own(job, held, model.receipt, judged, outputs.audit)
    folder = outputs.folder if verdict == "pass" else None
    return Release(verdict, criteria, charge.dataset, True, charge.spent_epsilon, folder)


def _note(job: Job, charge: Charge, verdict: str, criteria: list[Criterion]) -> Verification:
    unmet = [criterion.name for criterion in criteria if criterion.verdict != "pass"]
    details = {"verdict": verdict, "unmet": unmet, "method": job.recipe.method}
    return job.ledger.note(charge.dataset, "release", job.raw.names, **details)


def _write_text(text: str, path: Path) -> None:
    path.write_text(text, encoding="utf-8")
