"""The one interface of every method: what it is asked, what it is given, and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from dpsynth.arrays import Floats
from dpsynth.encoding.binning import BinnedColumn, signal_to_noise
from dpsynth.errors import InputError
from dpsynth.io.limits import MAX_COLUMNS
from dpsynth.methods.settings import Settings, read_settings
from dpsynth.progress import Progress
from dpsynth.sampling.decoder import Decoder, Link
from dpsynth.sampling.devices import check_device
from dpsynth.sampling.samplers import Mixture, Sampler
from dpsynth.schema.fields import Field
from dpsynth.schema.rules import Rule
from dpsynth.schema.unit import Unit

if TYPE_CHECKING:
    from dpsynth.private.table import PrivateTable

TRAINERS = ("pate", "dpsgd")
_MOST_SNR = 50_000  # past this, noise no longer limits a model on the benchmark tables


@dataclass(frozen=True)
class Options:
    """What the user asked of a method. See `Synthesizer`."""

    privacy: str | None = None
    warm_start: float | None = None
    settings: Mapping[str, object] = field(default_factory=dict)
    device: str = "cpu"
    has_time: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.settings, Mapping):
            raise InputError('settings must map names to values, as in {"rounds": 4}.')
        check_device(self.device)
        if self.privacy not in (None, *TRAINERS):
            raise InputError(f"--privacy takes {' or '.join(TRAINERS)}, not {self.privacy!r}.")
        # A tiny share would leave one of the two stages with no budget to divide.
        share = self.warm_start
        is_share = isinstance(share, Real) and (share in (0, 1) or 0.01 <= share <= 0.99)
        if share is not None and not is_share:
            raise InputError(f"The warm start is 0, 1 or a share from 0.01 to 0.99, not {share!r}.")


@dataclass(frozen=True)
class Task:
    """What a method trains on: the private table, and all that has been learnt of it so far."""

    table: "PrivateTable"
    """Its `remaining` budget is the method's to spend."""
    columns: Sequence[BinnedColumn]
    """The columns with two or more bins, if any. A model gives a bin for each, in this order."""
    rows: float
    """The noisy count of the rows that queries see."""
    people: float
    """The noisy count of the people who have those rows."""
    target: int | None
    """The place among `columns` of the one that users will predict."""
    decoder: Decoder
    unit: Unit
    progress: Progress
    end_stage: Callable[[str], None]
    """Puts what has been spent since the last call on the receipt, under a name."""

    @property
    def widths(self) -> list[int]:
        """Each column's number of bins."""
        return [column.size for column in self.columns]

    def thinned(self, share: float) -> "Task":
        """The same task on a secret sample of the people, with every count scaled to suit."""
        if share == 1:
            return self
        columns = [
            replace(column, cells=column.cells * share, variance=column.variance * share**2)
            for column in self.columns
        ]
        table, rows, people = self.table.thinned(share), self.rows * share, self.people * share
        return replace(self, table=table, columns=columns, rows=rows, people=people)

    def snr(self, budget: float) -> float:
        """The signal-to-noise ratio that `budget` gives, within the range where it matters."""
        snr = signal_to_noise(self.rows, len(self.columns), budget, self.table.max_rows)
        return min(max(snr, 1), _MOST_SNR)


class Trained(NamedTuple):
    """What a method learnt: a sampler, the links that its rows keep, and notes for the receipt."""

    method: str
    """The registered name of the method that can `restore` it: its own, unless it handed over."""
    sampler: Sampler
    links: Sequence[Link] = ()
    notes: Sequence[str] = ()
    max_rows: int | None = None
    """The most rows of one person that it used, if that is not the table's cap."""


class Method:
    """A synthesizer. A subclass gives `train`, and needs no more if its model is a `Mixture`.

    The constructor and `check` run before the charge, and refuse what could not be trained.
    """

    settings_type: ClassVar[type[Settings]] = Settings
    """A dataclass of what `--set` may change. `settings` is the user's instance of it."""
    neural: ClassVar[bool] = False
    """Whether it trains a network, and so gets fewer bins."""
    sequential: ClassVar[bool] = False
    """Whether it makes people's histories, and so needs a person and a time."""
    most_columns: ClassVar[int] = MAX_COLUMNS
    settings: Any

    def __init__(self, name: str, options: Options | None = None) -> None:
        """There are no `options` when a stored model is only to be restored."""
        self.name, self.device = name, "cpu"
        if options is None:
            return
        if self.sequential and not options.has_time:
            raise InputError(f"{name} makes people's histories. Give it --person and --time.")
        if options.has_time and not self.sequential:
            raise InputError("Only timeautodiff makes histories. Leave out the method, or --time.")
        self.configure(options)

    def configure(self, options: Options) -> None:
        """Take the options that apply, and refuse the rest."""
        if options.privacy or options.warm_start is not None:
            raise InputError(
                f"{self.name} trains no network. Leave out --privacy and --warm-start."
            )
        if options.device == "cuda":
            raise InputError(
                f"{self.name} trains no network, and runs on the CPU alone. Leave out the device, "
                "or choose a neural method such as ctgan."
            )
        self.settings = read_settings(self.settings_type, options.settings, self.name)

    def check(self, fields: Sequence[Field], rules: Sequence[Rule], unit: Unit) -> None:
        """Refuse a table that the method cannot take, by what is public about it."""
        if len(fields) > self.most_columns:
            raise InputError(
                f"{self.name} takes at most {self.most_columns} columns. Use the default "
                "method, or keep only the columns that you need."
            )

    def train(self, task: Task, random: np.random.Generator) -> Trained:
        """Spend what is left of `task.table`'s budget. `random` is public, so hides nothing."""
        raise NotImplementedError

    def restore(
        self, tensors: Mapping[str, Floats], widths: Sequence[int], document: Mapping[str, Any]
    ) -> Sampler:
        """The sampler whose `tensors()` and `details()` a model file holds."""
        return Mixture.from_tensors(tensors, widths)
