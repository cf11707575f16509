"""Keeps what was used lately in memory, and the rest in a file that has no name.

The file holds private cells. Having no name, it cannot be opened by others or outlive the process.
"""

import pickle
import tempfile
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import IO, Any, TypeVar

from dpsynth.errors import InputError

T = TypeVar("T")
MOST_BYTES = 400 * 2**20


class Shelf:
    """Values must not change once they are here. Their `nbytes`, if any, is their size."""

    def __init__(self) -> None:
        self._held: OrderedDict[Hashable, tuple[Any, int, bool]] = OrderedDict()
        self._bytes = 0
        self._offsets: dict[Hashable, int] = {}
        self._file: IO[bytes] | None = None

    def put(self, key: Hashable, value: Any, can_be_remade: bool = False) -> None:
        size = getattr(value, "nbytes", 0)
        self._held[key] = value, size, can_be_remade
        self._bytes += size
        while self._bytes > MOST_BYTES and len(self._held) > 1:
            self._evict()

    def get(self, key: Hashable) -> Any:
        if key in self._held:
            self._held.move_to_end(key)
            return self._held[key][0]
        offset = self._offsets[key]
        assert self._file is not None
        self._file.seek(offset)
        self.put(key, value := pickle.load(self._file))
        return value

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        if key in self._held or key in self._offsets:
            found: T = self.get(key)
            return found
        self.put(key, value := make(), can_be_remade=True)
        return value

    def clear_memory(self) -> None:
        """Make room for another shelf, if this one is large enough to matter."""
        while self._bytes > MOST_BYTES // 4:
            self._evict()

    def _evict(self) -> None:
        key, (value, size, can_be_remade) = self._held.popitem(last=False)
        self._bytes -= size
        if key in self._offsets:
            return
        # A full disk must not cost a fit that is paid for, if it can go on more slowly.
        with suppress(*[InputError] * can_be_remade):
            self._write(key, value)

    def _write(self, key: Hashable, value: Any) -> None:
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            offset = self._file.seek(0, 2)
            pickle.dump(value, self._file, protocol=5)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"Cannot keep the table in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR "
                "to a folder with more room."
            ) from None
        self._offsets[key] = offset

    def __del__(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
