"""What an audit found, in plain words. It says what was tried and seen, and vouches for nothing."""

from dataclasses import dataclass
from typing import Literal

from audits.fidelity.histories import Histories
from audits.report.rendering import counted, fixed, joined, listed, number, percent
from audits.report.results import Results

_OTHER_SIGNS = {
    "closest record": "closeness to synthetic rows",
    "exact copies": "exact copies",
    "singling out": "singling out",
    "linkability": "linkability",
    "inference": "attribute inference",
}


@dataclass(frozen=True)
class Finding:
    """One thing that was found. Its tone decides its place and its colour."""

    headline: str
    detail: str
    tone: Literal["good", "bad", "unsure", "plain"] = "plain"

    def __str__(self) -> str:
        return f"{self.headline}. {self.detail}"


def findings_of(report: Results) -> list[Finding]:
    """The verdict, then whatever is alarming or in doubt, then the rest."""
    guarantee = _guarantee(report)
    copying = [f for f in (_copies(report), _identifiers(report)) if f]
    # A broken guarantee, or a copied row, says more than the attack that found it.
    alarming = [finding for finding in (guarantee, *copying) if finding.tone == "bad"]
    rest = [_attack(report), guarantee, _control(report), *copying, _usefulness(report)]
    rest += [_histories(report.histories)] if report.histories else []
    rest = [finding for finding in rest if finding not in alarming]
    rest.sort(key=lambda finding: ("bad", "unsure", "plain").index(finding.tone))
    return [f for f in (_verdict(report), _split(report), *alarming, *rest) if f]


def _verdict(report: Results) -> Finding:
    if report.signs:
        return _leak(report)
    if report.verdict == "inconclusive":
        return Finding("Inconclusive", f"No test found a leak, but {_doubt(report)}", "unsure")
    return Finding(
        "No leak found",
        "No test could tell the people whose rows made the synthetic table (members) from people "
        "who were held back, beyond what chance allows. That is evidence about these attacks, and "
        "no proof that others would fail.",
        "good",
    )


def _leak(report: Results) -> Finding:
    attacks = len([sign for sign in report.signs if sign not in _OTHER_SIGNS])
    tests = [counted(attacks, "membership attack")] if attacks else []
    tests += [_OTHER_SIGNS[sign] for sign in report.signs if sign in _OTHER_SIGNS]
    odds = number(float(f"{1 / max(report.p_value, 1e-6):.1g}"))
    seen = (
        "The people whose rows made the synthetic table (members) can be told from people who were "
        f"held back, by {joined(tests)}. Chance would do this "
        f"{'about' if report.p_value > 1e-6 else 'less than'} once in {odds} audits."
    )
    if report.holdout_differs_in:
        caveat = (
            "An uneven split can cause it too, and so can swapping the real and the synthetic "
            "table. Check which is which, then repeat the audit with a random split."
        )
        return Finding("Leak detected, but the split is in doubt", f"{seen} {caveat}", "bad")
    if report.verdict == "faint signal":
        size = (
            f"The signal is small: the best attack is right {percent(report.membership.auc)} of "
            "the time, where guessing gets 50%."
        )
        if ceiling := report.membership.ceiling:
            size += f" The stated ε = {number(ceiling.epsilon)} allows that much."
        usual = "No distance test found anything, and any useful table leaves some such trace."
        return Finding("A faint signal, and no sign of copying", f"{seen} {size} {usual}", "unsure")
    advice = "Find the cause before the table is shared."
    return Finding("Leak detected", f"{seen} {advice}", "bad")


def _doubt(report: Results) -> str:
    sizes, tried = report.sizes, report.membership
    if report.holdout_differs_in:
        return (
            "the held-back people are unlike those whose rows made the table (members), and that "
            "can hide one. To settle it, split people at random, make the table again and repeat "
            "the audit."
        )
    if tried.held_back < sizes.held_back_people and tried.members < sizes.members:
        remedy = "Holding back more would not help much, so judge the method by its guarantee."
    elif sizes.members < sizes.held_back_people:
        remedy = "To settle it, make the table from more people and repeat the audit."
    else:
        remedy = "To settle it, hold back more people, make the table again and repeat the audit."
    return (
        f"with {counted(sizes.held_back_people, 'person', 'people')} held back, against "
        f"{sizes.members:,} whose rows made the table (members), this audit could have missed a "
        f"large one. {remedy}"
    )


