"""The matrix products of the audit's neighbour search, on a GPU."""

import numpy as np

from audits.neighbours import Search
from dpsynth.arrays import Floats, Ints
from dpsynth.private.devices import running_on

_QUERY_BLOCK = 8192  # against a block of references, 256 MiB of products


def search_on(device: str) -> Search | None:
    return _smallest_on_gpu if device == "cuda" else None


def _smallest_on_gpu(queries: Floats, references: Floats, count: int) -> tuple[Floats, Ints]:
    """Only the least products come back, since moving them all would outlast working them out."""
    import torch

    best = np.empty((len(queries), count), np.float32)
    places = np.empty((len(queries), count), np.intp)
    with running_on("cuda"):
        others = torch.as_tensor(references).T
        for first in range(0, len(queries), _QUERY_BLOCK):
            block = slice(first, first + _QUERY_BLOCK)
            products = torch.as_tensor(queries[block]) @ others
            for rank in range(count):  # unlike topk, min gives the first of equals
                least, place = products.min(dim=1)
                best[block, rank], places[block, rank] = least.cpu().numpy(), place.cpu().numpy()
                products.scatter_(1, place[:, None], torch.inf)
    return best, places
