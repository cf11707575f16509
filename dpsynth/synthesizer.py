"""The Python interface to a fit: `Synthesizer`, `synthesize` and `load`."""

import datetime as dt
import tempfile
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Never, Self

from accounting import DEFAULT_DELTA, Ledger
from dpsynth.errors import ALREADY_CHARGED, NOT_CHARGED, InputError, explaining_memory
from dpsynth.fit import fitting
from dpsynth.fit.config import FitConfig, check_guarantee
from dpsynth.fit.receipt import Receipt
from dpsynth.io.cluster import Client, connected
from dpsynth.io.paths import Files, inputs_of_fit, refuse_overlap
from dpsynth.io.reading import open_parts
from dpsynth.io.writing import to_frame
from dpsynth.methods.base import Method, Options
from dpsynth.private.session import Session, Source
from dpsynth.progress import Progress, check_progress, silent
from dpsynth.registry import choose_method
from dpsynth.sampling.constraints import Where
from dpsynth.sampling.model import Model, check_sampling
from dpsynth.sampling.model_file import load_model, save_model
from dpsynth.schema.table_schema import SchemaSource, load_schema
from dpsynth.schema.unit import choose_unit

if TYPE_CHECKING:
    from dpsynth.methods.neural.models.generator import Generator

Frame = Any
"""A pandas or Polars data frame, or an Arrow table."""


