"""Judges synthetic tables, whoever made them. It takes frames and callables, and knows no models.

An audit reads real rows without noise, so all that it returns is confidential.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from audits.auditing import audit
    from audits.errors import AuditError
    from audits.report.page import Report

__all__ = ["AuditError", "Report", "audit"]

# Imported on first use, so that a release can draw its card without loading scikit-learn.
_HOMES = {"audit": "auditing", "AuditError": "errors", "Report": "report.page"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'audits' has no attribute {name!r}")
    return getattr(importlib.import_module(f"audits.{_HOMES[name]}"), name)
