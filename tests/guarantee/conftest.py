import pytest

from dpsynth.private import noise
from dpsynth.training import warm_start


@pytest.fixture(autouse=True)
def brief_warm_start(monkeypatch):
    """No setting shortens it, and its length has no bearing on privacy."""
    monkeypatch.setattr(warm_start, "_STEPS", 3)


@pytest.fixture
def draws(monkeypatch):
    """The name of each draw made from a secret generator."""
    names, real = [], noise.secret_generator

    class Watched:
        def __init__(self):
            self._generator = real()

        def __getattr__(self, name):
            names.append(name)
            return getattr(self._generator, name)

    monkeypatch.setattr(noise, "secret_generator", Watched)
    return names
