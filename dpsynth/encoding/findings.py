"""What a survey finds out about one column, and the account that the receipt gives of it."""

from dataclasses import dataclass

from dpsynth.arrays import Floats
from dpsynth.encoding.histograms import Histogram
from dpsynth.private.expressions import Labels, Quantity, Ranges


@dataclass(frozen=True, eq=False)
class Measured:
    """A histogram, with the partition whose cells it counts and each count's noise variance."""

    histogram: Histogram
    partition: Labels | Ranges
    variance: Floats
    unlisted_share: float = 0.0
    """Roughly the share of rows whose label the schema does not list."""
    doubtful_share: float = 0.0
    """The share that released labels seem to leave over, if noise could also explain it."""
    guessed: bool = False
    """Noise hid where the values lie, so one stand-in takes their place."""

    @property
    def quantity(self) -> Quantity | None:
        """What was read from each row, unless it was a label."""
        value = self.partition.value if isinstance(self.partition, Ranges) else None
        return value if isinstance(value, Quantity) else None


@dataclass(frozen=True)
class ColumnOrigin:
    name: str
    type: str
    declared: tuple[str, ...]
    paid_for: tuple[str, ...]
    pooled_share: float = 0.0
    """Roughly the share of rows whose label was too rare to release."""
    artificial: bool = False
    notes: tuple[str, ...] = ()
