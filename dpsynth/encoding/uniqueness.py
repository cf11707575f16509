"""Keeps the schema's keys unique across all the parts of a synthetic table."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa

from dpsynth.arrays import Bools
from dpsynth.tables.rules import Rule, UniqueKey
from dpsynth.tables.writing import as_text

_LEAST_DRAW = 20_000
_MOST_DRAWS_FOR_A_ROW = 100


def keys_at_risk(rules: Sequence[Rule], distinct: Collection[set[str]]) -> list[UniqueKey]:
    """The keys that may repeat, given the sets of columns in which no two drawn rows agree."""
    keys = [rule for rule in rules if isinstance(rule, UniqueKey)]
    return [key for key in keys if not any(names <= set(key.columns) for names in distinct)]


def without_repeats(
    draw: Callable[[range], pa.Table], keys: Sequence[UniqueKey], rows: int, part_rows: int
) -> Iterator[pa.Table]:
    """Parts that hold `rows` rows with distinct keys, or fewer if the keys' values run out."""
    seen = [_Seen(key) for key in keys]
    drawn = done = 0
    while done < rows:
        count = min(max(rows - done, _LEAST_DRAW), part_rows)
        part = draw(range(drawn, drawn + count))
        for each in seen:
            part = part.filter(each.new_in(part))
        yield part.slice(0, rows - done)
        drawn, done = drawn + count, done + len(part)
        if done < rows and len(part) * _MOST_DRAWS_FOR_A_ROW < count:
            logging.getLogger("dpsynth").warning(
                "The key %s ran out of distinct values, so there are %s rows and not %s.",
                " or ".join(str(list(key.columns)) for key in keys),
                f"{done:,}",
                f"{rows:,}",
            )
            return


class _Seen:
    """The hashes of one key's values so far. A collision costs only another draw."""

    def __init__(self, key: UniqueKey) -> None:
        self._columns = key.columns
        self._hashes = np.zeros(1, np.uint64)

    def new_in(self, part: pa.Table) -> Bools:
        """Which rows bring a new value, as it is written. As in SQL, one with a gap always does."""
        from pandas.util import hash_pandas_object

        texts = {name: as_text(part[name], part.field(name)) for name in self._columns}
        frame = pa.table(texts).to_pandas()
        hashes, firsts = np.unique(hash_pandas_object(frame, index=False), return_index=True)
        fresh = self._hashes[np.searchsorted(self._hashes, hashes, "right") - 1] != hashes
        self._hashes = np.sort(np.append(self._hashes, hashes[fresh]), kind="stable")
        new: Bools = frame.isna().any(axis=1).to_numpy(copy=True)
        new[firsts[fresh]] = True
        return new
