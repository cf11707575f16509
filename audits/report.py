"""An audit's results, and the forms that they can take."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from audits.closeness import Copies, Dcr
from audits.fidelity import Fidelity
from audits.files import write_privately
from audits.findings import findings_of
from audits.histories import Histories
from audits.membership import Membership
from audits.page.audit import audit_page, notebook_cell
from audits.provenance import Provenance
from audits.risks import Risks
from audits.tables import Tables
from audits.utility import Utility

FORMAT_VERSION = 1
Verdict = Literal["leak", "faint signal", "no leak found", "inconclusive"]


@dataclass(frozen=True)
class Sizes:
    real_rows: int
    holdout_rows: int
    synthetic_rows: int
    members: int
    held_back_people: int
    person: str | None

    @classmethod
    def of(cls, tables: Tables, person: str | None) -> "Sizes":
        real, holdout, synthetic = map(len, (tables.real, tables.holdout, tables.synthetic))
        members = int(tables.is_member.sum())
        return cls(real, holdout, synthetic, members, len(tables.is_member) - members, person)


@dataclass(frozen=True, repr=False)
class Report:
    """Confidential: it describes real rows without noise."""

    verdict: Verdict
    leak_detected: bool
    signs: list[str]
    """The tests that found members standing out, the clearest first."""
    p_value: float
    """Corrected for the number of tests."""
    false_alarm_rate: float
    smallest_visible_leak: float | None
    """The least share of members whose blurred copies the control caught; None if not even half."""
    holdout_differs_in: list[str]
    """Columns that show that the split was not random, which undermines every comparison."""
    sizes: Sizes
    identifiers: list[str]
    subsampling: list[str]
    membership: Membership
    dcr: Dcr
    exact_matches: int
    copies: Copies
    risks: Risks
    fidelity: Fidelity
    utility: Utility | None
    histories: Histories | None
    """None unless a time was named."""
    provenance: Provenance

    def to_dict(self) -> dict[str, Any]:
        heading = {"format_version": FORMAT_VERSION, "confidential": True}
        return heading | {"findings": self.findings} | asdict(self)

    @property
    def findings(self) -> list[str]:
        """In plain words, the most important first."""
        return [str(finding) for finding in findings_of(self)]

    def to_json(self, path: str | Path) -> None:
        write_privately(path, json_text(self), [".json"])

    def to_html(self, path: str | Path) -> None:
        write_privately(path, audit_page(self), [".html", ".htm"])

    def _repr_html_(self) -> str:
        return notebook_cell(self)

    def __repr__(self) -> str:
        return (
            f"<Report (confidential): {self.verdict}, strongest attack's AUC "
            f"{self.membership.auc:.3f}, exact matches {self.exact_matches:,}>"
        )


def json_text(report: Report) -> str:
    return json.dumps(report.to_dict(), indent=2, allow_nan=False)
