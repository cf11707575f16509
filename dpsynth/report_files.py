"""Where an audit report may go. It is checked before a fit, without loading the audit."""

from pathlib import Path

from dpsynth.errors import InputError
from dpsynth.tables.atomic import check_writable


def check_report_path(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm", ".json"):
        raise InputError(
            f"An audit report is HTML or JSON, and {path} is neither. End it in .html."
        )
    check_writable(path)
