"""What the user asked a fit to do, checked before any budget is spent."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING

from dpsynth.devices import check_device, choose_device, running_on
from dpsynth.errors import InputError
from dpsynth.methods import CUSTOM, HISTORIES, METHODS, NETWORKS, TRAINERS, generator_class
from dpsynth.training.settings import DpsgdSettings, MarginalSettings, PateSettings, read_settings

if TYPE_CHECKING:
    from dpsynth.models.generator import Generator

LEAST_EPSILON = 1e-3
DELTA_RANGE = (1e-30, 1e-3)
DEFAULT_WARM_START = 0.8
MOST_NEURAL_COLUMNS = 400
MOST_HISTORY_COLUMNS = 100


@dataclass(frozen=True)
class Recipe:
    method: str
    epsilon: float
    delta: float
    warm_start: float
    """The share of the training budget that goes to marginals before a network trains."""
    settings: MarginalSettings | PateSettings | DpsgdSettings
    """Their type says which trainer runs."""
    generator: "type[Generator] | None" = None
    device: str = "cpu"
    """Where a network trains: cpu or cuda."""

    @property
    def neural(self) -> bool:
        return not isinstance(self.settings, MarginalSettings)

    def check_width(self, columns: int) -> None:
        if self.method == HISTORIES and columns > MOST_HISTORY_COLUMNS:
            raise InputError(
                f"Histories can have at most {MOST_HISTORY_COLUMNS} columns. Keep only those that "
                "you need, or leave out --time."
            )
        if self.neural and columns > MOST_NEURAL_COLUMNS:
            raise InputError(
                f"{self.method} takes at most {MOST_NEURAL_COLUMNS} columns. Use the default "
                "method, or keep only the columns that you need."
            )


def check_guarantee(epsilon: float, delta: float) -> None:
    if not isinstance(epsilon, Real) or not float(epsilon) >= LEAST_EPSILON:
        raise InputError(
            f"epsilon must be a number of at least {LEAST_EPSILON}, not {epsilon!r}. "
            "1 is a strong guarantee, and 10 a weak one."
        )
    low, high = DELTA_RANGE
    if not isinstance(delta, Real) or not low <= float(delta) <= high:
        raise InputError(
            f"delta must be from {low:g} to {high:g}, not {delta!r}. It is the chance that the "
            "guarantee fails, so keep it well below one over the number of people."
        )


def make_recipe(
    method: "str | type[Generator]",
    epsilon: float,
    delta: float,
    privacy: str | None,
    warm_start: float | None,
    settings: Mapping[str, object],
    has_time: bool = False,
    device: str = "cpu",
) -> Recipe:
    check_guarantee(epsilon, delta)
    check_device(device)
    if privacy not in (None, *TRAINERS):
        raise InputError(f"--privacy takes {' or '.join(TRAINERS)}, not {privacy!r}.")
    # A sliver of a share would leave one of the two stages with no budget to divide.
    is_share = isinstance(warm_start, Real) and (warm_start in (0, 1) or 0.01 <= warm_start <= 0.99)
    if warm_start is not None and not is_share:
        raise InputError(
            f"The warm start is 0, 1 or a share from 0.01 to 0.99, not {warm_start!r}."
        )
    share = DEFAULT_WARM_START if warm_start is None else warm_start
    if has_time or method == HISTORIES:
        _check_histories(method, privacy, has_time)
        read = read_settings(DpsgdSettings, settings, HISTORIES)
        return Recipe(HISTORIES, epsilon, delta, share, read, None, choose_device(device, True))
    if not isinstance(method, str):
        from dpsynth.custom import check_generator, default_trainer

        # Tried where it will train, so that a tensor left on the CPU costs no budget.
        with running_on(device := choose_device(device, True)):
            kind = check_generator(method)
        trainer = privacy or default_trainer(kind)
        if trainer == "pate" and not getattr(kind, "matches_moments", True):
            raise InputError(f"{kind.__name__} cannot be trained through its rows. Use dpsgd.")
        configured = _configure(kind, trainer, settings, kind.__name__)
        return Recipe(CUSTOM, epsilon, delta, share, *configured, device)
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose from: {', '.join(METHODS)}.")
    if method == "auto":
        # Marginals lead or draw level on every benchmark table, and a network on top adds nothing.
        asks_for_a_network = privacy or warm_start is not None or "aggregator" in settings
        method = "ctgan" if privacy == "dpsgd" else "pategan" if asks_for_a_network else "marginal"
    if method not in NETWORKS:
        if privacy or warm_start is not None:
            raise InputError(f"{method} trains no network. Leave out --privacy and --warm-start.")
        if device == "cuda":
            raise InputError(
                f"{method} trains no network, and runs on the CPU alone. Leave out the device, "
                "or choose a neural method such as ctgan."
            )
        return Recipe(
            method, epsilon, delta, 1.0, read_settings(MarginalSettings, settings, method)
        )
    trainers = NETWORKS[method].trainers
    if privacy and privacy not in trainers:
        raise InputError(
            f"{method} trains only under {trainers[0]}. Leave out --privacy, or use ctgan."
        )
    configured = _configure(generator_class(method), privacy or trainers[0], settings, method)
    return Recipe(method, epsilon, delta, share, *configured, choose_device(device, True))


def _check_histories(method: object, privacy: str | None, has_time: bool) -> None:
    if not has_time:
        raise InputError(f"{HISTORIES} makes people's histories. Give it --person and --time.")
    if method not in ("auto", HISTORIES):
        raise InputError(f"Only {HISTORIES} makes histories. Leave out the method, or --time.")
    if privacy == "pate":
        raise InputError(f"{HISTORIES} trains only under dpsgd. Leave out --privacy.")


def _configure(
    kind: "type[Generator]", trainer: str, given: Mapping[str, object], method: str
) -> "tuple[PateSettings | DpsgdSettings, type[Generator]]":
    """Share the settings between the trainer and the model."""
    trainers: type[PateSettings | DpsgdSettings] = (
        PateSettings if trainer == "pate" else DpsgdSettings
    )
    settings = read_settings(trainers, given, f"{method} under {trainer}", kind.choices)
    return settings, kind.choosing(
        {name: str(given[name]) for name in kind.choices if name in given}
    )
