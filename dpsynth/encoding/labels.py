"""Measures a column of labels, whether the schema lists them or they have to be found."""

import math
import re
from dataclasses import replace

import numpy as np

from dpsynth.arrays import Floats
from dpsynth.encoding.histograms import LabelHistogram, Measurement
from dpsynth.encoding.noisy_counts import (
    Z_CLEAR,
    Z_STRICT,
    ColumnBudget,
    outlier_tolerance,
    significant,
)
from dpsynth.encoding.notations import KindCounts
from dpsynth.private.expressions import FIRST_LABEL, MISSING, OTHER, Labels, Text
from dpsynth.private.mechanisms import NoisyCounts
from dpsynth.private.spellings import Kind
from dpsynth.schema.fields import Field
from dpsynth.schema.notation import USUAL_TRUTHS, Notation

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_NAMIBIA = "NA"
"""A label among two-letter codes, and otherwise missing unless the schema says what is."""
_UNUSED = 4
"""The prior weight of a count of zero, which makes about a third of listed labels unused."""
_REACH, _EM_STEPS, _PRIOR_LABELS = 8, 100, 10
"""How many σ past the threshold counts are corrected, and how many labels Zipf's law counts for."""
_Z_NOTEWORTHY = 2.3
"""The z-score at which left-over rows earn a note, though not yet a pool."""


def measure_listed(field: Field, budget: ColumnBudget) -> Measurement:
    """Spend all that is left on a count of each label that the schema lists."""
    labels, notation = field.labels or (), field.notation
    if notation.type == "string":
        found = _measure(Labels(field.name, labels), labels, notation, budget)
        alike = len({_spelled_as(label).type for label in labels}) == 1
        return typed(found) if alike and field.type is None else found
    values = tuple(notation.read(label) or 0.0 for label in labels)
    reading = replace(notation, decimal_mark=field.decimal_mark or ".")
    return _measure(Labels(field.name, labels, reading), values, notation, budget)


def measure_boolean(field: Field, budget: ColumnBudget) -> Measurement:
    """Count a boolean's values, after finding their spellings if the schema leaves them out."""
    falses, trues = field.false_values, field.true_values
    if not (falses and trues):
        spellings = Labels(field.name, tuple(text for pair in USUAL_TRUTHS for text in pair))
        counts = significant(budget.count(spellings, budget.price(1 / 40, most=0.3)))
        false, true = USUAL_TRUTHS[counts[FIRST_LABEL:].reshape(-1, 2).sum(axis=1).argmax()]
        falses, trues = (
            falses or ("false" if false in trues else false,),
            trues or ("true" if true in falses else true,),
        )
    allowed = set(map(field.value_of, field.labels or ())) or {0.0, 1.0}
    truths = dict.fromkeys(falses, 0.0) | dict.fromkeys(trues, 1.0)
    listed = {text: truth for text, truth in truths.items() if truth in allowed}
    notation = Notation("boolean", truth=(falses[0], trues[0]))
    return _measure(Labels(field.name, tuple(listed)), tuple(listed.values()), notation, budget)


def release_labels(name: str, budget: ColumnBudget, cost: float) -> dict[str, int]:
    """The texts that pass the threshold, with their noisy counts."""
    return {str(text): rows for text, rows in budget.keys(Text(name), cost).counts.items() if text}


def find_labels(field: Field, kinds: KindCounts, budget: ColumnBudget, cost: float) -> Measurement:
    """Release the labels that pass the threshold. The rows that they leave over are the pool."""
    found = budget.keys(Text(field.name, keep=_NAMIBIA if field.missing is None else ""), cost)
    estimates = posterior_means(np.array([*found.counts.values()]), found.sigma, found.threshold)
    counts = dict(zip(map(str, found.counts), estimates.tolist(), strict=True))
    others = counts.keys() - {"", _NAMIBIA}
    is_country = len(others) > 1 and all(re.fullmatch("[A-Z]{2}", label) for label in others)
    seems_missing = counts.get(_NAMIBIA, 0.0) if field.missing is None else 0.0
    # Empty cells may be too few to pass.
    missing = counts.pop("", 0.0 if seems_missing else kinds.of(Kind.MISSING))
    if seems_missing and not is_country:
        missing += counts.pop(_NAMIBIA)
    # Two earlier answers tell how many cells are filled. In a small table the second is sharper.
    fills = [(budget.rows - missing, budget.rows_sigma**2 + bool(missing) * found.sigma**2)]
    if (filled := np.delete(kinds.counts, Kind.MISSING)).any():
        fills.append(
            (filled.sum() + is_country * seems_missing, np.count_nonzero(filled) * kinds.sigma**2)
        )
    pools = [
        (cells - sum(counts.values()), variance + len(counts) * found.sigma**2)
        for cells, variance in fills
    ]
    pool, pool_variance = max(pools, key=lambda each: each[0] / math.sqrt(each[1]))
    doubtful = 0.0
    if (counts or missing) and pool < (Z_CLEAR + 0.5) * math.sqrt(pool_variance) + 0.5:
        if pool > max(_Z_NOTEWORTHY * math.sqrt(pool_variance), 0.02 * budget.rows):
            doubtful = min(float(pool) / budget.rows, 1.0)
        pool = 0
    mass = np.array([missing, pool, *counts.values()], dtype=np.float64)
    variance = np.full(len(mass), found.sigma**2)
    variance[OTHER] = pool_variance
    labels = tuple(counts)
    histogram = LabelHistogram(Notation(), mass, labels)
    return Measurement(histogram, Labels(field.name, labels), variance, doubtful_share=doubtful)


