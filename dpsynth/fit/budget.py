"""How a fit divides its budget, and how fine a picture it aims for.

Everything follows from public facts and the noisy row count.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from dpsynth.encoding.binning import Resolution, signal_to_noise
from dpsynth.encoding.columns import weight
from dpsynth.schema.fields import Field

_MOST_BINS = 2048
_MOST_NEURAL_BINS = 600
_AMPLE_SNR, _AMPLE_ROWS = 12_000, 200_000
_MOST_NEURAL_ROWS = 4_000_000  # whose codes DP-SGD holds in memory
_TOO_FAINT = 120
"""Below about this snr, benchmark tables come out no closer than their shuffled columns."""


@dataclass(frozen=True)
class BudgetPlan:
    fields: Sequence[Field]
    rows: float
    mu_squared: float
    max_rows: int = 1

    @property
    def sigma(self) -> float:
        """The noise on each count, were the whole budget spent on one histogram a column."""
        return self.rows / self.snr

    @property
    def snr(self) -> float:
        """The rows, in units of that noise."""
        return signal_to_noise(self.rows, len(self.fields), self.mu_squared, self.max_rows)

    @property
    def mostly_noise(self) -> bool:
        return self.snr < _TOO_FAINT

    @property
    def rows_needed(self) -> float:
        """About where a table of these columns stops being mostly noise."""
        return _TOO_FAINT * self.sigma

    @property
    def histogram_share(self) -> float:
        """The histograms come first: a faint table has little else to give."""
        need = sum(map(weight, self.fields)) / len(self.fields)
        odds = 0.12 * need * (2000 / self.snr) ** 0.6
        return min(max(odds / (1 + odds), 0.05), 0.85)

    def training_share(self, neural: bool) -> float:
        """The share of the people whom a trainer needs. More would cost time and change nothing."""
        wanted = max(_AMPLE_SNR * self.sigma, _AMPLE_ROWS)
        share = min(wanted, _MOST_NEURAL_ROWS if neural else math.inf) / self.rows
        return share if share < 0.8 else 1.0

    def resolution(self, neural: bool) -> Resolution:
        # A network is compared on every pair of bins, and gains nothing from very fine ones.
        most = max(2, (_MOST_NEURAL_BINS if neural else _MOST_BINS) // len(self.fields))
        ranges = 20 if self.snr > 8000 and not neural else 10 if self.snr > 200 else 5
        labels = min(max(most, 4 if neural else 8), 128)
        return Resolution(min(ranges, most), labels, least_mass=max(1, 4 * self.sigma))
