"""The receipt, as a person reads it."""

import math
from typing import TYPE_CHECKING

from dpsynth.cli.console import say, show_table

if TYPE_CHECKING:
    from dpsynth.encoding.histograms import ColumnOrigin
    from dpsynth.fit.receipt import Receipt


def show_receipt(receipt: "Receipt") -> None:
    show_table(("Column", "Type", "Declared", "Paid for", "Pooled"), map(_row, receipt.columns))
    person = receipt.person
    protected = (
        f"each person in {person!r}, with up to {receipt.max_rows_per_person} of their rows used"
        if person
        else "each row; if a person can have several, name their identifier with --person"
    )
    if person and receipt.dropped_share is not None:
        protected += (
            f"; about {receipt.dropped_share:.0%} of the rows were past that, and "
            f"{receipt.unidentified_share:.0%} had no identifier"
        )
    stages = ", ".join(f"{stage.name} {stage.share:.1%}" for stage in receipt.stages)
    lines = {
        "Guarantee": f"ε = {receipt.epsilon:g}, δ = {receipt.delta:g}, by Gaussian accounting",
        "Cross-check": f"ε = {receipt.moments_epsilon:.3g} by the looser moments accountant",
        "Protects": protected,
        "Method": f"{receipt.method}: {stages}",
        "Dataset": f"{receipt.dataset} has now spent ε = {receipt.spent_epsilon:.4g} "
        f"of its cap of {receipt.cap_epsilon:g}",
        "Meaning": receipt.odds,
    }
    if math.isinf(receipt.epsilon):
        lines["Guarantee"] = "none: trained without privacy, so guard it like the real table"
        del lines["Cross-check"], lines["Protects"]
    for title, text in lines.items():
        say(f"{title:<12} {text}")
    for note in receipt.all_notes:
        say(f"{'Note':<12} {note}", style="yellow")


def _row(column: "ColumnOrigin") -> tuple[str, ...]:
    return (
        column.name,
        "artificial" if column.artificial else column.type,
        ", ".join(column.declared),
        ", ".join(column.paid_for),
        f"about {max(column.pooled_share, 0.01):.0%}" if column.pooled_share else "",
    )
