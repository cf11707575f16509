"""The errors that users can put right themselves: bad input, and too little memory."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

NO_RANGES = (
    "A condition lists exact values: repeat --where, or in Python give a list or a range(). "
    "Otherwise sample without it, and filter the rows."
)


class InputError(ValueError):
    """Bad input or usage. The message names the cause and a remedy, and never quotes a cell."""


NOT_CHARGED = "This step charged no budget."
CHARGED = "The budget was charged and is not refunded, so another run is a new charge."
ALREADY_CHARGED = "The fit's budget was charged earlier, and using its model costs nothing more."

# Torch, threads and the loader of shared libraries have no exception class for it.
_SYMPTOMS = re.compile(
    r"can't allocate memory|not enough memory|out of memory|bad_alloc"
    r"|can't start new thread|failed to launch worker thread|failed to map segment",
    re.IGNORECASE,
)


class OutOfMemoryError(InputError, MemoryError):
    """The job needs more memory than the process may have."""


def is_out_of_memory(error: Exception) -> bool:
    """Whether `error` is some library's way of saying that an allocation failed."""
    return (
        isinstance(error, MemoryError)
        or getattr(error, "errno", None) == errno.ENOMEM
        or bool(_SYMPTOMS.search(str(error)))
    )


@contextmanager
def explaining_memory(budget: str) -> Iterator[None]:
    """Raise OutOfMemoryError if the block runs out of memory. `budget` says what was charged.

    The library's own message is dropped, since the size that it names can show the row count.
    """
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or not is_out_of_memory(error):
            raise
        raise OutOfMemoryError(
            f"There is not enough memory. {budget} Allow the process more, or use fewer columns "
            "or rows."
        ) from None
