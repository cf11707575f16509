"""The card that goes out with a release. It holds public facts and noisy measurements alone."""

from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from accounting import Account, attacker_odds, fit_mu
from accounting.store import spell_infinities
from audits.report.charts import Axis, Series, line_chart, steps
from audits.report.rendering import render
from dpsynth.fit.config import HELD_BACK, FitConfig
from dpsynth.releasing.criteria import CONFIDENCE, Criterion
from dpsynth.releasing.disclosures import (
    CAUTIONS,
    HISTORY_CAUTION,
    hazards,
    registry_fields,
    unit_in_words,
)
from dpsynth.releasing.gate import GATE_SHARE
from dpsynth.releasing.policy import Policy
from dpsynth.sampling.model import Model

FORMAT_VERSION = 1
Card = dict[str, Any]


def make_card(
    policy: Policy,
    config: FitConfig,
    model: Model,
    criteria: list[Criterion],
    account: Account,
    rows: int,
) -> Card:
    """The contents of `card.json`, for a release of `rows` rows that met its criteria."""
    receipt, time = model.receipt, model.sampler.time
    odds = attacker_odds(fit_mu(receipt.epsilon, receipt.delta))
    stages = {stage.name: stage.share * (1 - GATE_SHARE) for stage in receipt.stages}
    histories = {"person": receipt.person, "time": time} if time else None
    return {
        "format_version": FORMAT_VERSION,
        "verdict": "pass",
        "dataset": receipt.dataset,
        "date": account.entries[-1].time[:10],
        "software": f"dpsynth {version('dpsynth')}",
        "synthetic_rows": rows,
        "histories": histories,
        "guarantee": {
            "epsilon": receipt.epsilon,
            "delta": receipt.delta,
            "unit": receipt.unit,
            "unit_in_words": unit_in_words(receipt),
            "unidentified_share": receipt.unidentified_share,
            "dropped_share": receipt.dropped_share,
            "odds": receipt.odds,
            "most_found_at_1_percent": odds.true_positive_rate(0.01),
        },
        "spend": _spend(account),
        "method": {
            "name": receipt.method,
            "held_back": HELD_BACK,
            "budget_shares": stages | {"the gate's measurements": GATE_SHARE},
            "notes": list(receipt.notes),
        },
        "confidence": CONFIDENCE,
        "criteria": list(map(asdict, criteria)),
        "approvals_required": policy.approvals.required,
        "columns": list(map(asdict, receipt.columns)),
        "hazards": list(map(asdict, hazards(policy, config, receipt, account))),
        "registry": registry_fields(policy, receipt, account),
        "cautions": [*CAUTIONS, HISTORY_CAUTION] if histories else list(CAUTIONS),
    }


def _spend(account: Account) -> Card:
    kept = ("kind", "method", "verdict", "epsilon", "spent_epsilon")
    return spell_infinities(
        {
            "spent_epsilon": account.spent_epsilon,
            "cap_epsilon": account.cap_epsilon,
            "delta": account.delta,
            "odds": attacker_odds(fit_mu(account.spent_epsilon, account.delta)).sentence(),
            "cap_raises": account.to_dict()["cap_raises"],
            "entries": [
                {"date": e.time[:10]} | spell_infinities({k: getattr(e, k) for k in kept})
                for e in account.entries
            ],
        }
    )


def card_html(card: Card) -> str:
    """The card as a page."""
    spend = card["spend"]
    totals = [entry["spent_epsilon"] for entry in spend["entries"] if entry["kind"] == "charge"]
    edges = [at + 0.5 for at in range(len(totals) + 1)]
    series = [Series("Total ε so far", steps(edges, totals), "real")]
    top = max(totals) * 1.5
    if spend["cap_epsilon"] != "inf" and spend["cap_epsilon"] < 10 * top:
        series.append(Series("The cap", [(x, spend["cap_epsilon"]) for x in edges], "limit"))
        top = spend["cap_epsilon"] * 1.15
    x = Axis(edges[0], edges[-1], "Charges, in order; the last is this release", kind="whole")
    description = "The dataset's total ε after each charge"
    chart = line_chart(series, x, Axis(0, top, "ε"), description, (420, 190))
    return render("card.html", package=__package__, card=card, chart=chart, series=series)
