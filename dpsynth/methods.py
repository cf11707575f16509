"""The synthesizers, by name. A neural one is a line here and a file in `models/`."""

import pkgutil
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from dpsynth.arrays import Floats
from dpsynth.models.mixture import Mixture, Sampler

if TYPE_CHECKING:
    from dpsynth.models.generator import Generator

# Named rather than imported, since each brings torch with it.
GENERATORS = {"pategan": "dpsynth.models.pategan:PateGan"}
METHODS = ("auto", "marginal", *GENERATORS)


def generator_class(method: str) -> "type[Generator]":
    found: type[Generator] = pkgutil.resolve_name(GENERATORS[method])
    return found


def restore_sampler(method: str, tensors: Mapping[str, Floats], widths: Sequence[int]) -> Sampler:
    if method == "marginal":
        return Mixture.from_tensors(tensors, widths)
    return generator_class(method).from_tensors(tensors, widths)
