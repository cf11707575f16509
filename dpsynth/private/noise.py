"""Secret randomness: ChaCha20, keyed by the operating system. Nothing can seed it."""

import secrets

import numpy as np
from randomgen import ChaCha

from dpsynth.arrays import Floats


def secret_generator() -> np.random.Generator:
    return np.random.Generator(ChaCha(key=secrets.randbits(256), rounds=20))


def coins(count: int) -> Floats:
    """Independent uniform draws, so that no one's fate depends on who else is in the table."""
    return secret_generator().random(count)
