"""Differentially private synthetic tables, with a ledger of the budget spent."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from accounting import BudgetExceededError, Ledger, LedgerError
    from dpsynth.auditing import audit, audit_method
    from dpsynth.errors import InputError
    from dpsynth.fit.budget import plan
    from dpsynth.fit.receipt import Receipt
    from dpsynth.methods.neural.models.critic import Critic
    from dpsynth.methods.neural.models.generator import Generator, RowModel
    from dpsynth.methods.neural.models.layers import Layout
    from dpsynth.releasing.keys import keygen
    from dpsynth.releasing.releaser import Release, release
    from dpsynth.releasing.verifying import approve, verify
    from dpsynth.synthesizer import Synthesizer, load, synthesize

__all__ = [
    "BudgetExceededError",
    "Critic",
    "Generator",
    "InputError",
    "Layout",
    "Ledger",
    "LedgerError",
    "Receipt",
    "Release",
    "RowModel",
    "Synthesizer",
    "approve",
    "audit",
    "audit_method",
    "keygen",
    "load",
    "plan",
    "release",
    "synthesize",
    "verify",
]

# DP-SGD needs MKL's reproducible mode, in which alignment does not change a product. MKL reads
# this once, on its first use.
os.environ.setdefault("MKL_CBWR", "AUTO")

# Imported on first use, so that `dpsynth --help` loads none of the numerical libraries.
_HOMES = {
    **dict.fromkeys(("BudgetExceededError", "Ledger", "LedgerError"), "accounting"),
    **dict.fromkeys(("Synthesizer", "load", "synthesize"), "dpsynth.synthesizer"),
    **dict.fromkeys(("Generator", "RowModel"), "dpsynth.methods.neural.models.generator"),
    **dict.fromkeys(("approve", "verify"), "dpsynth.releasing.verifying"),
    "keygen": "dpsynth.releasing.keys",
    "Critic": "dpsynth.methods.neural.models.critic",
    "Layout": "dpsynth.methods.neural.models.layers",
    "InputError": "dpsynth.errors",
    **dict.fromkeys(("audit", "audit_method"), "dpsynth.auditing"),
    **dict.fromkeys(("Release", "release"), "dpsynth.releasing.releaser"),
    "plan": "dpsynth.fit.budget",
    "Receipt": "dpsynth.fit.receipt",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dpsynth' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