def _split(report: Results) -> Finding | None:
    if not report.holdout_differs_in:
        return None
    return Finding(
        "The split does not look random",
        f"Held-back people differ from members in {listed(report.holdout_differs_in)}. Every "
        "comparison of the two is in doubt, and the lower bound on ε is invalid.",
        "unsure",
    )


def _attack(report: Results) -> Finding:
    membership = report.membership
    strongest = next(a for a in membership.attacks if a.name == membership.strongest)
    low, high = strongest.everyone.auc_interval
    detail = (
        f"Shown a member and a held-back person, the {strongest.name} attack picks the member this "
        f"often (95% interval {percent(low)} to {percent(high)}); guessing gets 50%."
    )
    rates = [f.rate for a in membership.attacks if (f := a.everyone.tpr_at_1_percent)]
    if rates:
        detail += (
            " Allowed to accuse 1% of held-back people wrongly, the best attack finds "
            f"{percent(max(rates))} of members; guessing finds 1%."
        )
    succeeded = any(attack.name in report.signs for attack in membership.attacks)
    headline = f"The strongest attack is right {percent(membership.auc)} of the time"
    return Finding(headline, detail, "bad" if succeeded and report.leak_detected else "plain")


def _guarantee(report: Results) -> Finding:
    membership, bound = report.membership, report.membership.epsilon_lower_bound
    shown = (
        f"The attacks show, with 95% confidence, that ε is at least {fixed(bound, 2)}."
        if bound >= 0.005
        else "The attacks put no lower bound on ε above zero."
    )
    if (ceiling := membership.ceiling) is None:
        absent = "With no model or ε, there is no proven limit to compare the attacks with."
        detail = absent if report.holdout_differs_in else f"{absent} {shown}"
        return Finding("No guarantee was stated", detail)
    claim = f"ε = {number(ceiling.epsilon)}"
    allows = f"The guarantee lets an attack be right at most {percent(ceiling.auc)} of the time."
    if report.holdout_differs_in:
        detail = f"That takes a random split. {allows}"
        return Finding(f"The stated {claim} could not be checked", detail, "unsure")
    causes = "The claim is wrong, real rows got in by another way, or the split was not random."
    if membership.breaks_guarantee and not report.leak_detected:
        detail = f"{shown} The stricter test for a leak did not fire, so repeat with a new split."
        return Finding(f"The stated {claim} is in doubt", detail, "bad")
    if membership.breaks_guarantee:
        return Finding(f"The stated guarantee of {claim} is broken", f"{shown} {causes}", "bad")
    # The intervals are not corrected for their number, so they count only beside a leak.
    if report.leak_detected and membership.passes_ceiling:
        detail = (
            "An attack does better than the ceiling that the guarantee proves, by more than its "
            f"95% interval, though the lower bound on ε is only {fixed(bound, 2)}. Check how the "
            "table was made, and that the split was random."
        )
        return Finding(f"The stated {claim} is in doubt", detail, "bad")
    if "exact copies" in report.signs:
        detail = f"{shown} That is a weak bound, and it does not explain the copies."
        return Finding(f"The attacks alone do not disprove the stated {claim}", detail)
    caveat = "An audit can disprove a guarantee, but never prove one."
    if report.verdict == "inconclusive":
        caveat = "In so weak an audit, that says little."
    elif report.verdict == "faint signal":
        caveat = "An honest model can show a faint signal, and a smaller ε would weaken it."
    return Finding(f"The attacks stay within the stated {claim}", f"{allows} {shown} {caveat}")


def _control(report: Results) -> Finding:
    planted = "As a control, the audit planted slightly blurred copies of members' rows"
    if (share := report.smallest_visible_leak) is None:
        detail = f"{planted}, and missed them even when half of the members were copied."
        return Finding("Even a large leak could go unseen", detail, "unsure")
    detail = (
        f"{planted}, and caught them once {percent(share)} of members were copied. A smaller or "
        "subtler leak could go unseen."
    )
    if report.verdict == "inconclusive" and not report.holdout_differs_in:
        return Finding(f"Only a leak of {percent(share)} or more would show", detail, "unsure")
    return Finding(f"Copies of {percent(share)} of members would show", detail)


