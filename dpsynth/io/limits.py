"""Size limits, set far above real use, that stop a damaged or hostile file early."""

from dpsynth.errors import InputError

MAX_COLUMNS = 2_000
MAX_CELL_CHARACTERS = 100_000
MAX_LINE_CHARACTERS = 2**22
MAX_CELLS = 500_000_000
"""Of a table that is held whole."""
MAX_STREAMED_CELLS = 10**11
PART_CELLS, PART_ROWS = 16_000_000, 2**20
MAX_SHEET_CELLS = 50_000_000
MAX_UNPACKED_BYTES = 2 * 2**30

# Past the allowance, real tables do not unpack to this many times their size.
MAX_EXPANSION = 200
EXPANSION_ALLOWANCE_BYTES = 256 * 2**20

# Past the allowance, real sheets fill more than one cell in this many.
MAX_SHEET_SPARSITY = 100
SHEET_ALLOWANCE_CELLS = 1_000_000


def part_rows(columns: int) -> int:
    return max(1, min(PART_ROWS, PART_CELLS // columns))


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"The table has more than {MAX_COLUMNS:,} columns. Keep only those that you need."
        )


def check_cells(count: int, limit: int) -> None:
    if count > limit:
        raise InputError(
            f"The table spans more than {limit:,} cells. Keep only the columns that you need, "
            "and clear any stray cells far from the table."
        )


def check_sheets(spanned: int, filled: int) -> None:
    """Refuse sheets whose rectangles would take far more memory than their filled cells."""
    plausible = max(SHEET_ALLOWANCE_CELLS, MAX_SHEET_SPARSITY * filled)
    check_cells(spanned, min(MAX_SHEET_CELLS, plausible))


def check_unpacked(unpacked_bytes: int, packed_bytes: int, streamed: bool = False) -> None:
    plausible = max(EXPANSION_ALLOWANCE_BYTES, MAX_EXPANSION * packed_bytes)
    limit = plausible if streamed else min(MAX_UNPACKED_BYTES, plausible)
    if unpacked_bytes > limit:
        raise InputError(
            f"The file holds more than {limit // 2**20:,} MiB once unpacked, the limit for a file "
            "of its size. Keep only the columns that you need, or pass a frame from Python."
        )


def row_too_long() -> InputError:
    """The error for a line of more than `MAX_LINE_CHARACTERS`."""
    return InputError("A row is longer than 4 MiB. Remove columns of long text.")


def cell_too_long(place: str) -> InputError:
    return InputError(
        f"{place} has a cell of more than {MAX_CELL_CHARACTERS:,} characters. "
        "Shorten the cell, or remove its column."
    )
