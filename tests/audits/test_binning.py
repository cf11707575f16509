"""The cuts, scales and ranks that the audit and the gate share."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import audits
from audits.binning import Scale, equal_mass_cuts, lag_correlation, length_cuts, ranges_of
from tests.audits.populations import careers


def test_ranges_have_equal_mass_and_a_spike_has_its_own():
    values = np.r_[np.nan, np.zeros(400), 1:601]
    cells = ranges_of(values, equal_mass_cuts(values, 5))
    assert np.bincount(cells).tolist() == [1, 0, 400, 199, 200, 201]


def test_a_length_that_no_one_has_gets_no_one_s_range():
    cuts = length_cuts(np.array([2, 2, 5]))
    assert ranges_of(np.arange(1, 8), cuts).tolist() == [1, 2, 3, 3, 4, 5, 5]
    many = length_cuts(np.arange(1, 161))
    assert (len(many), many[-1]) == (17, 161)


def test_a_scale_places_numbers_by_asinh_and_back():
    scale = Scale.of(np.array([1, np.nan, 5]))
    assert scale.position(np.array([3, 5])) == pytest.approx([0, np.arcsinh(1) / 2])
    assert scale.value_at(scale.position(np.array([-40, 7]))) == pytest.approx([-40, 7])


def test_the_lag_correlation_is_spearman_s():
    pairs = np.random.default_rng(0).integers(5, size=(2, 200)).cumsum(axis=0)
    assert lag_correlation(pairs) == pytest.approx(stats.spearmanr(*pairs).statistic)
    assert lag_correlation(np.array([[1, 1], [0, 2]])) is None


def test_transitions_name_their_ranges():
    frames = [careers(100, seed) for seed in range(3)]
    frames = [frame.assign(pay=np.maximum(frame.index % 10 - 3, 0)) for frame in frames]
    pay = audits.audit(*frames, person="who", time="year").histories.transitions[1]
    bounds = {"= 0": 0, "< 2": 1, "< 4": 3, "≥ 4": 6}
    assert pay.states == list(bounds)
    later = frames[0].pay[frames[0].year > 2000]
    shares = pd.cut(later, [-1, *bounds.values()]).value_counts(normalize=True, sort=False)
    assert np.sum(pay.real, axis=0) == pytest.approx(shares)


def test_the_gate_can_use_them_with_numpy_alone():
    script = "import sys, audits.binning; assert not {'pandas', 'scipy'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True)
