"""`dpsynth release`, and `keygen`, `approve` and `verify`, which sign and check its folder."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from dpsynth.cli.shared import (
    FIT_OPTIONS,
    REJECTED,
    Data,
    Epsilon,
    Json,
    print_json,
    progress_bars,
    say,
    show_table,
    with_options,
)

if TYPE_CHECKING:
    from dpsynth.releasing.criteria import Criterion
    from dpsynth.releasing.releaser import Release
    from dpsynth.releasing.verifying import Finding

Folder = Annotated[Path, Argument(metavar="DIR", help="The folder that `dpsynth release` wrote.")]


@with_options(*FIT_OPTIONS)
def release(
    data: Data,
    epsilon: Epsilon,
    out: Annotated[Path, Option(help="The folder to create, if the release passes.")],
    policy: Annotated[Path | None, Option(help="A TOML policy, in place of the built-in.")] = None,
    key: Annotated[
        Path | None, Option(help="The key to sign with. By default $DPSYNTH_KEY, or your own.")
    ] = None,
    model: Annotated[Path | None, Option(help="Also save the model, if it passes.")] = None,
    *,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Synthesize, judge by a policy and sign, all for one ε. Anything but a pass exits 4."""
    from dpsynth.releasing import releaser

    options |= {"out": out, "policy": policy, "key": key, "model": model}
    with progress_bars() as progress:
        outcome = releaser.release(data, epsilon=epsilon, progress=progress, **options)
    _show(outcome)
    if (audit := options["audit"]) and outcome.charged:
        say(f"Wrote the confidential audit to {audit}")
    if as_json:
        print_json(outcome.to_dict())
    if not outcome:
        raise Exit(REJECTED)


def _show(outcome: "Release") -> None:
    rows = ((c.name, c.verdict, _figure(c.threshold), _found(c)) for c in outcome.criteria)
    show_table(("Criterion", "Result", "Limit", "Found"), rows)
    for criterion in outcome.criteria:
        if criterion.remedy:
            say(f"{criterion.name}: {criterion.remedy}")
    spent = f"{outcome.dataset} has spent ε = {outcome.spent_epsilon:.4g}"
    say(f"{spent}." if outcome.charged else f"Nothing was charged: {spent}.")
    if outcome.folder:
        say(f"Verdict: pass. The release is in {outcome.folder}; its card is card.html.", "green")
        if needed := next(c.threshold for c in outcome.criteria if c.name == "approvals"):
            command = f"dpsynth approve {shlex.quote(str(outcome.folder))} --key THEIR.key"
            say(f"Approvals needed: {_figure(needed)}. Next, each approver runs `{command}`.")
    else:
        say(f"Verdict: {outcome.verdict}. No rows were written.", "red")


def _found(criterion: "Criterion") -> str:
    interval = " ({:.3g} to {:.3g})".format(*criterion.interval) if criterion.interval else ""
    return _figure(criterion.value) + interval


def _figure(value: float | str | None) -> str:
    return f"{value:.3g}" if isinstance(value, int | float) else value or ""


def keygen(
    out: Annotated[
        Path | None,
        Option(help="The private key's file. By default $DPSYNTH_KEY, or your data directory."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Make a key to sign or approve releases with, and print its public half."""
    from dpsynth.releasing import keys

    key = keys.keygen(out)
    say(f"Wrote the private key to {key.path}. Keep it secret.")
    say(f"Wrote the public key to {key.public_path}. Give it to those who verify your releases.")
    if as_json:
        files = {"private_key_file": str(key.path), "public_key_file": str(key.public_path)}
        print_json({"public_key": key.public} | files)
    else:
        print(key.public)


def approve(
    folder: Folder,
    key: Annotated[Path, Option(help="Your private key, which must not be the releaser's.")],
    as_json: Json = False,
) -> None:
    """Check that a release is intact, and add your signature to it."""
    from dpsynth.releasing import verifying

    try:
        finding = verifying.approve(folder, key)
    except verifying.DamagedReleaseError as error:
        say(f"Error: {error}", style="red")
        raise Exit(REJECTED) from None
    if as_json:
        print_json(finding.to_dict())
    else:
        say(f"Approved {folder}.", stderr=False)
        _describe(finding)


def verify(
    folder: Folder,
    trust: Annotated[
        list[str] | None,
        Option(
            metavar="PUBLIC_KEY",
            help="A releaser's or approver's public key, or its .pub file. May be repeated.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check a release's files, signatures and approvals. Works offline."""
    from dpsynth.releasing import verifying

    finding = verifying.verify(folder, trust or ())
    if as_json:
        print_json(finding.to_dict())
    elif finding.ok:
        signer = "a key that you trust" if finding.identity_checked else "the key below"
        say(f"{folder} is intact, and was signed by {signer}.", style="green", stderr=False)
        _describe(finding)
    if not finding.ok:
        say(f"{folder} failed verification.", style="red")
    for problem in finding.problems:
        say(problem, style="red")
    for name in finding.ignored_files:
        say(f"{name!r} is a file browser's, and no part of the release.", style="yellow")
    for key in finding.ignored_approvals:
        listed = finding.facts and finding.facts.approvers
        reason = "the release names other approvers" if listed else "--trust does not name it"
        say(f"The approval by {key} does not count: {reason}.", style="yellow")
    if not finding.ok:
        raise Exit(REJECTED)
    if not finding.identity_checked:
        say(
            "This checked integrity, not identity: anyone can sign a folder. To check who did, "
            "pass --trust with a public key that you got from the releaser by another route.",
            style="yellow",
            stderr=as_json,
        )


def _describe(finding: "Finding") -> None:
    if facts := finding.facts:
        for line in (
            f"Files: {', '.join(finding.files)}",
            f"Dataset: {facts.dataset}",
            f"Ledger head: {facts.ledger_head} (entry {facts.ledger_entries})",
            f"Released by: {finding.releaser}",
            f"Approvals: {len(finding.approvals)} ({facts.approvals_required} required)",
            *(f"Approved by: {key}" for key in finding.approvals),
        ):
            say(line, stderr=False)
