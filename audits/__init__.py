"""Judges synthetic tables, whoever made them. It takes frames and callables, and knows no models.

An audit reads real rows without noise, so all that it returns is confidential.
"""

from audits.auditing import audit
from audits.errors import AuditError
from audits.report import Report

__all__ = ["AuditError", "Report", "audit"]
