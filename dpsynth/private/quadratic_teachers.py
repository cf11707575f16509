"""One teacher for each person: a quadratic discriminator in closed form.

A teacher's score for a query is the sum, over pairs of different columns, of the product of the
two columns' likenesses between the query and the teacher's own row. It is what a discriminator on
pair features becomes after one gradient step from zero, and it takes two table look-ups a column.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from dpsynth.arrays import Floats, Ints
from dpsynth.private.partitions import Bins

MOST_QUERIES = 8192
"""Past this NumPy sums a row in pieces, whose rounding depends on the rows beside it."""


class QuadraticTeachers:
    """Holds public values only, and keeps nothing of the rows that it scores.

    `likeness[bin, query]` runs over the bins of all `columns`, one column after another.
    """

    def __init__(self, columns: Sequence[Bins], likeness: torch.Tensor) -> None:
        if likeness.shape[1] > MOST_QUERIES:
            raise ValueError(f"Teachers score at most {MOST_QUERIES} queries at a time.")
        self.columns = tuple(columns)
        self.queries = likeness.shape[1]
        self._first_bins = np.cumsum([0, *(column.size for column in columns[:-1])])
        # Teachers go to the rows, which may be on workers that have no GPU.
        self._likeness = likeness.detach().cpu().contiguous()
        self._squares = self._likeness.square()

    def score(self, codes: Ints) -> Floats:
        """Each row's score for each query, worked out from that row alone."""
        bins = torch.from_numpy(np.ascontiguousarray(codes + self._first_bins))
        sums = embedding_bag(bins, self._likeness, mode="sum")
        return sums.square_().sub_(embedding_bag(bins, self._squares, mode="sum")).numpy()
