"""How much is held at a time, and the sizes past which a file is taken for damaged or hostile.

All were set by hand, the maxima far above real use. Tests lower them to reach long tables' paths.
The checks here are given sizes, never cells, and only refuse.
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


def check_columns(count: int) -> None:
    """Refuse a table that is too wide."""
    if count > MAX_COLUMNS:
        raise InputError(
            f"The table has more than {MAX_COLUMNS:,} columns. Keep only those that you need."
        )


def check_cells(count: int, limit: int) -> None:
    """Refuse a table whose rows times columns pass `limit`."""
    if count > limit:
        raise InputError(
            f"The table spans more than {limit:,} cells. Keep only the columns that you need, "
            "and clear any stray cells far from the table."
        )


def check_unpacked(unpacked_bytes: int, packed_bytes: int, is_streamed: bool = False) -> None:
    """Refuse a decompression bomb, or a file too large to hold unless it `is_streamed`."""
    plausible = max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed_bytes)
    limit = plausible if is_streamed else min(MAX_UNPACKED_BYTES, plausible)
    if unpacked_bytes > limit:
        raise InputError(
            f"The file holds more than {limit // 2**20:,} MiB once unpacked, the limit for a file "
            "of its size. Keep only the columns that you need, or pass a frame from Python."
        )


def cell_too_long(place: str) -> InputError:
    """The error for a cell of more than `MAX_CELL_CHARACTERS` in a line or column."""
    return InputError(
        f"{place} has a cell of more than {MAX_CELL_CHARACTERS:,} characters. "
        "Shorten the cell, or remove its column."
    )
