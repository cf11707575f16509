import warnings
from collections.abc import Iterator

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def warnings_are_errors() -> Iterator[None]:
    """A warning that depends on the rows would be a leak."""
    with warnings.catch_warnings(action="error"):
        yield


@pytest.fixture
def random() -> np.random.Generator:
    return np.random.default_rng(0)
