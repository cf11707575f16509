"""The synthesizers, by name. A neural one is a line here and a file in `models/`."""

import pkgutil
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # the command line lists the names, and must start without NumPy
    from dpsynth.arrays import Floats
    from dpsynth.models.generator import Generator
    from dpsynth.models.mixture import Stored

TRAINERS = ("pate", "dpsgd")


class Network(NamedTuple):
    home: str
    """Named rather than imported, since each brings torch with it."""
    trainers: tuple[str, ...] = TRAINERS
    """The first is its default."""


NETWORKS = {
    "pategan": Network("pategan:PateGan", ("pate",)),
    "ctgan": Network("ctgan:CtGan"),
    "ctabgan": Network("ctabgan:CtabGan"),
    "ctabgan-plus": Network("ctabgan:CtabGanPlus"),
    "tablegan": Network("tablegan:TableGan"),
    "medgan": Network("medgan:MedGan"),
    "tvae": Network("tvae:Tvae", ("dpsgd",)),
    "autogan": Network("medgan:AutoGan"),
    "autodiff": Network("autodiff:AutoDiff"),
    "tabddpm": Network("tabddpm:TabDdpm", ("dpsgd",)),
    "stasy": Network("stasy:Stasy", ("dpsgd",)),
}
HISTORIES = "timeautodiff"
METHODS = ("auto", "marginal", *NETWORKS, HISTORIES)
CUSTOM = "custom"
"""What receipts and the ledger call a user's own generator."""


def generator_class(method: str) -> "type[Generator]":
    found: type[Generator] = pkgutil.resolve_name(f"dpsynth.models.{NETWORKS[method].home}")
    return found


def restore_sampler(
    method: str, tensors: "Mapping[str, Floats]", widths: Sequence[int]
) -> "Stored":
    from dpsynth.models.mixture import Mixture

    if method == HISTORIES:
        from dpsynth.models.timeautodiff import TimeAutoDiff

        return TimeAutoDiff.from_tensors(tensors, widths)
    if method in ("marginal", CUSTOM):
        return Mixture.from_tensors(tensors, widths)
    return generator_class(method).from_tensors(tensors, widths)
