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
    assert np.bincount(cells).tolist() == [1, 0, 400, 119, 120, 120, 120, 121]


def test_the_rare_values_of_a_sparse_column_get_all_the_ranges():
    values = np.r_[np.zeros(9500), 1:501]
    cells = ranges_of(values, equal_mass_cuts(values, 10))
    assert np.bincount(cells).tolist() == [0, 0, 9500, 49, *[50] * 8, 51]
    assert not len(equal_mass_cuts(np.array([np.nan]), 10))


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
    bounds = {"= 0": 0, "< 2": 1, "< 3": 2, "< 4": 3, "< 5": 4, "≥ 5": 6}
    assert pay.states == list(bounds)
    later = frames[0].pay[frames[0].year > 2000]
    shares = pd.cut(later, [-1, *bounds.values()]).value_counts(normalize=True, sort=False)
    assert np.sum(pay.real, axis=0) == pytest.approx(shares)


def test_the_page_has_a_letter_for_the_most_states_that_a_column_can_have():
    spikes, rest = np.repeat([10, 30, 50, 70], 105), np.linspace(0.5, 99.5, 79)
    pay = np.random.default_rng(0).permutation(np.r_[spikes, rest, np.nan])
    frame = pd.DataFrame({"who": np.arange(500) // 50, "year": np.arange(500) % 50, "pay": pay})
    held_back = frame.assign(who=frame.who + 10, year=frame.year + 1)
    report = audits.audit(frame, held_back, frame, person="who", time="year")
    assert len(report.histories.transitions[0].states) == 14
    assert "<b>N</b>" in report.html()


def test_the_gate_can_use_them_with_numpy_alone():
    script = "import sys, audits.binning; assert not {'pandas', 'scipy'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True)
