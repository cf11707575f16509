"""From a private table to a signed folder, or to a verdict that says why not."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from accounting import BudgetExceededError, Charge, Ledger, Verification
from accounting.store import spell_infinities
from dpsynth.errors import CHARGED, NOT_CHARGED, InputError, explaining_memory
from dpsynth.fit import fitting
from dpsynth.fit.config import FitConfig
from dpsynth.io.cluster import Client, connected
from dpsynth.io.paths import (
    LEDGER,
    TABLE,
    Files,
    check_report_path,
    inputs_of_fit,
    is_within,
    refuse_overlap,
)
from dpsynth.io.writing import write_table
from dpsynth.private.session import Session
from dpsynth.progress import Progress, check_progress, silent
from dpsynth.releasing import gate
from dpsynth.releasing.card import card_html, make_card
from dpsynth.releasing.criteria import Criterion, Verdict, verdict_of
from dpsynth.releasing.folder import Facts, check_destination, publish
from dpsynth.releasing.keys import Key, load_key
from dpsynth.releasing.policy import Policy, load_policy
from dpsynth.releasing.prechecks import precheck, require_judgeable
from dpsynth.sampling.model_file import check_model_path, save_model
from dpsynth.synthesizer import Frame, Synthesizer, keep_elsewhere


@dataclass(frozen=True)
class Release:
    """The outcome of one attempt, true only for a pass. Its facts are public or noisy."""

    verdict: Verdict
    criteria: list[Criterion]
    dataset: str
    charged: bool
    spent_epsilon: float
    """The dataset's running total."""
    folder: Path | None
    """None unless the verdict is `pass`."""

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def to_dict(self) -> dict[str, Any]:
        """The outcome as strict JSON, as `--json` prints it."""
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
    progress: Progress = silent,
    scheduler: str | Client = None,
    **options: Any,
) -> Release:
    """Fit, sample and judge by the policy, all for one ε. Only a pass writes to the folder `out`.

    `audit` names a file for the confidential report, and `model` one for the model if it passes.
    `options` are those of `Synthesizer` and of its `fit`.
    """
    check_progress(progress)
    ledger = options.pop("ledger", None)
    ledger = ledger if isinstance(ledger, Ledger) else Ledger(ledger)
    paths = (None if path is None else Path(path) for path in (audit, model))
    attempt = _Attempt(load_policy(policy), load_key(key), progress, Path(out), *paths)
    inputs = inputs_of_fit(data, options.get("schema"), ledger.location)
    attempt.check_outputs({**inputs, "the policy": None if policy is None else Path(policy)})
    synthesizer, options = Synthesizer.from_options(epsilon=epsilon, **options)
    with connected(scheduler) as client:
        config = synthesizer.prepare(data, ledger=ledger, client=client, **options)
        require_judgeable(config, attempt.policy)
        return attempt.run(config)


