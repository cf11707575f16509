"""Measures a column of labels, whether the schema lists them or they have to be found."""

import math

import numpy as np

from dpsynth.arrays import Floats
from dpsynth.encoding.allowance import Allowance
from dpsynth.encoding.evidence import CLEAR, PHANTOM, believed, with_total
from dpsynth.encoding.findings import Measured
from dpsynth.encoding.histograms import LabelHistogram
from dpsynth.private.keys import Texts
from dpsynth.private.mechanisms import NoisyCounts
from dpsynth.private.partitions import FIRST_LABEL, MISSING, OTHER, Labels
from dpsynth.tables.fields import Field
from dpsynth.tables.notation import Notation

USUAL_TRUTHS = (
    *(("false", "true"), ("False", "True"), ("FALSE", "TRUE"), ("0", "1"), ("F", "T")),
    *(("no", "yes"), ("No", "Yes"), ("NO", "YES"), ("N", "Y")),
)


def measure_listed(field: Field, allowance: Allowance) -> Measured:
    labels, notation = field.labels or (), field.notation
    numbers = tuple(notation.read(label) or 0.0 for label in labels)
    values = labels if notation.type == "string" else numbers
    return _measure(Labels(field.name, labels), values, notation, allowance)


def measure_boolean(field: Field, allowance: Allowance) -> Measured:
    falses, trues = field.false_values, field.true_values
    if not (falses and trues):
        spellings = Labels(field.name, tuple(text for pair in USUAL_TRUTHS for text in pair))
        counts = believed(allowance.count(spellings, allowance.price(1 / 40, most=0.3)))
        false, true = USUAL_TRUTHS[counts[FIRST_LABEL:].reshape(-1, 2).sum(axis=1).argmax()]
        falses, trues = falses or (false,), trues or (true,)
    values = (0.0,) * len(falses) + (1.0,) * len(trues)
    notation = Notation("boolean", truth=(falses[0], trues[0]))
    return _measure(Labels(field.name, falses + trues), values, notation, allowance)


def find_labels(name: str, allowance: Allowance, cost: float) -> Measured:
    """Release the labels that pass the threshold. The rows that they leave over are the pool."""
    found = allowance.keys(Texts(name), cost)
    counts = {str(label): count for label, count in found.counts.items()}
    missing = counts.pop("", 0)
    pool = allowance.rows - missing - sum(counts.values())
    pool_variance = len(found.counts) * found.sigma**2 + allowance.rows_sigma**2
    if found.counts and pool < CLEAR * math.sqrt(pool_variance) + 0.5:
        pool = 0
    mass = np.array([missing, pool, *counts.values()], dtype=np.float64)
    variance = np.full(len(mass), found.sigma**2)
    variance[OTHER] = pool_variance
    labels = tuple(counts)
    return Measured(LabelHistogram(Notation(), mass, labels), Labels(name, labels), variance)


def _measure(
    partition: Labels,
    values: tuple[str, ...] | tuple[float, ...],
    notation: Notation,
    allowance: Allowance,
) -> Measured:
    noisy = allowance.count(partition, allowance.left)
    mass = _estimate(noisy, allowance)
    unlisted = float(mass[OTHER])
    mass[MISSING], mass[OTHER] = mass[MISSING] + unlisted, 0
    variance = np.full(partition.size, noisy.sigma**2)
    histogram = LabelHistogram(notation, mass, values)
    return Measured(histogram, partition, variance, unlisted / mass.sum())


def _estimate(noisy: NoisyCounts, allowance: Allowance) -> Floats:
    """Keep the clear counts, and share what they leave of the rows among the faint labels."""
    is_label = np.arange(len(noisy.values)) >= FIRST_LABEL
    there = is_label | (noisy.values > PHANTOM * noisy.sigma)
    mass = np.where(there, noisy.values, 0.0)
    excess = mass.sum() - allowance.rows
    mass[there] -= excess / (there.sum() + (allowance.rows_sigma / noisy.sigma) ** 2)
    faint = there & (mass < CLEAR * noisy.sigma)
    if faint.any():
        mass[faint] = with_total(mass[faint], max(mass[faint].sum(), noisy.sigma / 4))
    return mass
