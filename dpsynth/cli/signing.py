"""`dpsynth keygen`, `approve` and `verify`: who stands behind a release."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from dpsynth.cli.console import print_json, say
from dpsynth.cli.exits import REJECTED
from dpsynth.cli.options import Json

if TYPE_CHECKING:
    from dpsynth.releasing.verifying import Finding

Folder = Annotated[Path, Argument(metavar="DIR", help="The folder that `dpsynth release` wrote.")]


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
        raise typer.Exit(REJECTED) from None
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
        raise typer.Exit(REJECTED)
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