@dataclass(eq=False)
class Synthesizer:
    """Learns a table under an (ε, δ) guarantee, then gives any number of synthetic rows.

    `method` is a name, or your own subclass of `Generator`. `privacy` names a network's trainer,
    `warm_start` the share of its budget that goes to marginals first, and
    `settings` holds what the command line's `--set` does. A network trains on `device`: cpu,
    cuda, or auto for a GPU if there is one.
    """

    method: "str | type[Generator]" = "auto"
    _: KW_ONLY
    epsilon: float
    delta: float = DEFAULT_DELTA
    privacy: str | None = None
    warm_start: float | None = None
    settings: Mapping[str, object] | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        self._model: Model | None = None
        self._rows: int | None = None
        self._inputs: Files = {}  # not in the model, whose file must name no path

    @classmethod
    def from_options(cls, **options: Any) -> tuple[Self, dict[str, Any]]:
        """A synthesizer made from the keywords that are its own, and the rest, for `fit`."""
        own = {name: options.pop(name) for name in options.keys() & cls.__dataclass_fields__}
        return cls(**own), options

    def fit(
        self,
        data: Frame | str | Path,
        *,
        progress: Progress = silent,
        scheduler: str | Client = None,
        **options: Any,
    ) -> Self:
        """Charge ε to the dataset's account, and learn the table. Every call is a new charge.

        `scheduler` is a Dask scheduler's address, or a client. `options` are those of `prepare`.
        """
        check_progress(progress)
        with connected(scheduler) as client:
            config = self.prepare(data, client=client, **options)
            return self.run(config, config.open_session(), progress)

    @explaining_memory(NOT_CHARGED)
    def prepare(
        self,
        data: Frame | str | Path,
        *,
        schema: SchemaSource = None,
        dataset: str | None = None,
        ledger: Ledger | str | Path | None = None,
        person: str | None = None,
        max_rows_per_person: int | None = None,
        time: str | None = None,
        target: str | None = None,
        rows: int | None = None,
        table: str | None = None,
        encoding: str | None = None,
        client: Client = None,
        **unknown: Never,
    ) -> FitConfig:
        """The half of `fit` that reads and checks, and spends nothing.

        `rows` is how many rows `sample` gives unless told; by default, the noisy row count.
        `table` names the one to read, if `data` is a database's URL.
        `encoding` is that of a text file, if it is not Unicode.
        """
        for name in unknown:
            raise InputError(
                f"A fit has no option {name!r}. Correct its name or, if it is one of the method's "
                'settings, give it as in settings={"steps": 100}.'
            )
        method, declared = self.chosen_method(time is not None), load_schema(schema)
        today = dt.date.today()
        source = Source(open_parts(data, declared.names, table, client, encoding))
        check_sampling(rows, len(source.names))
        fields = declared.fields_for(source.names, source.stored_types)
        unique = [field.name for field in fields if field.unique]
        unit = choose_unit(source.names, person, max_rows_per_person, time, unique)
        ledger = ledger if isinstance(ledger, Ledger) else Ledger(ledger)
        inputs = inputs_of_fit(data, schema, ledger.location)
        return FitConfig(
            source,
            declared,
            unit,
            method,
            self.epsilon,
            self.delta,
            target,
            rows,
            ledger,
            dataset,
            inputs,
            today,
        )

    def chosen_method(self, sequential: bool) -> Method:
        """Check ε, δ and the method's options, for histories if `sequential` or else for rows."""
        check_guarantee(self.epsilon, self.delta)
        settings = {} if self.settings is None else self.settings
        options = Options(self.privacy, self.warm_start, settings, self.device, sequential)
        return choose_method(self.method, options)

    def run(self, config: FitConfig, session: Session, progress: Progress = silent) -> Self:
        """The half of `fit` that learns, once `config.open_session` has charged the ledger."""
        self._model = fitting.fit(config, session, progress)
        self._rows, self._inputs = config.rows, config.inputs
        return self

    @property
    def receipt(self) -> Receipt:
        """What the fit was charged, how it spent that, and what it learnt of each column."""
        return self.model.receipt

    @explaining_memory(ALREADY_CHARGED)
    def sample(
        self, rows: int | None = None, *, where: Where | None = None, seed: int | None = None
    ) -> Frame:
        """Draw rows, at no cost, as the kind of frame that was fitted (pandas for a file)."""
        table = self.model.sample(self._rows if rows is None else rows, where, seed)
        return to_frame(table, self.model.library)

    def write(
        self,
        path: str | Path,
        rows: int | None = None,
        *,
        where: Where | None = None,
        seed: int | None = None,
        scheduler: str | Client = None,
        force: bool = False,
    ) -> int:
        """Draw rows into a file, spelled as the real ones were. Returns how many.

        A loaded model cannot tell which file is the real table, so replaces none without `force`.
        """
        refuse_overlap(self._inputs, {"The synthetic table": Path(path)})
        rows = self._rows if rows is None else rows
        replace = force or bool(self._inputs)
        return self.model.write(Path(path), rows, where, seed, scheduler, replace=replace)

    def save(self, path: str | Path) -> None:
        """Write a model file, which replaces only a model. It is as safe to share as the rows."""
        refuse_overlap(self._inputs, {"The model": Path(path)})
        save_model(self.model, Path(path))

    @property
    def model(self) -> Model:
        """The fitted model. Raises `InputError` before `fit`."""
        if self._model is None:
            raise InputError("This synthesizer has not been fitted. Call fit first.")
        return self._model


def load(path: str | Path) -> Synthesizer:
    """A fitted `Synthesizer`, from a model file."""
    model = load_model(Path(path))
    receipt = model.receipt
    synthesizer = Synthesizer(receipt.method, epsilon=receipt.epsilon, delta=receipt.delta)
    synthesizer._model = model
    return synthesizer


def synthesize(
    data: Frame | str | Path, *, epsilon: float, seed: int | None = None, **options: Any
) -> Frame:
    """Fit and sample in one call. `options` are those of `Synthesizer` and of its `fit`.

    The receipt's notes, such as a column that had to be filled artificially, become warnings.
    """
    check_sampling(None, 1, seed)
    synthesizer, options = Synthesizer.from_options(epsilon=epsilon, **options)
    for note in synthesizer.fit(data, **options).receipt.all_notes:
        warnings.warn(note, stacklevel=2)
    return synthesizer.sample(seed=seed)


def keep_elsewhere(name: str, write: Callable[[Path], None]) -> Path | None:
    """Write an output that is paid for into a new temporary folder. Returns its path, if it can."""
    with suppress(InputError, OSError):
        write(path := Path(tempfile.mkdtemp(prefix="dpsynth-"), name))
        return path
    return None
