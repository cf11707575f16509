"""A simulation of the chance that a label held by one person is released."""

import numpy as np
import pytest
from scipy import stats

from accounting import Cost
from dpsynth.private.expressions import Text
from tests.guarantee.tables import door

DELTA = 0.05
PEOPLE, QUERIES = 5000, 19


@pytest.mark.parametrize(
    ("rows", "labels", "max_rows", "near_delta"),
    [(1, 1, 1, True), (5, 1, 5, False), (5, 5, 5, True), (40, 1, 5, False), (40, 40, 5, True)],
)
def test_the_chance_that_any_of_a_persons_own_labels_is_released(
    rows, labels, max_rows, near_delta
):
    owners = np.repeat(np.arange(PEOPLE), rows)
    texts = [f"{owner}/{row % labels}" for row, owner in enumerate(owners)]
    table = door({"who": owners, "x": texts}, Cost(100, 0.99), "who", max_rows)
    exposed = 0
    for _ in range(QUERIES):
        noisy = table.keys(Text("x"), Cost(0.25, DELTA))
        exposed += len({label.partition("/")[0] for label in noisy.counts})

    kept_labels = min(labels, max_rows)
    needed = noisy.threshold - max_rows / kept_labels - 0.5  # the noise is rounded
    chance = 1 - stats.norm.cdf(needed / (2 * max_rows)) ** kept_labels
    least, most = stats.binom.interval(1 - 1e-9, PEOPLE * QUERIES, chance)
    assert least <= exposed <= most
    assert chance <= DELTA
    assert (chance > 0.7 * DELTA) == near_delta


def test_released_labels_do_not_follow_the_order_of_the_rows():
    noisy = door({"x": ["z", "z", "m", "m", "a", "a"]}).keys(Text("x"), Cost(1e6, 1e-9))
    assert list(noisy.counts.items()) == [("a", 2), ("m", 2), ("z", 2)]


def test_without_noise_one_persons_label_is_still_held_back():
    table = door({"who": [*"aaa", *"bbbc"], "x": [*"xxx", *"yyyy"]}, person="who", max_rows=3)
    assert table.keys(Text("x"), Cost(1e12, 1e-9)).counts == {"y": 4}
