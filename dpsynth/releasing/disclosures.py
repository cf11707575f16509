"""What a card tells its reviewer beyond the figures: hazards, registry fields and cautions."""

from dataclasses import dataclass
from typing import Literal

from accounting import Account
from dpsynth.fit.config import FitConfig
from dpsynth.fit.receipt import Receipt
from dpsynth.registry import CUSTOM
from dpsynth.releasing.policy import Policy

_WEAK_EPSILON, _WEAK_DELTA = 10, 1e-5  # where a card starts to call the guarantee weak
_NOT_STATED = "Not stated."
CAUTIONS = (
    "No row stands for a real person. One that resembles someone says nothing about them.",
    "The number of rows is not the number of real ones, and no count here is exact.",
    "Small groups, rare labels and extreme values are blurred, pooled or absent. Their absence "
    "here does not mean that the real data lacks them.",
    "Standard errors and p-values worked out as if these rows were real are too small. Confirm a "
    "finding on the real data before you act on it.",
    "Only what the criteria name was checked. Relations among more columns may be weak or missing.",
    "Facts about the population are not secret. The guarantee does not make these rows anonymous "
    "or compliant in any legal sense.",
)
HISTORY_CAUTION = (
    "No history stands for a real person's, and the identifiers are made up. Patterns that span "
    "more than two consecutive rows were not checked, and may be weak or missing."
)


@dataclass(frozen=True)
class Hazard:
    """A privacy hazard of NIST SP 800-226. Its name is the condition that avoids it."""

    name: str
    status: Literal["met", "not met", "the organisation's job"]
    reason: str


def unit_in_words(receipt: Receipt) -> str:
    """Whom the guarantee protects, in a sentence or two."""
    if receipt.unit == "row":
        return "Each row. A person with several rows is protected less."
    return (
        f"Each person, with all the rows that share their {receipt.unit.partition(':')[2]}. "
        f"At most {receipt.max_rows_per_person} of those were used."
    )


def _doubts_about_unit(config: FitConfig, receipt: Receipt, account: Account) -> list[str]:
    if not receipt.person:
        return ["Confirm that no one has several."]
    doubts = {
        "That column was guessed from its name: confirm that it identifies the people.": (
            config.unit.guessed
        ),
        "Some rows have no identifier: confirm that no one has several of those.": (
            receipt.unidentified_share
        ),
        "The dataset's total is for each row, since other fits protected no more.": (
            account.unit == "row"
        ),
    }
    return [doubt for doubt, holds in doubts.items() if holds]


def hazards(policy: Policy, config: FitConfig, receipt: Receipt, account: Account) -> list[Hazard]:
    """Each hazard, with whether this release avoids it or its organisation must see to that."""
    audits = sum(entry.kind == "audit" for entry in account.entries)
    fits = sum(entry.kind == "charge" for entry in account.entries)
    declared = any({"bounds", "labels"} & set(column.declared) for column in receipt.columns)
    groups = sum(bool(statistic.where) for statistic in policy.statistics)
    delta = max(receipt.delta, account.delta)
    doubts = _doubts_about_unit(config, receipt, account)
    return [
        Hazard(
            f"ε is below {_WEAK_EPSILON}",
            "met" if account.spent_epsilon < _WEAK_EPSILON else "not met",
            f"The dataset's total is {account.spent_epsilon:.4g}.",
        ),
        Hazard(
            "δ is at most 0.00001",
            "met" if delta <= _WEAK_DELTA else "not met",
            f"It is {delta:g}.",
        ),
        Hazard(
            "The unit is a whole person",
            "the organisation's job" if doubts else "met",
            " ".join([unit_in_words(receipt), *doubts]),
        ),
        Hazard(
            "Bins and bounds are not taken from the data",
            "the organisation's job" if declared else "met",
            "Whatever was not declared was learnt with noise, and paid for."
            + " Confirm that the schema was not copied from the rows." * declared,
        ),
        Hazard(
            "Nothing is tuned on the private data",
            "the organisation's job",
            f"The defaults are not, and every fit is charged (so far, {fits}). The ledger notes "
            f"{audits} audit{'s' * (audits != 1)} without noise. Confirm that no such look shaped "
            "the options, the policy or the choice to release.",
        ),
        Hazard(
            "The same data is not released without privacy",
            "the organisation's job",
            "The ledger knows only of what went through it.",
        ),
        Hazard(
            "Noise does not harm small groups",
            "the organisation's job" if groups else "not met",
            f"{groups} named group statistic{'s' * (groups != 1)} passed. "
            "Confirm that no group is left out."
            if groups
            else "The policy names no group statistics, so no group's accuracy was checked.",
        ),
        Hazard(
            "Floating point and error messages leak nothing",
            "the organisation's job" if receipt.method == CUSTOM else "met",
            "Noise is rounded and added to integers, and no error quotes a cell."
            + " The releaser's own model ran beside the real rows." * (receipt.method == CUSTOM),
        ),
        Hazard(
            "No audit is taken for a proof",
            "met",
            "The guarantee rests on the accounting. The measured criteria only look for mistakes.",
        ),
    ]


def registry_fields(policy: Policy, receipt: Receipt, account: Account) -> dict[str, str]:
    """This release, in the fields of the OpenDP deployment registry."""
    return {
        "curator": policy.card.curator or _NOT_STATED,
        "intended_use": policy.card.intended_use or _NOT_STATED,
        "variant": "Approximate (ε, δ) differential privacy, accounted as Gaussian DP.",
        "privacy_unit": unit_in_words(receipt),
        "parameters": f"ε = {receipt.epsilon:g}, δ = {receipt.delta:g}.",
        "trust_model": "Central: the curator holds the real rows, and only noisy results leave.",
        "adjacency": "Adding or removing one unit.",
        "data_domain": f"One table of {len(receipt.columns)} columns, as listed on this card.",
        "unprotected_quantities": "Column names, the file's format, the schema, the options and "
        "the policy.",
        "composition": f"Every fit on the dataset is added up in a ledger. The total is ε = "
        f"{account.spent_epsilon:.4g}, under a cap of {account.cap_epsilon:g}.",
        "preprocessing_and_tuning": "Undeclared types, bounds and labels were learnt within the "
        "budget. Whatever was done to the table beforehand is outside the guarantee.",
        "mechanisms": f"{receipt.method}: {', '.join(stage.name for stage in receipt.stages)}; "
        "then Gaussian noise on the gate's measurements.",
        "justification": policy.card.justification or _NOT_STATED,
    }
