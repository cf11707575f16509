"""Measures a column of numbers among which some words recur, such as `<5`, `90+` or `refused`.

The numbers are measured and binned as any others, with the words among their missing cells. Each
word then gets a cell of its own, after the last range.
"""

import math
from dataclasses import replace

import numpy as np

from dpsynth.arrays import Bools, Floats
from dpsynth.encoding.histograms import Density, Measurement, RangeHistogram, WordCounts
from dpsynth.encoding.noisy_counts import Z_CLEAR, Z_STRICT, ColumnBudget
from dpsynth.encoding.ranges import measure_ranges
from dpsynth.private.expressions import (
    FIRST_LABEL,
    MAX_TICK,
    MISSING,
    OTHER,
    Crossed,
    Labels,
    Quantity,
    Ranges,
)
from dpsynth.schema.numerals import span_of

FEW_NUMBERS = 16
"""Up to this many different numbers among words are labels like the words."""
_COUNT_SHARE = 0.2
"""Of what is left, for counting the words, and the numbers that they may stand for."""


def measure_with_words(
    quantity: Quantity, words: tuple[str, ...], budget: ColumnBudget
) -> tuple[Measurement, float]:
    """Spend all of `budget` on the numbers and the words. Also gives the cells that are neither.

    No number is left where a word stands for it, unless a count shows that real ones lie there.
    """
    spans = [span for word in words if (span := span_of(word, quantity.notation.decimal_mark))]
    # Zero is counted apart, since tables that hide small counts as `<5` still show it.
    ends = [0.0, math.nextafter(0, 1), *(end for span in spans for end in span)]
    cuts = np.unique([end for end in ends if math.isfinite(end)])
    labels, ranges = Labels(quantity.column, words), Ranges(quantity, cuts)
    noisy = budget.count(Crossed(labels, ranges), _COUNT_SHARE * budget.left)
    counts = noisy.values.reshape(labels.size, ranges.size)
    starts = np.append(-np.inf, cuts)
    named = np.array([any(low <= start < high for low, high in spans) for start in starts])
    empty = named & (counts[OTHER, 1:] < Z_CLEAR * noisy.sigma)
    missing, unread = (
        float(rows * (rows > Z_STRICT * noisy.sigma)) for rows in counts[:FIRST_LABEL, MISSING]
    )
    rows = counts[FIRST_LABEL:, MISSING].clip(noisy.sigma)
    found = _without(measure_ranges(quantity, None, None, budget), cuts, empty)
    mass = np.append(missing + unread, found.histogram.mass[1:])
    histogram = replace(found.histogram, mass=mass)
    return replace(found, histogram=histogram, words=WordCounts(words, rows, noisy.sigma)), unread


def _without(found: Measurement, cuts: Floats, empty: Bools) -> Measurement:
    """Move the rows of each `empty` range between the cuts to the nearest cell that is left."""
    histogram, partition = found.histogram, found.partition
    assert isinstance(histogram, RangeHistogram)
    assert isinstance(partition, Ranges)
    nearest = np.rint(cuts / histogram.step).clip(-MAX_TICK, MAX_TICK)
    ticks = (nearest + (histogram.value_at(nearest) < cuts)).astype(np.int64)
    fine = Density(histogram.edges, histogram.mass[1:]).split(ticks)
    allowed = ~empty[np.searchsorted(ticks, fine.edges[:-1], "right")]
    if not len(kept := np.flatnonzero(allowed & (fine.mass > 0))):
        return found
    # Smoothing spreads rows past a sharp edge, so they belong just inside it.
    places = np.interp(np.arange(len(allowed)), kept, np.arange(len(kept)))
    mass = np.bincount(kept[np.rint(places).astype(np.intp)], fine.mass, len(allowed))
    variance = Density(histogram.edges, found.variance[1:]).split(ticks).mass
    return replace(
        found,
        histogram=replace(histogram, edges=fine.edges, mass=np.append(histogram.mass[0], mass)),
        partition=replace(partition, cuts=fine.edges[1:-1]),
        variance=np.append(found.variance[0], variance),
    )