def _copies(report: Results) -> Finding:
    copies = report.copies
    about = number(round(copies.expected_rows, 0 if copies.expected_rows >= 10 else 1))
    expected = (
        f"Going by {counted(report.sizes.holdout_rows, 'held-back row')}, about {about} of the "
        f"{report.sizes.synthetic_rows:,} would match by coincidence."
    )
    if not copies.synthetic_rows:
        return Finding("No synthetic row equals a training row", expected)
    headline = (
        f"{counted(copies.synthetic_rows, 'synthetic row equals', 'synthetic rows equal')} "
        "a training row"
    )
    if "exact copies" in report.signs and copies.people.p_value < report.false_alarm_rate:
        return Finding(headline, f"{expected} Members are copied more than chance explains.", "bad")
    # Twice the number expected and a few more: worth a look, though the test did not fire.
    if copies.synthetic_rows > 2 * copies.expected_rows + 5:
        doubt = "The test could not tell the surplus from chance, so look at those rows."
        return Finding(headline, f"{expected} {doubt}", "unsure")
    return Finding(headline, f"{expected} No surplus beyond chance was found.")


def _identifiers(report: Results) -> Finding | None:
    repeated = report.copies.identifiers
    if repeated is None or not repeated.members:
        return None
    flagged = "exact copies" in report.signs and repeated.p_value < report.false_alarm_rate
    detail = (
        f"It repeats a name or other unique text of {percent(repeated.members)} of members, and of "
        f"{percent(repeated.holdout)} of held-back people. The identifiers are "
        f"{listed(report.identifiers)}."
    )
    # The synthesizer never saw a held-back person's, so as many of those show a coincidence.
    if not flagged and repeated.holdout > repeated.members / 2:
        cause = "That happens when both tables number people in the same way."
        return Finding("The synthetic table's identifiers overlap real ones", f"{detail} {cause}")
    tone: Literal["bad", "plain"] = "bad" if flagged else "plain"
    return Finding("Real identifiers appear in the synthetic table", detail, tone)


def _usefulness(report: Results) -> Finding:
    order = "2" if "2" in report.fidelity.marginal_error else "1"
    error, utility = report.fidelity.marginal_error[order], report.utility
    what = "Counts by pairs of columns" if order == "2" else "Counts"
    detail = (
        "On average, that share of synthetic rows would have to change to match the real counts. "
        f"Held-back real rows are off by {percent(error.holdout)}."
    )
    if utility and utility.synthetic is not None and utility.real is not None:
        detail += (
            f" A model that predicts {listed([utility.target])} scores "
            f"{fixed(utility.synthetic)} ({'AUC' if utility.metric == 'auc' else 'R²'}) when "
            f"trained on synthetic rows, and {fixed(utility.real)} when trained on real ones."
        )
    elif utility:
        detail += f" Models that predict {listed([utility.target])} could not be compared."
    return Finding(f"{what} are off by {percent(error.synthetic)}", detail)


def _histories(histories: Histories) -> Finding:
    lengths, steps = histories.lengths.error, histories.transition_error
    headline = f"The lengths of histories are off by {percent(lengths.synthetic)}"
    detail = f"For held-back people they are off by {percent(lengths.holdout)}."
    if steps is None:
        return Finding(headline, detail)
    detail = (
        f"Transitions from one row to the next are off by {percent(steps.synthetic)}, and the "
        f"lengths of histories by {percent(lengths.synthetic)}. For held-back people those are "
        f"{percent(steps.holdout)} and {percent(lengths.holdout)}."
    )
    if (kept := histories.correlation_kept) is None:
        return Finding(f"Histories' transitions are off by {percent(steps.synthetic)}", detail)
    return Finding(
        f"Histories keep {percent(kept.synthetic, 0)} of the lag-1 correlation",
        f"That is how closely a value follows the same person's last, over all columns. {detail}",
    )
