"""How much is held at a time, and the sizes past which a file is taken for damaged or hostile.

All were set by hand, the maxima far above real use. Tests lower them to reach long tables' paths.
"""

from dpsynth.errors import InputError

PART_CELLS, PART_ROWS = 16_000_000, 2**20
CACHE_BYTES = 400 * 2**20
DATABASE_BATCH_CELLS = 1_000_000
BLOCK_CHARACTERS, PARSER_BLOCK_BYTES = 48 * 2**20, 2**22
FOOT_CHARACTERS = 2**20
"""The last block has at least so many, so that a row of totals is never in an earlier one."""

CONNECT_SECONDS, POLL_SECONDS = 10, 1
PATIENCE_SECONDS = 120
"""Long enough for a Dask worker to be replaced, since giving up loses a fit that is paid for."""

MAX_COLUMNS = 2_000
MAX_CELL_CHARACTERS, MAX_LINE_CHARACTERS = 100_000, 2**22
MAX_STREAMED_CELLS = 10**11
MAX_CELLS, MAX_UNPACKED_BYTES = 500_000_000, 2 * 2**30
"""Of a table that is held whole."""
MAX_EXPANSION, FREE_EXPANSION_BYTES = 200, 256 * 2**20
"""Past so many bytes, real tables do not unpack to so many times their size."""
MAX_SHEET_CELLS = 50_000_000
MAX_SHEET_SPARSITY, FREE_SHEET_CELLS = 100, 1_000_000
"""Past so many cells, real sheets fill more than one in so many."""


def part_rows(columns: int) -> int:
    """How many rows of so many columns fill a part."""
    return max(1, min(PART_ROWS, PART_CELLS // columns))


def row_too_long() -> InputError:
    """The error for a line of more than `MAX_LINE_CHARACTERS`."""
    return InputError("A row is longer than 4 MiB. Remove columns of long text.")
