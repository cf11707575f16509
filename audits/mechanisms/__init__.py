"""Audits a mechanism itself, on tables made for the purpose. No real row is involved."""

from audits.mechanisms.auditing import MechanismAudit, audit_mechanism
from audits.mechanisms.subject import Bound, FitAndSample

__all__ = ["Bound", "FitAndSample", "MechanismAudit", "audit_mechanism"]
