import pytest

from tests.guarantee.methods import shorten
from tests.scale.comparing import VISITS, as_parquet


@pytest.fixture
def brief(monkeypatch):
    shorten(monkeypatch)


@pytest.fixture
def path(tmp_path):
    return as_parquet(VISITS, tmp_path / "visits.parquet")
