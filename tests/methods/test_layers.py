"""The quick layers, against the plain operations that they stand for."""

import numpy as np
import pytest
import torch
from scipy.linalg import block_diag
from torch.nn.functional import conv_transpose2d

from dpsynth.methods.neural.matching import Features
from dpsynth.methods.neural.models.dcgan import Doubling
from dpsynth.methods.neural.models.generator import Batch
from dpsynth.methods.neural.models.layers import Blocks
from tests.methods.test_marginal import COLUMNS

RANDOM = np.random.default_rng(0)
MATRICES = {
    "blocks": block_diag(*map(RANDOM.random, RANDOM.integers(0, 30, (80, 2)))),
    "blocks between zeros": np.pad(np.eye(300), 400),
    "dense": RANDOM.random((500, 400)),
    "no columns": np.zeros((500, 0)),
    "empty": np.zeros((0, 0)),
}


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


@pytest.mark.parametrize("name", MATRICES)
def test_blocks_multiply_as_the_dense_matrix(name):
    blocks, dense = Blocks(MATRICES[name]), torch.tensor(MATRICES[name]).float()
    left, right = (torch.rand(3, 2, size) for size in dense.shape)
    torch.testing.assert_close(blocks.times(left), left @ dense)
    torch.testing.assert_close(blocks.times_transposed(right), right @ dense.T)
    torch.testing.assert_close(blocks.squared_lengths, dense.square().sum(dim=1))


def test_blocks_grow_in_proportion_to_the_columns():
    narrow, wide = (Blocks.membership([12] * columns).buffers() for columns in (100, 1000))
    assert sum(map(torch.numel, wide)) < 11 * sum(map(torch.numel, narrow))


@pytest.mark.parametrize("side", [1, 3, 4])
def test_doubling_is_a_transposed_convolution(side):
    layer, maps = Doubling(5, 3), torch.randn(7, 5, side, side)
    expected = conv_transpose2d(maps, layer.weight, layer.bias, stride=2, padding=1)
    torch.testing.assert_close(layer(maps), expected)


def test_the_two_way_error_has_the_value_and_gradient_of_its_squared_error():
    features = Features(COLUMNS)
    probabilities, weights = torch.rand(20, 9, requires_grad=True), torch.rand(20).softmax(0)
    target = features.pairs(torch.rand(20, 9), weights)
    quick = features.two_way_error(Batch(probabilities, weights, probabilities[:, :0]), target)
    plain = (features.pairs(probabilities, weights) - target).square().sum()
    torch.testing.assert_close(quick, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, probabilities) for loss in (quick, plain))
    )
