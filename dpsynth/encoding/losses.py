"""What a column's noisy histogram has lost, in figures and notes for the receipt."""

from collections.abc import Iterator

import numpy as np

from dpsynth.arrays import Floats
from dpsynth.encoding.histograms import Measurement, RangeHistogram
from dpsynth.private.expressions import MISSING, OTHER

_UNCERTAIN = 0.2
"""A mean gets a note if its standard error is this share of the values' mean distance from it."""


def mean_error(measured: Measurement) -> float | None:
    """The standard error that noise gives the mean of a histogram of numbers or times."""
    if not isinstance(histogram := measured.histogram, RangeHistogram) or measured.guessed:
        return None
    if not (rows := histogram.mass[1:].sum()):
        return None
    return float(np.sqrt(measured.variance[1:] @ _deviations(histogram) ** 2) / rows)


def notes_on_losses(measured: Measurement) -> Iterator[str]:
    """A sentence for each loss that an analyst could mistake for a fact about the real rows."""
    histogram, error = measured.histogram, mean_error(measured)
    if measured.guessed:
        yield (
            "Noise hid where its values lie, so one stand-in takes their place. Declare its bounds."
        )
    elif _is_constant(measured):
        hidden = 3 * np.sqrt(measured.variance[MISSING]) / histogram.mass.sum()
        if hidden * histogram.mass.sum() >= 1:
            yield (
                f"It came back constant. Another value, held by under about {percent(hidden)} of "
                "the rows, may have been lost in the noise."
            )
    elif error and isinstance(histogram, RangeHistogram):
        usual = np.average(np.abs(_deviations(histogram)), weights=histogram.mass[1:])
        if error > _UNCERTAIN * usual > 0:
            yield (
                f"Its mean is uncertain, by about {percent(error / usual)} of its values' usual "
                "distance from it. A larger ε or declared bounds would help."
            )
    for share, side in zip(
        measured.clamped, ("below its minimum", "above its maximum"), strict=True
    ):
        if share:
            yield f"About {percent(share)} of its values lie {side}, and were moved to it."
    if measured.unlisted_share:
        yield (
            f"About {percent(measured.unlisted_share)} of its cells hold a label that the schema "
            "does not list, and were taken as missing."
        )
    if measured.doubtful_share:
        yield (
            f"Perhaps {percent(measured.doubtful_share)} of its cells hold labels too rare to "
            "learn, which were left out. List its labels in a schema to keep them."
        )


def percent(share: float) -> str:
    """A rough share, from 1% to 100%."""
    return f"{min(max(share, 0.01), 1):.0%}"


def _deviations(histogram: RangeHistogram) -> Floats:
    """How far each cell's centre lies from the mean."""
    centres = (histogram.edges[:-1] + (np.diff(histogram.edges) - 1) / 2) * histogram.step
    return np.asarray(centres - np.average(centres, weights=histogram.mass[1:]))


def _is_constant(measured: Measurement) -> bool:
    histogram = measured.histogram
    cells = np.flatnonzero(histogram.mass)
    if len(cells) != 1 or cells[0] == MISSING or measured.words or measured.doubtful_share:
        return False
    if isinstance(histogram, RangeHistogram):
        is_difference = measured.quantity and measured.quantity.since
        return bool(np.diff(histogram.edges)[cells[0] - 1] == 1 and not is_difference)
    return bool(cells[0] != OTHER)
