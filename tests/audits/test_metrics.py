"""Each measure against SciPy, scikit-learn or brute force. All seeds are fixed."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import jensenshannon
from sklearn import metrics

import audits
from audits.attacks import neighbours
from audits.attacks.evidence import Contrast, Roc, clopper_pearson, one_run_epsilon, surplus_p_value
from audits.attacks.membership import Ceiling
from audits.attacks.neighbours import Space
from audits.fidelity.distributions import correlation_ratio, theils_u
from audits.tables import Tables
from tests.audits.populations import three

RANDOM = np.random.default_rng(0)


def brute_force_distances(frames, first, second):
    everyone, real = pd.concat(frames, ignore_index=True), len(frames[0]) + len(frames[1])
    squares = 0
    for _, column in everyone.items():
        if column.dtype.kind == "M":
            column = (column - pd.Timestamp(0)).dt.total_seconds()
        if column.dtype.kind in "if":
            z = (column - column[:real].mean()) / column[:real].std(ddof=0)
            place, gap = np.arcsinh(z.fillna(0).to_numpy()) / 2, z.isna().to_numpy()
            squares += (place[first, None] - place[second]) ** 2 + (gap[first, None] != gap[second])
        else:
            text = column.fillna("").to_numpy()
            squares += text[first, None] != text[second]
    return np.sqrt(squares)


@pytest.mark.parametrize("block", [8192, 37])
@pytest.mark.parametrize("bucket", [2048, 60, 1])
def test_nearest_rows_are_those_of_brute_force(block, bucket):
    frames = three(300, 100, 280)
    tables = Tables.of(frames, None, ())
    space = Space(tables.columns, bucket_rows=bucket, block_rows=block)
    found = space.nearest(tables.synthetic, tables.real, 3)
    expected = brute_force_distances(frames, tables.synthetic, tables.real)
    assert found.distances == pytest.approx(np.sort(expected)[:, :3], abs=1e-5)
    assert found.distances == pytest.approx(np.take_along_axis(expected, found.rows, 1), abs=1e-5)


def test_a_long_table_is_searched_mostly_among_rows_of_the_same_labels():
    tables, pairs = Tables.of(three(20_000, 100, 500), None, ()), []

    def search(queries, references, count):
        pairs.append(len(queries) * len(references))
        return neighbours.smallest(queries, references, count)

    Space(tables.columns, search).nearest(tables.synthetic, tables.real, 3)
    assert sum(pairs) < 500 * 20_000 / 4


def test_copies_are_found_among_hundreds_of_labels():
    frames = [
        f.assign(code=RANDOM.integers(300, size=len(f)).astype(str)) for f in three(900, 9, 9)
    ]
    tables = Tables.of((*frames[:2], frames[0][:200]), None, ())
    found = Space(tables.columns).nearest(tables.synthetic, tables.real)
    assert found.rows[:, 0].tolist() == list(range(200))
    assert not found.distances.any()


def test_roc_agrees_with_scikit_learn_and_ties_count_half():
    is_member = RANDOM.random(5000) < 0.6
    scores = RANDOM.normal(size=5000) + is_member
    for values in (scores, scores.round()):
        roc = Roc.of(values, is_member)
        false, true, _ = metrics.roc_curve(is_member, values, drop_intermediate=False)
        assert roc.auc == pytest.approx(metrics.roc_auc_score(is_member, values))
        assert roc.tpr_at_1_percent.rate == pytest.approx(np.interp(0.01, false, true), abs=0.01)
    assert Roc.of(np.zeros(5000), is_member).tpr_at_1_percent.rate == pytest.approx(0.01)


def test_intervals_cover_the_truth_about_as_often_as_they_claim():
    is_member = np.arange(1200) < 600
    rocs = [Roc.of(RANDOM.normal(size=1200) + is_member, is_member) for _ in range(100)]
    auc, rate = stats.norm.cdf(0.5**0.5), stats.norm.sf(stats.norm.isf(0.01) - 1)
    assert sum(r.auc_interval[0] < auc < r.auc_interval[1] for r in rocs) >= 90
    assert sum(low < rate < high for low, high in (r.tpr_at_1_percent.interval for r in rocs)) >= 90
    assert all(r.tpr_at_0_1_percent is None for r in rocs)


def test_exact_tests_and_intervals_agree_with_scipy():
    holds, is_member = np.arange(200) % 7 == 0, RANDOM.random(200) < 0.7
    counts = pd.crosstab(holds, is_member)
    expected = stats.fisher_exact(counts, alternative="greater").pvalue
    assert surplus_p_value(holds, is_member) == pytest.approx(expected)
    assert clopper_pearson(3, 50) == pytest.approx(stats.binomtest(3, 50).proportion_ci())
    contrast = Contrast.of(holds, is_member)
    assert contrast.excess[0] < contrast.members - contrast.holdout < contrast.excess[1]


def test_the_one_run_bound_inverts_the_binomial_tail():
    epsilon = one_run_epsilon(75, 100, 100, delta=0, error=0.05)
    assert stats.binom.sf(74, 100, 1 / (1 + np.exp(-epsilon))) == pytest.approx(0.05, rel=0.02)
    assert 0 < one_run_epsilon(75, 100, 1000, delta=1e-4, error=0.05) < epsilon
    assert one_run_epsilon(75, 100, 100, delta=0, error=0.05, prior_odds=3) == 0


def test_a_bare_epsilon_promises_less_than_a_gaussian_one():
    ours, theirs = Ceiling.of_gaussian(1, 1e-6), Ceiling.of_any(1, 1e-6)
    assert (ours.auc, theirs.auc) == pytest.approx((0.566, np.e / (1 + np.e)), abs=1e-3)
    assert all(a[1] <= b[1] + 1e-9 for a, b in zip(ours.curve, theirs.curve, strict=True))


def test_associations_agree_with_their_definitions():
    first = RANDOM.integers(4, size=500)
    second, values = (first // 2) ^ (RANDOM.random(500) < 0.2), first + RANDOM.normal(size=500)
    assert theils_u(first, second) == pytest.approx(
        metrics.homogeneity_completeness_v_measure(first, second)[:2]
    )
    means = pd.Series(values).groupby(first).transform("mean")
    assert correlation_ratio(first, values) == pytest.approx(metrics.r2_score(values, means) ** 0.5)


def test_fidelity_agrees_with_scipy_and_brute_force():
    real, holdout, synthetic = (f[["trade", "senior", "pay", "age"]].dropna() for f in three())
    synthetic = synthetic.assign(pay=synthetic.pay * 1.3, trade=synthetic.trade.replace("f", "a"))
    fidelity = audits.audit(real, holdout, synthetic).fidelity
    trade, _, pay, _ = fidelity.columns
    spread = pd.concat([real, holdout]).pay.std(ddof=0)
    assert pay.wasserstein * spread == pytest.approx(
        stats.wasserstein_distance(real.pay, synthetic.pay)
    )
    shares = pd.concat([f.trade.value_counts() for f in (real, synthetic)], axis=1).fillna(0)
    assert trade.jensen_shannon == pytest.approx(jensenshannon(*shares.T.to_numpy(), base=2) ** 2)
    assert fidelity.associations.real[2][3] == pytest.approx(real.pay.corr(real.age))
    worst = fidelity.small_groups[0]
    assert (worst.label, worst.synthetic_share, worst.error.synthetic) == ("f", 0, 1)

    labels = [frame[["trade", "senior"]] for frame in (real, holdout, synthetic)]
    gaps = (
        labels[0]
        .value_counts(normalize=True)
        .sub(labels[2].value_counts(normalize=True), fill_value=0)
    )
    error = audits.audit(*labels).fidelity.marginal_error["2"]
    assert error.synthetic == pytest.approx(gaps.abs().sum() / 2)


@pytest.mark.parametrize(
    ("target", "metric", "least"), [("senior", "auc", 0.8), ("pay", "r2", 0.2)]
)
def test_utility_tells_real_structure_from_none(target, metric, least):
    real, holdout, synthetic = three()
    shuffled = synthetic.assign(**{target: RANDOM.permutation(synthetic[target])})
    utility = audits.audit(real, holdout, shuffled, target=target).utility
    assert utility.metric == metric
    assert utility.synthetic < least - 0.15 < least < utility.real


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_utility_does_not_depend_on_the_targets_unit(unit):
    usual, scaled = (
        audits.audit(*(f.assign(pay=f.pay * times) for f in three()), target="pay").utility
        for times in (1, unit)
    )
    assert (scaled.real, scaled.synthetic) == pytest.approx((usual.real, usual.synthetic), abs=0.01)


@pytest.mark.filterwarnings("error")
def test_a_huge_epsilon_promises_nothing():
    ceiling = Ceiling.of_any(1000, 1e-6)
    assert {ceiling.auc, *(found for _, found in ceiling.curve)} == {1}
