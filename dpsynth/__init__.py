"""Differentially private synthetic tables, with a ledger of the budget spent."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from accounting import BudgetExceededError, Ledger, LedgerError
    from dpsynth.errors import InputError
    from dpsynth.planning import plan
    from dpsynth.receipt import Receipt
    from dpsynth.synthesizer import Synthesizer, load, synthesize

__all__ = [
    "BudgetExceededError",
    "InputError",
    "Ledger",
    "LedgerError",
    "Receipt",
    "Synthesizer",
    "load",
    "plan",
    "synthesize",
]

# Imported on first use, so that `dpsynth --help` loads none of the numerical libraries.
_HOMES = {
    **dict.fromkeys(("BudgetExceededError", "Ledger", "LedgerError"), "accounting"),
    **dict.fromkeys(("Synthesizer", "load", "synthesize"), "dpsynth.synthesizer"),
    "InputError": "dpsynth.errors",
    "plan": "dpsynth.planning",
    "Receipt": "dpsynth.receipt",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dpsynth' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
