"""Audits of files and frames. They read real rows without noise, and are no part of a fit."""

from dpsynth.auditing.auditor import audit, audit_own, write_report
from dpsynth.auditing.methods import audit_method

__all__ = ["audit", "audit_method", "audit_own", "write_report"]
