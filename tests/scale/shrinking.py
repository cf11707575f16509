"""Limits so low that small tables take the paths of long ones."""

from operator import attrgetter

from dpsynth.fit import budget
from dpsynth.io import limits
from dpsynth.io.parts import joined


def in_parts(patch, rows=200, memory=20_000):
    patch.setattr(limits, "PART_ROWS", rows)
    patch.setattr(limits, "CACHE_BYTES", memory)


def in_blocks(patch, size, foot=1):
    patch.setattr(limits, "BLOCK_CHARACTERS", size)
    patch.setattr(limits, "FOOT_CHARACTERS", foot)


def thinning(patch, rows=500):
    patch.setattr(budget, "AMPLE_SNR", 0)
    patch.setattr(budget, "AMPLE_ROWS", rows)


def whole(parts):
    """All the parts as one table."""
    return joined(list(parts.map(attrgetter("raw"))))


def cells_of(parts):
    """Each column's texts, over all the parts."""
    raw = whole(parts)
    return {name: raw.cells[name].to_pylist() for name in raw.names}
