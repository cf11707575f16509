"""The fast sums and gradients of the marginal trainer, against brute force on a tiny domain."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.linalg import block_diag

from accounting import Cost
from dpsynth.encoding.binning import BinnedColumn
from dpsynth.methods.marginal.estimation import BlockDiagonal, Estimator, SquaredError
from dpsynth.methods.marginal.method import _water_fill
from dpsynth.methods.marginal.posterior import Posterior
from dpsynth.methods.marginal.terms import Basis
from dpsynth.private.expressions import Bins, Labels
from dpsynth.private.vectors import Products, Terms, features_of
from tests.guarantee.tables import door

LABELS = ("p", "q", "r")
COLUMNS = [
    BinnedColumn(
        name,
        Bins(Labels(name, LABELS), np.array([0, 0, 0, 1, 2])),
        cells=np.array([0, 0, 50.0, 30, 20]),
        drawn=np.arange(5) >= 2,
        variance=np.ones(3),
        ordered=ordered,
        edges=None,
    )
    for name, ordered in zip("abc", (0, 3, 0), strict=True)
]
BASIS = Basis.of(COLUMNS)
FEATURES = np.arange(1, 7)
TERMS = [
    Terms(np.array([0]), np.array([0]), FEATURES, np.ones((1, 6), bool)),
    Terms(0 * FEATURES, FEATURES, FEATURES, (FEATURES[:, None] + 1) // 2 < (FEATURES + 1) // 2),
    Terms(np.array([1, 1, 2]), np.array([3, 4, 4]), np.array([5, 6]), np.ones((3, 2), bool)),
]
FACTORS = np.hstack([terms.factors for terms in TERMS])


def ask(codes, weights, cost=1e18):
    frame = pd.DataFrame(np.array(LABELS)[codes], columns=list("abc"))
    table = door(frame, Cost(1e19))
    ends = np.cumsum([terms.wanted.sum() for terms in TERMS])[:-1]
    bins = [column.bins for column in COLUMNS]
    return table.sum(Products(bins, BASIS.matrices, TERMS, np.split(weights, ends)), 1, cost)


def test_the_table_sums_each_rows_clipped_vector():
    random = np.random.default_rng(0)
    codes, weights = random.integers(0, 3, (3000, 3)), random.uniform(0, 0.9, FACTORS.shape[1])
    vectors = features_of(codes, BASIS.matrices)[FACTORS].prod(axis=0).T * weights
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    assert lengths.min() < 1 < lengths.max()
    expected = (vectors / np.maximum(lengths, 1)).sum(axis=0)
    assert ask(codes, weights).values == pytest.approx(expected, abs=1e-5)


def test_the_sums_get_noise_of_the_scale_that_was_paid_for():
    nobody, weights = np.zeros((0, 3), int), np.ones(FACTORS.shape[1])
    noise = np.concatenate([ask(nobody, weights, cost=1 / 25).values for _ in range(120)])
    assert noise.std() == pytest.approx(5, rel=0.1)  # 7.6 standard errors


def test_weights_that_could_overflow_are_refused():
    with pytest.raises(ValueError, match="finite"):
        ask(np.zeros((1, 3), int), np.full(FACTORS.shape[1], np.nan))


def test_a_columns_features_tell_all_its_bins_apart():
    for column, matrix in zip(COLUMNS, BASIS.matrices, strict=True):
        assert matrix @ column.shares == pytest.approx(0, abs=1e-12)
        assert np.linalg.matrix_rank(np.vstack([matrix, np.ones(3)])) == 3


@pytest.mark.parametrize("strip", [2, 96])
def test_the_written_gradient_is_autograds(strip):
    random = np.random.default_rng(0)
    sizes = [terms.wanted.sum() for terms in TERMS]
    posteriors = [
        Posterior(
            terms, random.normal(0, 0.1, size), random.uniform(0.01, 0.1, size), np.ones(size)
        )
        for terms, size in zip([replace(terms, strip=strip) for terms in TERMS], sizes, strict=True)
    ]
    estimator = Estimator(COLUMNS, BASIS, 5, random)
    written = estimator.gradient(
        [SquaredError(posterior, floor=0, penalty=1) for posterior in posteriors]
    )

    logits = torch.tensor(estimator._logits, dtype=torch.float64, requires_grad=True)
    log_shares = torch.tensor(np.log(COLUMNS[0].shares))[:, None]
    logs = (logits.view(3, 3, 5) + log_shares).log_softmax(dim=1)
    bases = torch.block_diag(*map(torch.tensor, BASIS.matrices))
    features = torch.cat([torch.ones(1, 5), bases @ logs.exp().view(9, 5)])
    means, variances = (
        torch.tensor(np.concatenate([getattr(posterior, name) for posterior in posteriors]))
        for name in ("mean", "variance")
    )
    errors = features[torch.tensor(FACTORS)].prod(dim=0).mean(dim=1) - means
    divergence = (logs.exp() * (logs - log_shares)).sum()
    (5 * (errors**2 / variances).sum() / 2 + divergence).backward()
    assert written == pytest.approx(logits.grad.numpy(), abs=1e-4)


def test_a_block_diagonal_matrix_multiplies_as_a_dense_one():
    random = np.random.default_rng(0)
    blocks = [random.random(shape) for shape in random.integers(1, 90, (12, 2))]
    matrix, dense = BlockDiagonal(blocks), block_diag(*blocks)
    tall, wide = (random.random((size, 3), dtype=np.float32) for size in dense.shape)
    assert matrix.times(wide) == pytest.approx(dense @ wide, rel=1e-5)
    assert matrix.transposed_times(tall) == pytest.approx(dense.T @ tall, rel=1e-5)


def test_no_shift_of_budget_between_terms_beats_water_filling():
    random = np.random.default_rng(0)
    variance, importance, prices = random.lognormal(0, 2, (3, 30))
    wanted = _water_fill(variance, importance, prices, 10)
    assert wanted @ prices == pytest.approx(10)
    gain = importance / (1 / variance + wanted) ** 2 / prices
    assert 0 < np.count_nonzero(wanted) < 30
    assert gain[wanted > 0] == pytest.approx(gain.max(), rel=1e-6)


def test_terms_of_many_strips_give_what_their_factors_do():
    random = np.random.default_rng(0)
    wanted = np.triu(random.random((400, 300)) < 0.5)  # the last strip wants nothing
    terms = Terms(*random.integers(1, 300, (2, 400)), np.arange(300), wanted)
    features, row_weights = random.normal(size=(300, 7)), random.random(7)
    weights, products = random.random(wanted.sum()), features[terms.factors].prod(axis=0)
    assert terms.sums(features, row_weights) == pytest.approx(products @ row_weights)
    lengths = Products([], [], [terms], [weights]).squared_lengths(features)
    assert lengths == pytest.approx(weights**2 @ products**2)