@dataclass(frozen=True)
class _Attempt:
    """What a release adds to a fit: the policy, the signing key and the places to write."""

    policy: Policy
    key: Key
    progress: Progress
    folder: Path
    audit: Path | None
    model: Path | None

    def check_outputs(self, inputs: Files) -> None:
        """Nothing confidential may land in the folder, and no output may replace an input."""
        files = {"The model": self.model, "The audit report": self.audit}
        for what, path in (files | {"The ledger": inputs[LEDGER]}).items():
            if path and is_within(path, self.folder):
                raise InputError(f"{what} is no part of a release. Write it outside {self.folder}.")
        # The other inputs are files, which a release never replaces.
        refuse_overlap({TABLE: inputs[TABLE]}, {"The release": self.folder})
        keys = {"the key": self.key.path, "the public key": self.key.public_path}
        refuse_overlap({**inputs, **keys}, files)
        if self.audit:
            check_report_path(self.audit)
        if self.model:
            check_model_path(self.model)
        check_destination(self.folder)

    @explaining_memory(NOT_CHARGED)
    def run(self, config: FitConfig) -> Release:
        """Charge the ledger and go on, unless a criterion that needs no data fails."""
        quote, limit = config.ledger.quote(**config.request), self.policy.budget.max_total_epsilon
        criteria = precheck(self.policy, config, quote, self.key.public)
        if verdict_of(criteria) != "pass":
            _note(config, quote, "fail", criteria)
            spent = config.ledger.account(quote.dataset).spent_epsilon
            return Release("fail", criteria, quote.dataset, False, spent, None)
        try:
            session = config.open_session(
                hold_back=True, audited=bool(self.audit), most_epsilon=limit
            )
        except BudgetExceededError:
            _note(config, quote, "over budget", [])
            raise
        return self._fit_and_judge(config, session)

    @explaining_memory(CHARGED)
    def _fit_and_judge(self, config: FitConfig, session: Session) -> Release:
        policy, charge = self.policy, session.charge
        model = fitting.fit(
            config, session, self.progress, 1 - gate.GATE_SHARE, policy.people.max_dropped_rows / 2
        )
        rows = config.rows or min(max(model.default_rows, gate.FEWEST_ROWS), gate.most_rows(config))
        synthetic = model.sample(rows, None, None)
        # Again, since others may have spent after the quote.
        criteria = precheck(policy, config, charge, self.key.public)
        criteria += gate.measure(policy, config, session, model, synthetic)
        self.progress("The gate", 1, 1)
        verdict = verdict_of(criteria)
        head = _note(config, charge, verdict, criteria)

        delivery, folder = _Delivery(), None
        if verdict == "pass":
            account = config.ledger.account(charge.dataset)
            card = make_card(policy, config, model, criteria, account, len(synthetic))
            files = {
                "synthetic.csv": partial(write_table, synthetic),
                "card.json": partial(_write_text, json.dumps(card, indent=2, allow_nan=False)),
                "card.html": partial(_write_text, card_html(card)),
                "policy.toml": partial(_write_text, policy.text),
            }
            approvals = policy.approvals.required, tuple(policy.approvals.keys)
            facts = Facts(charge.dataset, head.head, head.entries, *approvals)
            sign = partial(publish, files=files, key=self.key, facts=facts)
            folder = delivery.write("The release", self.folder, sign)
            if self.model:
                delivery.write("The model", self.model, partial(save_model, model))
        if self.audit:
            from dpsynth.auditing import audit_own

            # The released file itself, so that the report has the hash that the manifest has.
            judged = folder / "synthetic.csv" if folder else synthetic
            report = partial(audit_own, config, session, model, judged)
            delivery.write("The confidential audit", self.audit, report)
        unmet = ", ".join(_unmet(criteria))
        delivery.raise_if_failed(f"The verdict is {verdict}" + (f" ({unmet})." if unmet else "."))
        return Release(verdict, criteria, charge.dataset, True, charge.spent_epsilon, folder)


class _Delivery:
    """Writes each output that it can, and only then reports those that went elsewhere."""

    def __init__(self) -> None:
        self._problems: list[str] = []
        self._places: list[str] = []

    def write(self, what: str, path: Path, write: Callable[[Path], None]) -> Path | None:
        """Call `write` on `path` or else on a temporary one. Returns the path that took it."""
        place: Path | None = path
        try:
            write(path)
        except InputError as error:
            self._problems.append(str(error))
            place = keep_elsewhere(path.name, write)
        where = f"is at {place}" if place else "could not be kept in a temporary folder either"
        self._places.append(f"{what} {where}.")
        return place

    def raise_if_failed(self, outcome: str) -> None:
        if self._problems:
            advice = "Move what was kept to where you want it: another run would be a new charge."
            raise InputError(" ".join([*self._problems, outcome, *self._places, advice]))


def _note(
    config: FitConfig, charge: Charge, verdict: str, criteria: list[Criterion]
) -> Verification:
    details = {"verdict": verdict, "unmet": _unmet(criteria), "method": config.method.name}
    return config.ledger.note(charge.dataset, "release", config.source.names, **details)


def _unmet(criteria: list[Criterion]) -> list[str]:
    return [criterion.name for criterion in criteria if criterion.verdict != "pass"]


def _write_text(text: str, path: Path) -> None:
    path.write_text(text, encoding="utf-8")
