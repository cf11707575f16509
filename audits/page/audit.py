"""An audit's report as a page."""

from typing import TYPE_CHECKING

from audits import power
from audits.findings import findings_of
from audits.page import audit_figures
from audits.page.rendering import render

if TYPE_CHECKING:
    from audits.report import Report


def audit_page(report: "Report") -> str:
    findings = findings_of(report)
    return render("audit.html", report=report, findings=findings, draw=audit_figures, power=power)


def notebook_cell(report: "Report") -> str:
    """The findings, and the page in a frame of its own, where its style reaches nothing else."""
    return render("notebook.html", findings=findings_of(report), page=audit_page(report))
