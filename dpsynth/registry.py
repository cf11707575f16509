"""The synthesizers, by name. A new one is a file under `methods/`, and a line here."""

import pkgutil
from typing import TYPE_CHECKING

from dpsynth.errors import InputError

if TYPE_CHECKING:  # the command line lists the names, and must start without NumPy
    from dpsynth.methods.base import Method, Options
    from dpsynth.methods.neural.models.generator import Generator

METHODS = {
    "marginal": "marginal.method:Marginal",
    "pategan": "neural.models.pategan:PateGan",
    "ctgan": "neural.models.ctgan:CtGan",
    "ctabgan": "neural.models.dcgan:CtabGan",
    "ctabgan-plus": "neural.models.dcgan:CtabGanPlus",
    "tablegan": "neural.models.dcgan:TableGan",
    "medgan": "neural.models.autoencoders:MedGan",
    "tvae": "neural.models.autoencoders:Tvae",
    "autogan": "neural.models.autoencoders:AutoGan",
    "autodiff": "neural.models.diffusion:AutoDiff",
    "tabddpm": "neural.models.row_diffusion:TabDdpm",
    "stasy": "neural.models.row_diffusion:Stasy",
    "timeautodiff": "linked.method:Histories",
}
"""Each is `module:Class` under `dpsynth.methods`: a `Method` or a `Generator`, imported on use."""
CUSTOM = "custom"
"""What receipts and the ledger call a user's own generator."""


def choose_method(method: "str | type[Generator]", options: "Options") -> "Method":
    """The method that a user asked for, set up with their options. Refuses any that do not fit."""
    if method == "auto":
        # Marginals lead or draw level on every benchmark table, and a network on top adds nothing.
        asks_for_a_network = options.privacy or options.warm_start is not None
        method = "pategan" if asks_for_a_network or "aggregator" in options.settings else "marginal"
        method = "ctgan" if options.privacy == "dpsgd" else method
        method = "timeautodiff" if options.has_time else method
    if not isinstance(method, str):
        from dpsynth.methods.neural.custom import Custom

        return Custom(CUSTOM, options, method)
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose from: auto, {', '.join(METHODS)}.")
    return _built_in(method, options)


def stored_method(name: str) -> "Method":
    """The method that can restore a model file, given the name on its receipt."""
    from dpsynth.methods.base import Method

    if name not in (*METHODS, CUSTOM):
        raise InputError(f"The model was made by a method called {name!r}. Upgrade dpsynth for it.")
    return Method(name) if name == CUSTOM else _built_in(name, None)


def _built_in(name: str, options: "Options | None") -> "Method":
    """Import a registered method. A bare generator gets the neural trainers around it."""
    from dpsynth.methods.base import Method

    kind = pkgutil.resolve_name(f"dpsynth.methods.{METHODS[name]}")
    if issubclass(kind, Method):
        method: Method = kind(name, options)
        return method
    from dpsynth.methods.neural.method import Neural

    return Neural(name, options, kind)
