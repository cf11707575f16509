"""Audits of files and frames. They read real rows without noise, and are no part of a fit."""

from dpsynth.auditing.auditor import audit, audit_own, write_report

__all__ = ["audit", "audit_own", "write_report"]
