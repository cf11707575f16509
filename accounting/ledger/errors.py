"""The ledger's two refusals. Each message names the cause and a remedy."""


class LedgerError(Exception):
    """The request or the ledger is at fault, whatever the budget."""


class BudgetExceededError(Exception):
    """The charge would take an account past its cap. `largest_epsilon` would not; it may be 0."""

    def __init__(self, message: str, largest_epsilon: float) -> None:
        super().__init__(message, largest_epsilon)  # both, so that it survives pickling
        self.largest_epsilon = largest_epsilon

    def __str__(self) -> str:
        return str(self.args[0])
