"""What each mechanism assumes of its exact answers on two neighbouring tables.

A check takes the mechanism and both answers. It returns how far they are apart, as a share of what
the mechanism declared. A new mechanism needs a check here.
"""

import numpy as np

from dpsynth.private.mechanisms import GaussianMechanism, NoisyMax, Thresholding


def _gaussian(mechanism, ours, theirs):
    return np.linalg.norm(ours - theirs) / mechanism.sensitivity


def _thresholding(mechanism, ours, theirs):
    first, second = dict(ours), dict(theirs)
    shared = np.linalg.norm([first[key] - second[key] for key in first.keys() & second.keys()])
    lone = sum((first | second)[key] for key in first.keys() ^ second.keys())
    # A key that came twice would get two chances to pass.
    repeated = len(first) < len(ours) or len(second) < len(theirs)
    return np.inf if repeated else max(shared, lone) / mechanism.max_rows


def _noisy_max(mechanism, ours, theirs):
    return np.abs(ours - theirs).max(initial=0)


MOVEMENT = {GaussianMechanism: _gaussian, Thresholding: _thresholding, NoisyMax: _noisy_max}
