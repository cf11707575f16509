"""From a private table to a signed folder, or to a verdict that says why not."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from accounting import DEFAULT_DELTA, BudgetExceededError, Charge, Ledger, Verification
from accounting.store import spell_infinities
from dpsynth.errors import CHARGED, NOT_CHARGED, explaining_memory
from dpsynth.fit import fitting
from dpsynth.fit.config import FitConfig
from dpsynth.io.cluster import Client, connected
from dpsynth.io.paths import inputs_of_fit
from dpsynth.io.writing import write_table
from dpsynth.private.session import Session
from dpsynth.progress import Progress, check_progress, silent
from dpsynth.releasing import gate
from dpsynth.releasing.card import card_html, make_card
from dpsynth.releasing.criteria import Criterion, Verdict, verdict_of
from dpsynth.releasing.folder import publish
from dpsynth.releasing.keys import Key, load_key
from dpsynth.releasing.manifest import Facts
from dpsynth.releasing.outputs import Delivery, Outputs
from dpsynth.releasing.policy import Policy, load_policy
from dpsynth.releasing.prechecks import precheck, require_judgeable
from dpsynth.sampling.model_file import save_model
from dpsynth.synthesizer import Frame, Synthesizer

if TYPE_CHECKING:
    from dpsynth.methods.neural.models.generator import Generator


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
    outputs = Outputs(Path(out), *(None if path is None else Path(path) for path in (audit, model)))
    ledger = options.pop("ledger", None)
    books = ledger if isinstance(ledger, Ledger) else Ledger(ledger)
    loaded, signer = load_policy(policy), load_key(key)
    outputs.check(
        {
            **inputs_of_fit(data, options.get("schema"), books.location),
            "the policy": None if policy is None else Path(policy),
            "the key": signer.path,
            "the public key": signer.public_path,
        }
    )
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
        config = synthesizer.prepare(data, ledger=books, client=client, **options)
        require_judgeable(config, loaded)
        return _attempt(config, loaded, signer, outputs, progress)


@explaining_memory(NOT_CHARGED)
def _attempt(
    config: FitConfig, policy: Policy, key: Key, outputs: Outputs, progress: Progress
) -> Release:
    rules, quote = policy.rules, config.ledger.quote(**config.request)
    criteria = precheck(rules, config, quote, key.public)
    if verdict_of(criteria) != "pass":
        _note(config, quote, "fail", criteria)
        spent = config.ledger.account(quote.dataset).spent_epsilon
        return Release("fail", criteria, quote.dataset, False, spent, None)

    try:
        session = config.open_session(
            hold_back=True, audited=bool(outputs.audit), most_epsilon=rules.budget.max_total_epsilon
        )
    except BudgetExceededError:
        _note(config, quote, "over budget", [])
        raise
    return _fit_and_judge(config, session, policy, key, outputs, progress)


@explaining_memory(CHARGED)
def _fit_and_judge(
    config: FitConfig,
    session: Session,
    policy: Policy,
    key: Key,
    outputs: Outputs,
    progress: Progress,
) -> Release:
    rules, charge = policy.rules, session.charge
    model = fitting.fit(
        config, session, progress, 1 - gate.GATE_SHARE, rules.people.max_dropped_rows / 2
    )
    rows = config.rows or min(max(model.default_rows, gate.FEWEST_ROWS), gate.most_rows(config))
    synthetic = model.sample(rows, None, None)
    criteria = precheck(rules, config, charge, key.public)  # others may have spent since the quote
    criteria += gate.measure(rules, config, session, model, synthetic)
    progress("The gate", 1, 1)
    verdict = verdict_of(criteria)
    head = _note(config, charge, verdict, criteria)

    delivery, folder = Delivery(), None
    if verdict == "pass":
        account = config.ledger.account(charge.dataset)
        card = make_card(rules, config, model, criteria, account, len(synthetic))
        texts = {
            "card.json": json.dumps(card, indent=2, allow_nan=False),
            "card.html": card_html(card),
            "policy.toml": policy.text,
        }
        files = {name: partial(_write_text, text) for name, text in texts.items()}
        files = {"synthetic.csv": partial(write_table, synthetic), **files}
        approvals = rules.approvals.required, tuple(rules.approvals.keys)
        facts = Facts(charge.dataset, head.head, head.entries, *approvals)
        sign = partial(publish, files=files, key=key, facts=facts)
        folder = delivery.write("The release", outputs.folder, sign)
        if outputs.model:
            delivery.write("The model", outputs.model, partial(save_model, model))
    if outputs.audit:
        from dpsynth.auditing import audit_own

        # The released file itself, so that the report has the hash that the manifest has.
        judged = folder / "synthetic.csv" if folder else synthetic
        report = partial(audit_own, config, session, model, judged)
        delivery.write("The confidential audit", outputs.audit, report)
    unmet = ", ".join(_unmet(criteria))
    delivery.raise_if_astray(f"The verdict is {verdict}" + (f" ({unmet})." if unmet else "."))
    return Release(verdict, criteria, charge.dataset, True, charge.spent_epsilon, folder)


def _note(
    config: FitConfig, charge: Charge, verdict: str, criteria: list[Criterion]
) -> Verification:
    details = {"verdict": verdict, "unmet": _unmet(criteria), "method": config.method.name}
    return config.ledger.note(charge.dataset, "release", config.source.names, **details)


def _unmet(criteria: list[Criterion]) -> list[str]:
    return [criterion.name for criterion in criteria if criterion.verdict != "pass"]


def _write_text(text: str, path: Path) -> None:
    path.write_text(text, encoding="utf-8")
