"""The published encodings, read from histograms whose noise rounds to zero."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dpsynth.methods.neural.encodings import ENCODINGS, Cells, fit_modes, vectorise
from tests.encoding.fits import task_of

ROWS = 6000


@cache
def columns():
    random = np.random.default_rng(0)
    coin, normal = random.random(ROWS), random.normal(size=ROWS)
    cells = {
        "two humps": np.where(coin < 0.4, 20 + 2 * normal, 80 + 5 * normal).round(1),
        "one hump": (50 + 8 * normal).round(1),
        "mixed": np.select([coin < 0.4, coin < 0.55], [0, np.nan], (200 + 30 * normal).round()),
        "spike in a hump": np.where(coin < 0.15, 200, (200 + 30 * normal).round()),
        "long tail": np.exp(6 + 1.5 * normal).round(),
        "two values": coin.round().astype(int),
        "codes": random.choice([1, 2, 3, 5, 9], ROWS),
        "labels": random.choice(list("abcde"), ROWS),
    }
    return {column.name: column for column in task_of(pd.DataFrame(cells)).columns}


def encode(name, encoding):
    return vectorise(columns()[name], encoding)


def histogram(*humps):
    edges = np.linspace(-20, 120, 281)
    mass = sum(share * np.diff(stats.norm.cdf(edges, mean, sd)) for share, mean, sd in humps)
    return Cells((edges[1:] + edges[:-1]) / 2, np.diff(edges), mass / mass.sum())


@pytest.mark.parametrize(
    "humps",
    [[(1, 50, 10)], [(0.3, 20, 2), (0.7, 80, 5)], [(0.3, 0, 3), (0.4, 50, 1), (0.3, 90, 6)]],
    ids=["one", "two", "three"],
)
def test_the_modes_of_a_histogram_are_found_and_no_more(humps):
    modes = fit_modes(histogram(*humps), 6)
    found = np.column_stack([modes.weights, modes.means, modes.deviations])
    np.testing.assert_allclose(found[modes.means.argsort()], humps, rtol=0.05, atol=0.02)


@pytest.mark.parametrize("encoding", ["modes", "mixed", "mixed-plus"])
def test_each_hump_has_a_flag_and_a_scale_of_its_own(encoding):
    vectors, shares = encode("two humps", encoding), columns()["two humps"].shares
    assert shares @ vectors.flags == pytest.approx([0.4, 0.6], abs=0.03)
    narrow, wide = (vectors.scalars[flag == 1, 0] for flag in vectors.flags.T)
    assert (np.diff(narrow) > 0).all()
    assert (np.diff(wide) > 0).all()
    assert np.ptp(narrow) == pytest.approx(np.ptp(wide), rel=0.3)  # their values', 2 to 5


@pytest.mark.parametrize("encoding", ["min-max", "quantile", "modes", "mixed", "mixed-plus"])
def test_one_hump_is_one_rising_scalar(encoding):
    vectors = encode("one hump", encoding)
    assert (vectors.flags.shape[1], vectors.scalars.shape[1]) == (0, 1)
    assert (np.diff(vectors.scalars[:, 0]) > 0).all()


def lone_shares(name, encoding):
    """Of the modes that are one bin each."""
    flags = encode(name, encoding).flags
    return sorted(columns()[name].shares @ flags[:, flags.sum(axis=0) == 1])


@pytest.mark.parametrize("encoding", ["mixed", "mixed-plus"])
def test_a_spike_and_a_gap_are_modes_of_a_mixed_column(encoding):
    assert lone_shares("mixed", encoding) == pytest.approx([0.15, 0.4], abs=0.03)
    assert lone_shares("spike in a hump", encoding) == pytest.approx([0.16], abs=0.03)


def test_min_max_sets_a_gap_apart_but_takes_a_spike_for_a_number():
    assert lone_shares("mixed", "min-max") == pytest.approx([0.15], abs=0.03)


def test_min_max_keeps_distances_and_quantiles_do_not():
    steps = np.diff(encode("two humps", "min-max").scalars[:, 0])
    assert steps.max() > 0.6 * steps.sum()
    for name in ("two humps", "long tail"):
        shares = columns()[name].shares
        scores = stats.norm.ppf(shares.cumsum() - shares / 2)
        assert encode(name, "quantile").scalars[:, 0] == pytest.approx(scores, rel=0.1, abs=0.02)


def test_a_long_tail_is_drawn_in_by_the_mixed_encoding_alone():
    plain, drawn_in = (encode("long tail", encoding) for encoding in ("modes", "mixed"))
    assert drawn_in.flags.shape[1] < plain.flags.shape[1]  # it needs fewer modes
    plain, same = (encode("two humps", encoding) for encoding in ("modes", "mixed"))
    np.testing.assert_allclose(plain.scalars, same.scalars)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_no_two_bins_share_a_vector_and_few_values_stay_one_hots(encoding):
    for name, column in columns().items():
        vectors = encode(name, encoding)
        for scalars in (vectors.scalars, vectors.scores):
            encoded = np.hstack([vectors.flags, scalars])
            assert np.abs(encoded).max() <= 4.001
            assert len(np.unique(encoded, axis=0)) == column.size
        if encoding == "one-hot" or name in ("two values", "codes", "labels"):
            np.testing.assert_array_equal(encoded, np.eye(column.size))
