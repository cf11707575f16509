"""Audits a mechanism itself, on tables made for the purpose. No real row is involved."""

from audits.mechanisms.auditing import audit_mechanism
from audits.mechanisms.results import Bound, MechanismAudit
from audits.mechanisms.subject import FitAndSample

__all__ = ["Bound", "FitAndSample", "MechanismAudit", "audit_mechanism"]
