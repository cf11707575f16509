"""Every way to fit, with settings that keep it short."""

import functools
import math
from dataclasses import replace

import numpy as np
from torch import nn

import dpsynth
from accounting import calibrate_noise
from dpsynth import registry
from dpsynth.methods.base import TRAINERS, Method
from dpsynth.methods.linked.timeautodiff import TimeAutoDiff
from dpsynth.methods.linked.timeline import Support, Timeline
from dpsynth.methods.neural import dpsgd
from dpsynth.methods.neural.models.diffusion import LatentScore
from dpsynth.methods.neural.models.row_diffusion import Stasy, TabDdpm
from dpsynth.registry import CUSTOM, stored_method

_BUILT_IN = {name: stored_method(name) for name in registry.METHODS}
NETWORKS = {name: one.generator for name, one in _BUILT_IN.items() if hasattr(one, "generator")}
HISTORIES = "timeautodiff"
_BRIEF = {"rounds": 2, "steps": 2, "queries": 32, "batch_size": 16}
BRIEF_SETTINGS = {"pate": _BRIEF, "dpsgd": {"steps": 3, "batch_size": 64}}


class OwnGenerator(dpsynth.Generator):
    def __init__(self, layout):
        super().__init__(layout)
        # Its batch statistics are of generated rows alone, so they are allowed.
        self.network = nn.Sequential(
            nn.Linear(self.noise_size, 8), nn.BatchNorm1d(8), nn.Linear(8, layout.bins)
        )

    def logits(self, noise):
        return self.network(noise)


class OwnRowModel(dpsynth.RowModel):
    noise_size = draws = 4

    def __init__(self, layout):
        super().__init__(layout)
        self.encoder, self.decoder = nn.Linear(layout.bins, 4), nn.Linear(4, layout.bins)

    def logits(self, noise):
        return self.decoder(noise)

    def losses(self, rows, draws):
        return self.surprise(self.logits(self.encoder(rows) + draws), rows)


def _brief(method, trainer, **choices):
    return {"method": method, "privacy": trainer, "settings": BRIEF_SETTINGS[trainer] | choices}


_WITHOUT_NETWORKS = {
    name: {"method": name, "settings": {}}
    for name in _BUILT_IN
    if name not in (*NETWORKS, HISTORIES)
} | {"marginal": {"method": "marginal", "settings": {"steps": 3, "components": 4}}}

METHODS = _WITHOUT_NETWORKS | {
    "pategan from scratch": {"method": "pategan", "warm_start": 0, "settings": _BRIEF},
    "pategan": {"method": "pategan", "settings": _BRIEF},
    "pategan laplace": {
        "method": "pategan",
        "warm_start": 0,
        "settings": _BRIEF | {"aggregator": "laplace", "rounds": 6},
    },
    "ctgan dpsgd from scratch": _brief("ctgan", "dpsgd") | {"warm_start": 0},
}
"""One for each way of asking about the rows, and so every registered method that has no network."""

NETWORK_FITS = {
    f"{name} {trainer}": _brief(name, trainer)
    for name, network in NETWORKS.items()
    for trainer in network.trainers
} | {
    f"{kind.__name__} {trainer}": _brief(kind, trainer)
    for kind in (OwnGenerator, OwnRowModel)
    for trainer in TRAINERS
}
"""Every network under each of its trainers."""

NETWORK_FITS |= {
    f"autodiff {variant} {sampler} {trainer}": _brief(
        "autodiff", trainer, variant=variant, sampler=sampler
    )
    for variant, sampler, trainer in [
        ("stasy", "euler-maruyama", "dpsgd"),
        ("tab", "flow", "dpsgd"),
        ("tab", "euler-maruyama", "pate"),
        ("med", "flow", "pate"),
        ("med", "euler-maruyama", "dpsgd"),
    ]
}  # with the defaults, every pair of a variant, a sampler and a trainer

HISTORY_FIT = _brief(HISTORIES, "dpsgd")
"""It needs a person and a time as well."""

EVERY_FIT = _WITHOUT_NETWORKS | NETWORK_FITS


def history_network(widths, steps, time=0):
    """Untrained, with its last column fixed."""
    one = np.ones(1)
    support = Support(0 * one, np.array([steps]), 1, 1)
    lengths = np.full(steps, 1 / steps)
    timeline = Timeline(support, np.array([0]), one, lengths, np.array([1, 2]), one)
    fixed = np.arange(len(widths)) == len(widths) - 1
    return TimeAutoDiff(dpsynth.Layout.one_hot(widths), timeline, time, fixed)


def name_on_receipt(method):
    return method["method"] if isinstance(method["method"], str) else CUSTOM


def set_effort(patch, effort, kind=Method):
    """As if each fit by that kind of method were given `--set effort`, unless it has its own."""
    construct = kind.__init__

    def with_effort(method, name, options=None):
        options = options and replace(options, settings={"effort": effort, **options.settings})
        construct(method, name, options)

    patch.setattr(kind, "__init__", with_effort)


def shorten(patch):
    """Cut training and sampling short. Their length has no bearing on privacy."""
    set_effort(patch, 0.005)
    patch.setattr(LatentScore, "euler_steps", 12)
    patch.setattr(Stasy, "sampling_steps", 4)
    patch.setattr(TabDdpm, "sampling_steps", 2)
    patch.setattr(dpsgd, "calibrate_noise", _calibrate_roughly)


_calibrate = functools.cache(calibrate_noise)


def _calibrate_roughly(rate, steps, mu, slack):
    """Rounded toward more noise, so that fits can share a search. Each is still charged in full."""
    rate = min(1.0, 2.0 ** math.ceil(math.log2(rate)))
    mu, slack = 2.0 ** math.floor(math.log2(0.99 * mu)), 10.0 ** math.floor(math.log10(slack))
    return _calibrate(rate, steps, mu, slack)
