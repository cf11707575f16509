"""The ledger: how much of each dataset's privacy budget has been spent."""

from accounting.ledger.accounts import Account, Entry
from accounting.ledger.chain import Verification
from accounting.ledger.errors import BudgetExceededError, LedgerError
from accounting.ledger.ledger import Charge, Ledger

__all__ = [
    "Account",
    "BudgetExceededError",
    "Charge",
    "Entry",
    "Ledger",
    "LedgerError",
    "Verification",
]