def coverage(found: Measurement) -> float:
    """The share of the filled cells that hold a released label."""
    mass = found.histogram.mass
    return float(1 - mass[OTHER] / mass[OTHER:].sum()) if mass[OTHER] else 1.0


def typed(found: Measurement, keep_pool: bool = True) -> Measurement:
    """Retype labels as booleans or integers, if all but a few outliers spell them."""
    assert isinstance(found.partition, Labels)
    texts, mass = found.partition.labels, found.histogram.mass
    commonest = texts[mass[FIRST_LABEL:].argmax()] if texts else ""
    notation = _spelled_as(commonest)
    fits = [_spelled_as(text).type == notation.type for text in texts]
    kept = mass * np.array([True, False, *fits])
    lost = (mass - kept)[OTHER if keep_pool else FIRST_LABEL :].sum()
    if notation.type == "string" or lost > outlier_tolerance(mass.sum()):
        return found
    # An outlier's cell has no mass, and takes the commonest value so as to hold a valid one.
    spelled = [text if fit else commonest for text, fit in zip(texts, fits, strict=True)]
    values = tuple(notation.read(text) or 0.0 for text in spelled)
    return replace(found, histogram=LabelHistogram(notation, kept, values))


def _spelled_as(text: str) -> Notation:
    if text.lower() in ("false", "true"):
        truth = next((pair for pair in USUAL_TRUTHS if text in pair), Notation.truth)
        return Notation("boolean", truth=truth)
    return Notation("integer" if _INTEGER.fullmatch(text) else "string")


def _measure(
    partition: Labels,
    values: tuple[str, ...] | tuple[float, ...],
    notation: Notation,
    budget: ColumnBudget,
) -> Measurement:
    noisy = budget.count(partition, budget.left)
    mass = _estimate(noisy, budget)
    unlisted = float(mass[OTHER])
    mass[MISSING], mass[OTHER] = mass[MISSING] + unlisted, 0
    variance = np.full(partition.size, noisy.sigma**2)
    histogram = LabelHistogram(notation, mass, values)
    # Later queries must count unlisted labels where the histogram now has them.
    partition = replace(partition, unlisted=MISSING)
    return Measurement(histogram, partition, variance, unlisted / max(mass.sum(), 1))


def _estimate(noisy: NoisyCounts, budget: ColumnBudget) -> Floats:
    """Keep the clear counts, and share what they leave of the rows among the faint labels."""
    is_label = np.arange(len(noisy.values)) >= FIRST_LABEL
    there = is_label | (noisy.values > Z_STRICT * noisy.sigma)
    mass = np.where(there, noisy.values, 0.0)
    excess = mass.sum() - budget.rows
    mass[there] -= excess / (there.sum() + (budget.rows_sigma / noisy.sigma) ** 2)
    faint = there & (mass < Z_CLEAR * noisy.sigma)
    if faint.any():
        shares = posterior_means(mass, noisy.sigma)[faint] + 1e-12
        mass[faint] = max(mass[faint].sum(), noisy.sigma / 4) * shares / shares.sum()
    return mass


def posterior_means(counts: Floats, sigma: float, threshold: float = -math.inf) -> Floats:
    """Empirical Bayes estimates of labels' true counts, from noisy ones that reached `threshold`.

    A label that only just passed was probably lifted by noise. How far depends on how many labels
    lie just below, so their distribution is fitted by EM to the likelihood given release, and is
    drawn toward Zipf's law. A posterior mean is not biased by selection (Efron, 2011).
    """
    start = max(threshold - 0.5, 0) / sigma
    scores, estimates = counts / sigma, counts.astype(np.float64)
    near = scores < start + _REACH
    if not near.any():
        return estimates
    grid = np.arange(0, start + _REACH + 3, 0.125)
    released = np.array([math.erfc(z / 2**0.5) / 2 for z in (threshold - 0.5) / sigma - grid])
    released = released.clip(1e-300)
    prior = released * (1 / (1 + grid) ** 2 + (grid == 0) * _UNUSED)
    prior /= prior.sum()
    values, places, repeats = np.unique(
        scores[near].clip(-_REACH), return_inverse=True, return_counts=True
    )
    likelihoods = np.exp(-((values[:, None] - grid) ** 2) / 2) / released
    weights = prior
    for _ in range(_EM_STEPS):
        posteriors = likelihoods * weights
        posteriors /= posteriors.sum(axis=1, keepdims=True)
        weights = repeats @ posteriors + _PRIOR_LABELS * prior
    estimates[near] = sigma * (posteriors @ grid)[places]
    return estimates
