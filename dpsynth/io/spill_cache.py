"""Keeps what was used lately in memory, and the rest in a file that has no name.

The file holds private cells. Having no name, it cannot be opened by others or outlive the process.
"""

import os
import pickle
import tempfile
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import IO, Any, TypeVar

import numpy as np
import pyarrow as pa

from dpsynth.errors import InputError
from dpsynth.io import limits

T = TypeVar("T")


class SpillCache:
    """Values must not change once they are here. Their `nbytes`, if any, is their size.

    A full disk must not cost a fit that is paid for, so what cannot be written stays in memory.
    Whoever has yet to pay calls `check`.
    """

    def __init__(self) -> None:
        self._held: OrderedDict[Hashable, tuple[Any, int, bool]] = OrderedDict()
        self._bytes = 0
        self._places: dict[Hashable, int] = {}
        self._unwritten: dict[Hashable, Any] = {}
        self._file: IO[bytes] | None = None
        self._failure: str | None = None

    def put(self, key: Hashable, value: Any, can_be_remade: bool = False) -> None:
        """Keep a value. One that `can_be_remade` is dropped if there is no room for it."""
        size = getattr(value, "nbytes", 0)
        self._held[key] = value, size, can_be_remade
        self._bytes += size
        while self._bytes > limits.CACHE_BYTES and len(self._held) > 1:
            self._evict()

    def get(self, key: Hashable) -> Any:
        """The value that was put under `key`, from memory or from disk."""
        if key in self._held:
            self._held.move_to_end(key)
            return self._held[key][0]
        if key in self._unwritten:
            return self._unwritten[key]
        assert self._file is not None
        # Through a buffer, since a single read of the bare file may come up short.
        with open(self._file.fileno(), "rb", closefd=False) as file:
            file.seek(self._places[key])
            self.put(key, value := pickle.load(file))
        return value

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        """The value under `key`, which is made and kept if there is none."""
        if key in self._held or key in self._places:
            found: T = self.get(key)
            return found
        self.put(key, value := make(), can_be_remade=True)
        return value

    def clear_memory(self) -> None:
        """Make room for another cache, if this one is large enough to matter."""
        while self._bytes > limits.CACHE_BYTES // 4:
            self._evict()

    def check(self) -> None:
        """Raise if a write has failed."""
        if self._failure:
            raise InputError(
                f"Cannot keep the table in {_folder() or 'a temporary folder'}: {self._failure}. "
                "Set TMPDIR to a folder that you may write to, with room for the table."
            )

    def _evict(self) -> None:
        key, (value, size, can_be_remade) = self._held.popitem(last=False)
        self._bytes -= size
        if key not in self._places and not self._failure:
            try:
                self._write(key, value)
            except OSError as error:
                self._failure = error.strerror or "the write failed"
        if key not in self._places and not can_be_remade:
            self._unwritten[key] = value

    def _write(self, key: Hashable, value: Any) -> None:
        # Unbuffered, or what a failed write left behind would fail every later read too.
        self._file = self._file or tempfile.TemporaryFile(buffering=0, dir=_folder())  # noqa: SIM115
        start = self._file.seek(0, os.SEEK_END)
        left = memoryview(pickle.dumps(value, protocol=5))
        while left:
            left = left[self._file.write(left) :]
        self._places[key] = start

    def __del__(self) -> None:
        if self._file:
            self._file.close()


class SpilledCells(Mapping[str, pa.DictionaryArray]):
    """Columns by name, kept in a cache with the narrowest indices that will do."""

    def __init__(self, cells: Mapping[str, pa.DictionaryArray], cache: SpillCache) -> None:
        self._cache, self._keys = cache, {name: object() for name in cells}
        for name, column in cells.items():
            width = np.min_scalar_type(-len(column.dictionary) - 1)
            indices = column.indices.cast(pa.from_numpy_dtype(width), safe=False)
            narrow = pa.DictionaryArray.from_arrays(indices, column.dictionary, safe=False)
            cache.put(self._keys[name], narrow)

    def __getitem__(self, name: str) -> pa.DictionaryArray:
        return self._cache.get(self._keys[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


def _folder() -> str | None:
    """Python would pass over a TMPDIR that fails, and put private cells where no one chose."""
    return os.environ.get("TMPDIR") or None
