"""Secret randomness: AES in counter mode, keyed by the operating system. Nothing can seed it."""

import secrets

import numpy as np
from randomgen import AESCounter

from dpsynth.arrays import Floats, Ints


def secret_key() -> int:
    """A fresh key from the operating system."""
    return secrets.randbits(128)


def secret_generator(key: int | None = None, stream: int = 0) -> np.random.Generator:
    """The streams of one key never overlap."""
    return np.random.Generator(AESCounter(key=key or secret_key(), counter=stream << 64))


def coins(count: int, key: int | None = None, stream: int = 0) -> Floats:
    """Independent uniform draws, so that no one's fate depends on who else is in the table.

    With a secret `key` they can be tossed again, as they must be when a cluster repeats a task.
    """
    return secret_generator(key, stream).random(count)


def poisson_sample(count: int, rate: float) -> Ints:
    """Who is drawn if each of `count` people tosses a coin, without a toss for everyone."""
    random = secret_generator()
    return np.sort(random.choice(count, random.binomial(count, rate), replace=False))


def draws(rows: int, each: int) -> Floats:
    """Standard normal draws for a loss to use on each real row.

    Were they public, one more person would shift which draws the others get, and be seen in it.
    """
    return secret_generator().standard_normal((rows, each), dtype=np.float32)
