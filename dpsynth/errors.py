"""The error that users can put right themselves."""

NO_RANGES = (
    "A condition lists exact values: repeat --where, or in Python give a list or a range(). "
    "Otherwise sample without it, and filter the rows."
)


class InputError(ValueError):
    """Bad input or usage. The message names the cause and a remedy, and never quotes a cell."""
