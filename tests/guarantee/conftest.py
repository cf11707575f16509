import pytest

from dpsynth.private import noise
from dpsynth.private.gradients import NoisyGradients
from tests.guarantee.methods import shorten


@pytest.fixture(autouse=True)
def brief_training(monkeypatch):
    shorten(monkeypatch)


@pytest.fixture
def everyone_is_clipped(monkeypatch):
    """DP-SGD's worst case. Under a trainer's own bound, about half the people fall short of it."""
    step = NoisyGradients.step

    def tight(door, state, bound):
        return step(door, state, 1e-5) * (bound / 1e-5)

    monkeypatch.setattr(NoisyGradients, "step", tight)


@pytest.fixture
def draws(monkeypatch):
    """The name of each draw made from a secret generator."""
    names, real = [], noise.secret_generator

    class Watched:
        def __init__(self, *key):
            self._generator = real(*key)

        def __getattr__(self, name):
            names.append(name)
            return getattr(self._generator, name)

    monkeypatch.setattr(noise, "secret_generator", Watched)
    return names
