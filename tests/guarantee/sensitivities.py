"""What each mechanism assumes of its true answers on two neighbouring tables.

A check takes the mechanism's arguments in both fits, by name. It returns how far the true answers
moved, as a share of what was declared. A new mechanism needs a check here.
"""

import numpy as np


def _gaussian(ours, theirs):
    return np.linalg.norm(ours["sums"] - theirs["sums"]) / ours["sensitivity"]


def _threshold(ours, theirs):
    first, second = (
        dict(zip(arguments["keys"].to_pylist(), arguments["counts"], strict=True))
        for arguments in (ours, theirs)
    )
    shared = np.linalg.norm([first[key] - second[key] for key in first.keys() & second.keys()])
    lone = sum((first | second)[key] for key in first.keys() ^ second.keys())
    # A key that came twice would get two chances to pass.
    repeated = len(first) < len(ours["keys"]) or len(second) < len(theirs["keys"])
    return np.inf if repeated else max(shared, lone) / ours["max_rows"]


def _noisy_max(ours, theirs):
    return np.abs(ours["votes"] - theirs["votes"]).max(initial=0)


MOVEMENT = {
    "gaussian": _gaussian,
    "threshold": _threshold,
    "noisy_max": _noisy_max,
    "scheduled": _gaussian,
}
