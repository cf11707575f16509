"""The error that users can put right themselves."""


class InputError(ValueError):
    """Bad input or usage. The message names the cause and a remedy, and never quotes a cell."""
